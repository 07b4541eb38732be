"""Infers the task and its classes, and turns labels into what a model learns."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError, did_you_mean, quoted
from ..features import Task
from ..reading import Column
from ..settings.config import Config
from .canonical import canonical_value, floats
from .table import Class, Contract, Label, Summary

MOST_CLASSES = 1000
MOST_NUMERIC_CLASSES = 20
AFFIRMATIVE = {"yes", "y", "true", "t", "positive"}

Spellings = Mapping[tuple[float | str, str], int]
"""How often each canonical value was spelled in each way."""


def count_spellings(values: pa.Array, spelled: pa.Array) -> Spellings:
    """Empty for a label with too many values to be classes."""
    pairs = pa.table({"value": values, "name": spelled})
    counts = pairs.group_by(["value", "name"], use_threads=False).aggregate([([], "count_all")])
    if len(counts) > 10 * MOST_CLASSES:
        return {}
    return {(row["value"], row["name"]): row["count_all"] for row in counts.to_pylist()}


def describe_label(
    column: Column, summary: Summary, spellings: Spellings, config: Config, contract: Contract
) -> Label:
    """Under a contract, a label that no longer fits its task is for the data gate to report."""
    name, task = column.name, contract.task or config.task or _infer_task(column, summary)
    if not contract.task and column.kind == "datetime":
        raise InputError(f'The label "{name}" holds dates. Predict a number or a class instead.')
    if not contract.task and task == "regression" and column.kind == "text":
        examples = quoted(summary.values, most=3)
        raise InputError(f'Regression needs numbers, but the label "{name}" holds {examples}.')
    if task == "regression":
        return Label(name=name, task=task, mean=summary.mean, deviation=summary.deviation or 1)
    if summary.distinct > MOST_CLASSES:
        raise InputError(
            f'The label "{name}" has {summary.distinct:,} distinct values, and the limit is '
            f"{MOST_CLASSES:,} classes. Check that it is the right column and the right task."
        )
    found: dict[float | str, Class] = {}
    for (value, spelling), rows in sorted(spellings.items(), key=lambda item: (-item[1], item[0])):
        found.setdefault(value, Class(value=value, name=spelling, rows=0)).rows += rows
    classes = [found[value] for value in sorted(found)]
    if task == "multiclass":
        return Label(name=name, task=task, classes=classes)
    if len(classes) > 2 and not contract.task:
        raise InputError(
            f'A binary label has two classes, but "{name}" has {quoted(c.name for c in classes)}. '
            "Use --task multiclass, or merge classes with `replace` in the config."
        )
    classes.sort(key=lambda item: -item.rows)
    pair = _positive_last(classes[:2], column.kind, config.positive_class, contract.positive)
    return Label(name=name, task=task, classes=pair, strays=classes[2:])


def _infer_task(column: Column, summary: Summary) -> Task:
    if summary.distinct <= 2:
        return "binary"
    few = column.kind == "text" or column.integer and summary.distinct <= MOST_NUMERIC_CLASSES
    return "multiclass" if few else "regression"


def _positive_last(
    pair: list[Class], kind: str, asked: str | None, kept: str | None
) -> list[Class]:
    if asked is not None and len(pair) == 2:
        value = canonical_value(asked, kind, "positive_class")
        if value not in [item.value for item in pair]:
            hint = did_you_mean(asked, [item.name for item in pair])
            raise InputError(f'positive_class: the label has no class "{asked}".{hint}')
        return sorted(pair, key=lambda item: item.value == value)
    if kind == "number":
        return sorted(pair, key=lambda item: (str(item.value) == kept, item.value))
    return sorted(pair, key=lambda item: (item.value == kept, item.value in AFFIRMATIVE))


def class_indices(values: pa.Array, label: Label) -> np.ndarray:
    """Each row's place in `label.classes`, or -1."""
    known = pa.array([item.value for item in label.classes])
    if pa.types.is_string(known.type) != pa.types.is_string(values.type):
        return np.full(len(values), -1)
    if pa.types.is_float32(values.type):
        known = known.cast(values.type, safe=False)
    return pc.index_in(values.cast(known.type), known).fill_null(-1).to_numpy()


def targets(values: pa.Array, label: Label) -> np.ndarray:
    """The class index, or the number as it is."""
    return floats(values) if label.task == "regression" else class_indices(values, label)
