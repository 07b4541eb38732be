"""The bodies of TensorFlow Serving's REST API."""

import base64
import json
import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from tensorflow.core.example.example_pb2 import Example
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from ..errors import InputError, normalise_name, quote_values, suggest_name
from ..model.card import INTERVAL, USUAL_LEVEL, Card
from ..model.explain import Explanation

MOST_ROWS = 10_000
SIGNATURES = ["serving_default", "serve_examples", "serve_interval"]


@dataclass(frozen=True)
class Query:
    cells: dict[str, list[Any]]  # For each of the model's columns, and any other that was sent.
    rows: int
    by_row: bool = True
    level: float | None = None  # Of an interval.
    reasons: Any = None  # How many were asked for.
    supporting: bool = False  # Whether they are only those for the predicted class.


def parse_request(body: bytes | bytearray, card: Card, ignored: Collection[str] = ()) -> Query:
    """Reads the rows and the options in a request's body.

    `ignored` has the `normalise_name` of each column that another version takes.
    """
    try:
        # Unlike faster parsers, it takes NaN, as TensorFlow Serving does.
        request = json.loads(body.decode("utf-8-sig"))
        if b"\\u" in body:  # Refuses half of a surrogate pair.
            json.dumps(request, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not JSON: {error}.") from None
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise InputError('The body must be an object with either "instances" or "inputs".')
    signature, by_row = request.get("signature_name") or "serving_default", "instances" in request
    if signature not in (known := SIGNATURES[: 2 + bool(card.error_ratios)]):
        raise InputError(
            f"The signatures here are {quote_values(known)}, not {quote_values([signature])}."
        )
    instances = request["instances" if by_row else "inputs"]
    if signature == "serve_examples":
        instances = _parse_examples(instances, card)
    elif len(card.inputs) == 1 and isinstance(instances, list):  # Its values may come bare.
        is_row = [isinstance(item, dict) and not _is_binary(item) for item in instances]
        if not any(is_row):
            instances = [{card.inputs[0].name: item} for item in instances]
    elif not by_row:
        instances = _as_rows(instances)
    if not isinstance(instances, list) or not all(isinstance(row, dict) for row in instances):
        raise InputError('"instances" must be a list of objects keyed by column name.')
    _check_row_count(rows := len(instances))

    cells: dict[str, list[Any]] = {column.name: [None] * rows for column in card.inputs}
    names = {normalise_name(name): name for name in [*card.other_columns, *cells]}
    spelled: dict[str, str | None] = {name: name for name in [*card.other_columns, *cells]}
    for row, instance in enumerate(instances):
        for key, value in instance.items():
            name = spelled.get(key) or spelled.setdefault(key, names.get(normalise_name(key)))
            if name is None and normalise_name(key) not in ignored:  # A typo would pass for a gap.
                hint = suggest_name(key, (column.name for column in card.inputs))
                raise InputError(f"The model has no column {quote_values([key])}.{hint}")
            if name and value is not None:
                column = cells.get(name) or cells.setdefault(name, [None] * rows)
                column[row] = _decode_text(_decode_base64(value)) if _is_binary(value) else value
    for dated in (c for c in card.inputs if c.kind == "datetime" and not c.date_format):
        cells[dated.name] = [_spell_seconds(cell) for cell in cells[dated.name]]
    level = USUAL_LEVEL if signature == "serve_interval" else None
    return Query(
        cells, rows, by_row, level, request.get("reasons"), request.get("supporting") is True
    )


def _spell_seconds(cell: Any) -> Any:
    """A date may come as the seconds that the signature takes. 20240131 is not meant as those."""
    is_number = type(cell) in (int, float)
    return _as_cell(cell, "datetime") if is_number and not 1900_00_00 < cell < 2100_00_00 else cell


def _is_binary(value: Any) -> bool:
    return isinstance(value, dict) and list(value) == ["b64"]


def _decode_base64(value: Any) -> bytes:
    try:
        return base64.b64decode(value["b64"], altchars=b"-_", validate=True)
    except (TypeError, KeyError, ValueError):
        raise InputError('Expected {"b64": ...} with text in base 64.') from None


def _decode_text(cell: bytes) -> str:
    try:
        return cell.decode()
    except UnicodeDecodeError:
        raise InputError("A cell's bytes are not UTF-8.") from None


def _parse_examples(given: Any, card: Card) -> list[dict[str, Any]]:
    """The cells of serialized tf.Examples. As in the graph, other features are ignored."""
    given = given.get("examples") if isinstance(given, dict) else given
    if not isinstance(given, list):
        raise InputError('serve_examples takes a list of {"b64": ...}, each a tf.Example.')
    _check_row_count(len(given))
    kinds = dict.fromkeys(card.other_columns, "text") | {c.name: c.kind for c in card.inputs}
    rows: list[dict[str, Any]] = [{} for _ in given]
    for row, item in zip(rows, given, strict=True):
        serialized = _decode_base64(item.get("examples", item) if isinstance(item, dict) else item)
        try:
            features = Example.FromString(serialized).features.feature
        except DecodeError:
            raise InputError("An instance is not a serialized tf.Example.") from None
        for name in kinds.keys() & set(features):
            values = features[name].WhichOneof("kind")
            for cell in getattr(features[name], values).value[:1] if values else []:
                row[name] = _as_cell(
                    _decode_text(cell) if isinstance(cell, bytes) else cell, kinds[name]
                )
    return rows


def _as_cell(value: Any, kind: str) -> Any:
    """A tf.Example has a number as it is or in digits, and a time in seconds."""
    if kind != "text":
        with suppress(ValueError, OverflowError, OSError):  # The reader then takes or refuses it.
            value = float(value)
            if kind == "datetime":  # Without a zone, so that it is also a local clock's time.
                return datetime.fromtimestamp(value, UTC).replace(tzinfo=None).isoformat()
    return value


def _check_row_count(rows: int) -> None:
    if not 0 < rows <= MOST_ROWS:
        raise InputError(f"A request holds 1 to {MOST_ROWS:,} rows, not {rows:,}.")


def _as_rows(inputs: Any) -> list[dict[str, Any]]:
    if not isinstance(inputs, dict) or set(map(type, inputs.values())) != {list}:
        raise InputError('"inputs" must be an object with a list for each column.')
    if len(sizes := {len(values) for values in inputs.values()}) > 1:
        raise InputError(f'The lists in "inputs" must be equally long, not {sorted(sizes)}.')
    _check_row_count(sizes.pop())
    return [dict(zip(inputs, row, strict=True)) for row in zip(*inputs.values(), strict=True)]


def format_answer(scores: np.ndarray, card: Card, by_row: bool) -> dict[str, Any]:
    """Builds the response. As in TensorFlow Serving, a single output has no name."""
    key, names = "predictions" if by_row else "outputs", card.label.class_names
    outputs: dict[str, Any] = dict(zip(INTERVAL, scores.T.tolist(), strict=False))
    if names:
        outputs = {
            "prediction": [names[index] for index in card.decide(scores)],
            "probabilities": scores.tolist(),
            "classes": [names] * len(scores),
        }
    if len(outputs) == 1:
        return {key: outputs["prediction"]}
    if not by_row:
        return {key: outputs}
    return {
        key: [dict(zip(outputs, row, strict=True)) for row in zip(*outputs.values(), strict=True)]
    }


def format_reasons(explanation: Explanation, count: int) -> list[dict[str, Any]]:
    places, effects = (part.tolist() for part in explanation.largest(count))
    return [
        {
            "base_value": base,
            "reasons": [
                {"column": explanation.columns[place], "effect": effect}
                for place, effect in zip(*own, strict=True)
                if not math.isnan(effect)
            ],
        }
        for base, *own in zip(explanation.base.tolist(), places, effects, strict=True)
    ]


def read_signatures(graph: bytes) -> dict[str, Any]:
    found = SavedModel.FromString(graph).meta_graphs[0].signature_def
    return {
        name: json_format.MessageToDict(found[name], preserving_proto_field_name=True)
        for name in SIGNATURES
        if name in found
    }


def format_metadata(name: str, version: int, described: dict[str, Any]) -> dict[str, Any]:
    return {
        "model_spec": {"name": name, "signature_name": "", "version": str(version)},
        "metadata": {"signature_def": {"signature_def": described}},
    }
