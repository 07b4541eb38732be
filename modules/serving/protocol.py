"""The bodies of TensorFlow Serving's REST API."""

import json
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

import numpy as np
from google.protobuf import json_format
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from ..errors import InputError, did_you_mean, name_key
from .card import Card

MOST_ROWS = 10_000


@dataclass(frozen=True)
class Query:
    cells: dict[str, list[Any]]  # For each of the model's columns.
    rows: int
    by_row: bool


def parse_request(body: bytes | bytearray, card: Card) -> Query:
    try:
        # Unlike faster parsers, it takes NaN, as TensorFlow Serving does.
        request = json.loads(body)
        if b"\\u" in body:  # Refuses half of a surrogate pair.
            json.dumps(request, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not JSON: {error}.") from None
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise InputError('The body must be an object with either "instances" or "inputs".')
    if (signature := request.get("signature_name")) not in (None, "", "serving_default"):
        raise InputError(f'The signature here is "serving_default", not "{signature}".')
    by_row = "instances" in request
    given = _from_rows(request["instances"]) if by_row else _from_columns(request["inputs"])
    rows = len(request["instances"]) if by_row else len(next(iter(given.values())))
    _limit(rows)

    names = {name_key(name): name for name in [*card.other_columns, *(c.name for c in card.inputs)]}
    cells: dict[str, list[Any]] = {column.name: [None] * rows for column in card.inputs}
    for key, values in given.items():
        if (name := names.get(name_key(key))) is None:  # A typo would pass for a missing cell.
            raise InputError(f'The model has no column "{key}".{did_you_mean(key, cells)}')
        for row, value in enumerate(values if name in cells else []):
            if value is not None:
                cells[name][row] = value
    return Query(cells, rows, by_row)


def _limit(rows: int) -> None:
    if not 0 < rows <= MOST_ROWS:
        raise InputError(f"A request holds 1 to {MOST_ROWS:,} rows, not {rows:,}.")


def _from_rows(instances: Any) -> dict[str, Any]:
    if not isinstance(instances, list) or not all(isinstance(row, dict) for row in instances):
        raise InputError('"instances" must be a list of objects keyed by column name.')
    keys = dict.fromkeys(key for row in instances for key in row)
    return {key: map(methodcaller("get", key), instances) for key in keys}


def _from_columns(inputs: Any) -> dict[str, Any]:
    if (
        not isinstance(inputs, dict)
        or not inputs
        or not all(isinstance(v, list) for v in inputs.values())
    ):
        raise InputError('"inputs" must be an object with a list for each column.')
    if len(sizes := {len(values) for values in inputs.values()}) > 1:
        raise InputError(f'The lists in "inputs" must be equally long, not {sorted(sizes)}.')
    return inputs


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
