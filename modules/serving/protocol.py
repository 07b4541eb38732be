"""The bodies of TensorFlow Serving's REST API."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from google.protobuf import json_format
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from ..errors import InputError, did_you_mean, name_key, quoted
from ..model.card import Card

MOST_ROWS = 10_000


@dataclass(frozen=True)
class Query:
    cells: dict[str, list[Any]]  # For each of the model's columns.
    rows: int
    by_row: bool


def parse_request(body: bytes | bytearray, card: Card) -> Query:
    try:
        # Unlike faster parsers, it takes NaN, as TensorFlow Serving does.
        request = json.loads(body.decode("utf-8-sig"))
        if b"\\u" in body:  # Refuses half of a surrogate pair.
            json.dumps(request, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not JSON: {error}.") from None
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise InputError('The body must be an object with either "instances" or "inputs".')
    if (signature := request.get("signature_name")) not in (None, "", "serving_default"):
        raise InputError(f'The signature here is "serving_default", not "{signature}".')
    by_row = "instances" in request
    instances = request["instances"] if by_row else _as_rows(request["inputs"])
    if not isinstance(instances, list) or not all(isinstance(row, dict) for row in instances):
        raise InputError('"instances" must be a list of objects keyed by column name.')
    _limit(rows := len(instances))

    cells: dict[str, list[Any]] = {column.name: [None] * rows for column in card.inputs}
    names = {name_key(name): name for name in [*card.other_columns, *cells]}
    spelled: dict[str, str | None] = {name: name for name in [*card.other_columns, *cells]}
    for row, instance in enumerate(instances):
        for key, value in instance.items():
            name = spelled.get(key) or spelled.setdefault(key, names.get(name_key(key)))
            if name is None:  # A typo would pass for a missing cell.
                raise InputError(
                    f"The model has no column {quoted([key])}.{did_you_mean(key, cells)}"
                )
            if value is not None and name in cells:
                cells[name][row] = value
    return Query(cells, rows, by_row)


def _limit(rows: int) -> None:
    if not 0 < rows <= MOST_ROWS:
        raise InputError(f"A request holds 1 to {MOST_ROWS:,} rows, not {rows:,}.")


def _as_rows(inputs: Any) -> list[dict[str, Any]]:
    if not isinstance(inputs, dict) or set(map(type, inputs.values())) != {list}:
        raise InputError('"inputs" must be an object with a list for each column.')
    if len(sizes := {len(values) for values in inputs.values()}) > 1:
        raise InputError(f'The lists in "inputs" must be equally long, not {sorted(sizes)}.')
    _limit(sizes.pop())
    return [dict(zip(inputs, row, strict=True)) for row in zip(*inputs.values(), strict=True)]


def answer(scores: np.ndarray, card: Card, by_row: bool) -> dict[str, Any]:
    """As TensorFlow Serving does, it gives a single output without its name."""
    key, names = "predictions" if by_row else "outputs", card.label.class_names
    if not names:
        return {key: scores[:, 0].tolist()}
    outputs = {
        "prediction": [names[index] for index in card.decide(scores)],
        "probabilities": scores.tolist(),
        "classes": [names] * len(scores),
    }
    if not by_row:
        return {key: outputs}
    return {
        key: [dict(zip(outputs, row, strict=True)) for row in zip(*outputs.values(), strict=True)]
    }


def metadata(name: str, version: int, graph: bytes) -> dict[str, Any]:
    signature = SavedModel.FromString(graph).meta_graphs[0].signature_def["serving_default"]
    described = json_format.MessageToDict(signature, preserving_proto_field_name=True)
    return {
        "model_spec": {"name": name, "signature_name": "", "version": str(version)},
        "metadata": {"signature_def": {"signature_def": {"serving_default": described}}},
    }
