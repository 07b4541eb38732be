"""Infers the task and its classes, and turns labels into what a model learns."""

import re
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError, normalise_name, quote_values, suggest_name
from ..features import Task
from ..loss import Loss
from ..reading import Chunk, Column, read_cells
from ..reading.columns import TRUTH
from ..reading.typed import TypedPiece
from ..settings.config import Config
from ..settings.learning import Quantile
from .canonical import as_floats, read_config_value
from .spelling import Spelling, fold
from .table import Class, Label, Table
from .task import MOST_CLASSES
from .trend import compute_trend

AFFIRMATIVE = {"positive", *filter(TRUTH.get, TRUTH)}

ClassCounts = Mapping[tuple[float | str, str], int]
"""How often each canonical value was spelled in each way."""


def count_classes(values: pa.Array, spelled: pa.Array) -> ClassCounts:
    """Counts each value's spellings, unless there are too many values for classes."""
    pairs = pa.table({"value": values, "name": spelled})
    counts = pairs.group_by(["value", "name"], use_threads=False).aggregate([([], "count_all")])
    if len(counts) > 10 * MOST_CLASSES:
        return {}
    return {(row["value"], row["name"]): row["count_all"] for row in counts.to_pylist()}


def describe_label(
    column: Column, task: Task, counts: ClassCounts, config: Config, table: Table
) -> Label:
    """Describes the label, with its classes if it has any.

    Under a contract, a label that no longer fits its task is for the data gate to report.
    """
    contract, name, summary = table.contract, column.name, table.summaries[column.name]
    if not contract.task and column.kind == "datetime":
        raise InputError(f'The label "{name}" holds dates. Predict a number or a class instead.')
    if not contract.task and task == "regression" and column.kind == "text":
        examples = quote_values(summary.values, most=3)
        raise InputError(f'Regression needs numbers, but the label "{name}" holds {examples}.')
    if config.positive_class is not None and task != "binary":
        raise InputError(f"positive_class has no effect, since the task is {task}.")
    if task == "regression":
        return Label(name=name, task=task)
    if summary.distinct > MOST_CLASSES:
        raise InputError(
            f'The label "{name}" has {summary.distinct:,} distinct values, and the limit is '
            f"{MOST_CLASSES:,} classes. Check that it is the right column and the right task."
        )
    classes = _name_classes(counts, table.replace.get(name, {}))
    if task == "multiclass":
        return Label(name=name, task=task, classes=classes)
    if len(classes) > 2 and not contract.task:
        raise InputError(
            f'A binary label has two classes, but "{name}" has '
            f"{quote_values(c.name for c in classes)}. "
            "Use --task multiclass, or merge classes with `replace` in the config."
        )
    classes.sort(key=lambda item: -item.rows)
    asked = config.positive_class
    pair = _put_positive_last(
        classes[:2], column.kind, table.spellings[name], asked, contract.positive
    )
    return Label(name=name, task=task, classes=pair, strays=classes[2:])


def _name_classes(counts: ClassCounts, pairs: Mapping[str, str | None]) -> list[Class]:
    """Each is named as the data most often spells it, or as `replace` does, not by a respelling."""
    ranked = sorted(counts, key=lambda pair: (-counts[pair], pair))
    names = [*(name for _, name in ranked), *filter(None, pairs.values())][::-1]
    own: dict[float | str, str] = dict(zip(fold(names).to_pylist(), names, strict=True))
    found: dict[float | str, Class] = {}
    for value, name in ranked:
        if isinstance(value, str):
            name = own.get(value, value)
        elif name.isalpha():
            name = f"{value:g}"
        found.setdefault(value, Class(value=value, name=name, rows=0))
    for (value, _), rows in counts.items():
        found[value].rows += rows
    return [found[value] for value in sorted(found)]


