"""Decides whether a label's whole numbers are amounts or names of classes."""

import re

import numpy as np
import pyarrow as pa

from ..features import Task
from ..reading import Column
from .canonical import as_floats, hash_cells

MOST_CLASSES = 1000
FEW_VALUES = 20  # Where the rows say nothing, up to so many values are classes.
MOST_ROWS = 20_000
MOST_COLUMNS = 100
BINS = 6  # Into which each other column is cut.
SHUFFLES = 200
_CLASS_NAME = re.compile(r"(?i)class|code|categor|type|group|segment|(^|[\W_])id$")


def infer_task(label: Column, distinct: int, rows: pa.RecordBatch) -> tuple[Task, str | None]:
    """Returns the task and, where another could be meant, a note that says why it was chosen.

    `rows` are a sample of the label and of the columns that a model may use.
    """
    if distinct <= 2:
        return "binary", None
    if label.kind == "text":
        return "multiclass", None
    if not label.integer or distinct > MOST_CLASSES:
        return "regression", None
    rows = rows.take(
        np.argsort(hash_cells(rows[label.name]), kind="stable")[:: 1 + len(rows) // MOST_ROWS]
    )
    values, places, counts = np.unique(
        as_floats(rows[label.name]), return_inverse=True, return_counts=True
    )
    is_ordered = _measure_order(places, counts, rows.drop_columns(label.name))
    if distinct > FEW_VALUES:
        if is_ordered is not False or not _look_like_codes(label.name, values, counts):
            return "regression", None
    elif is_ordered or (is_ordered is None and _look_like_counts(values, counts)):
        return "regression", _describe(label, distinct, "amounts", "multiclass")
    return "multiclass", _describe(label, distinct, "classes without an order", "regression")


def _describe(label: Column, distinct: int, taken_for: str, other: Task) -> str:
    return (
        f'The {distinct:,} whole numbers in "{label.name}" are taken for {taken_for}. '
        f"If that is wrong, set --task {other}."
    )


def _measure_order(places: np.ndarray, counts: np.ndarray, others: pa.RecordBatch) -> bool | None:
    """Tells whether rows with neighbouring labels are more alike than others. None if unclear."""
    kept = np.flatnonzero(counts >= 5)
    if len(kept) < 4 or not others.num_columns:  # Any three classes may happen to lie in a row.
        return None if len(counts) > 3 else False
    profiles = np.hstack(
        [_profile(column, places, counts) for column in others.columns[:MOST_COLUMNS]]
    )[kept]
    squares, chance = (profiles**2).sum(axis=1), _count_freedom(others) / counts[kept]
    noise = chance[:, None] + chance
    distances = squares[:, None] + squares - 2 * profiles @ profiles.T - noise

    def average(first: np.ndarray, second: np.ndarray) -> float:
        return np.average(distances[first, second], weights=1 / noise[first, second])

    pairs = np.triu_indices(len(kept), 1)
    if (overall := average(*pairs)) < np.mean(1 / noise[pairs]) ** -1:
        return None
    rng, order = np.random.default_rng(0), np.arange(len(kept))
    shuffles = (rng.permutation(order) for _ in range(SHUFFLES))
    adjacent = average(order[:-1], order[1:])
    luck = np.mean([average(own[:-1], own[1:]) <= adjacent + 1e-12 for own in shuffles])
    return bool(adjacent < 0.75 * overall and luck < 0.12)


def _profile(column: pa.Array, places: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Returns [labels, bins]: each label's share in each bin, scaled as in a chi-squared test."""
    bins = _cut(column)
    cells = np.bincount(places * (BINS + 1) + bins, minlength=len(counts) * (BINS + 1))
    table = cells.reshape(len(counts), -1)
    return table / counts[:, None] / np.sqrt(np.maximum(table.sum(axis=0), 1) / len(bins))


def _count_freedom(others: pa.RecordBatch) -> float:
    return max(sum(len(np.unique(_cut(c))) - 1 for c in others.columns[:MOST_COLUMNS]), 1)


def _cut(column: pa.Array) -> np.ndarray:
    """Numbers the cells up to `BINS`: by quantile, or by the commonest texts."""
    if pa.types.is_string(column.type):
        _, places, counts = np.unique(hash_cells(column), return_inverse=True, return_counts=True)
        return np.minimum(np.argsort(np.argsort(-counts, kind="stable"))[places], BINS)
    values = as_floats(column)
    return np.sort(values).searchsorted(values) * (BINS + 1) // len(values)


def _look_like_counts(values: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the values lie close together and grow rare towards the ends."""
    is_dense = len(values) >= 0.7 * (np.ptp(values) + 1)
    peak, slack = counts.argmax(), 3 * np.sqrt(counts[1:] + counts[:-1])
    steps = np.diff(counts) * np.where(np.arange(len(counts) - 1) < peak, 1, -1)
    return bool(is_dense and (steps > -slack).all() and 5 * counts.min() < counts.max())


def _look_like_codes(name: str, values: np.ndarray, counts: np.ndarray) -> bool:
    """Whether unordered values are codes.

    A price list is as unordered as codes are, but its numbers are round or differ in size.
    """
    if counts.mean() < 10:
        return False
    is_round = np.mean((values % 5 == 0) | (values % 10 == 9)) > 0.7
    is_regular = values[0] * 10 > values[-1] or len(values) == np.ptp(values) + 1
    return bool(_CLASS_NAME.search(name) or (is_regular and not is_round))