def require_known_classes(label: Label, training: ClassCounts, test: ClassCounts) -> None:
    """A model cannot be scored on classes that only the user's test files have."""
    known = {value for value, _ in training}
    unknown = {pair: rows for pair, rows in test.items() if pair[0] not in known}
    if sum(unknown.values()) > 0.01 * sum(test.values()):
        new = quote_values(sorted(name for _, name in unknown))
        old = quote_values(c.name for c in label.classes if c.value in known)
        raise InputError(
            f'test_data: "{label.name}" holds {new}, but the training data has {old}. '
            "If they are the same classes, map them with `replace` in the config."
        )


def infer_label_dtype(label: Label, chunk: Chunk) -> str:
    """The type that the classes have in a typed table, or else the one that pandas would read."""
    if isinstance(chunk.pieces[0], TypedPiece):
        place = list(map(normalise_name, chunk.names)).index(normalise_name(label.name))
        given = str(next((batch[place].type for batch in read_cells(chunk)), ""))
        if re.fullmatch(r"string|bool|double|float|u?int\d+", given):
            return given
    values = {item.value for item in label.classes}
    if all(isinstance(value, float) for value in values):
        return "int64" if all(float(value).is_integer() for value in values) else "double"
    return "bool" if values == {"false", "true"} else "string"


def cast_classes(label: Label) -> pa.Array:
    if label.dtype != "string":
        with suppress(pa.ArrowInvalid):  # Files may differ in type, and the first one set it.
            return pa.array([item.value for item in label.classes]).cast(label.dtype)
    return pa.array(label.class_names)


def _put_positive_last(
    pair: list[Class], kind: str, spelling: Spelling, asked: str | None, kept: str | None
) -> list[Class]:
    if asked is not None and len(pair) == 2:
        value = read_config_value(asked, kind, "positive_class", spelling)
        if value not in [item.value for item in pair]:
            hint = suggest_name(asked, [item.name for item in pair])
            raise InputError(f'positive_class: the label has no class "{asked}".{hint}')
        return sorted(pair, key=lambda item: item.value == value)
    if kind == "number":
        return sorted(pair, key=lambda item: (str(item.value) == kept, item.value))
    return sorted(pair, key=lambda item: (item.value == kept, item.value in AFFIRMATIVE))


def with_loss(
    table: Table, asked: str | Quantile, sample: pa.RecordBatch, weight: str | None
) -> Label:
    """Returns the label with the config's `loss`, and the best constant for a `sample` of train."""
    label = table.target
    if asked == "squared":
        return label
    if label.classes:
        raise InputError(
            f"`loss` is for a regression, but the task is {label.task}. Leave it out, or set "
            "--task regression."
        )
    if asked == "poisson" and (lowest := table.summaries[label.name].percentiles[0]) < 0:
        raise InputError(
            f'loss: poisson needs labels from 0 up, but "{label.name}" has {lowest:g}.'
        )
    given = {"name": asked} if isinstance(asked, str) else {"name": "quantile", **dict(asked)}
    loss = Loss.model_validate({**given, "deviation": label.deviation})
    left = as_floats(sample[label.name]) - compute_trend(sample, label) - label.mean
    constant = loss.find_constant(left, read_weights(sample, weight)) if loss.is_quantile else 0
    return label.model_copy(update={"loss": loss, "constant": constant})


def index_classes(values: pa.Array, label: Label) -> np.ndarray:
    """Each row's place in `label.classes`, or -1."""
    known = pa.array([item.value for item in label.classes])
    if pa.types.is_string(known.type) != pa.types.is_string(values.type):
        return np.full(len(values), -1)
    if pa.types.is_float32(values.type):
        known = known.cast(values.type, safe=False)
    return pc.index_in(values.cast(known.type), known).fill_null(-1).to_numpy()


def encode_targets(values: pa.Array, label: Label) -> np.ndarray:
    """The class index, or the number as it is."""
    return as_floats(values) if label.task == "regression" else index_classes(values, label)


def read_weights(rows: pa.RecordBatch, column: str | None) -> np.ndarray:
    if column is None:
        return np.ones(len(rows))
    weights = as_floats(rows[column])
    if not (weights >= 0).all():
        raise InputError(f'weight: "{column}" has missing or negative cells.')
    return weights
