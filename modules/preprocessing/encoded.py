"""Encoded features as Arrow batches and as the network's matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ..errors import InputError
from ..features import MISSING_POSITION, Feature

MOST_SLOTS = 10_000_000


@dataclass(frozen=True)
class Extent:
    """What one output of a graph looks like over the `train` rows."""

    low: float  # Of the values that are not missing.
    high: float
    width: int
    whole: bool

    def __add__(self, other: Self) -> Self:
        return replace(self, low=min(self.low, other.low), high=max(self.high, other.high))


def measure_extents(batch: pa.RecordBatch) -> dict[str, Extent]:
    result = {}
    for name in batch.schema.names:
        values = get_values(batch[name])
        whole = values.dtype.kind in "iu"
        result[name] = Extent(
            float(values[values != MISSING_POSITION].min(initial=values.max())),
            float(values.max()),
            values.shape[1],
            whole,
        )
    return result


def settle_sizes(
    declared: Sequence[Feature], seen: Mapping[str, Extent], columns: Sequence[str]
) -> list[Feature]:
    """The features with their sizes, less the parts of a date that never vary.

    Without declared features, as for a user's own graph, whole numbers are categories (or bags of
    them), other numbers are used as they are, and each may rest on all `columns`.
    """
    guessed = [
        Feature(
            name,
            ("bag" if item.width > 1 else "category") if item.whole else "dense",
            tuple(columns),
            2,
            item.width,
        )
        for name, item in sorted(seen.items())
    ]
    result = []
    for feature in declared or guessed:
        extent = seen[feature.name]
        if feature.kind != "dense" and extent.high > MOST_SLOTS:
            raise InputError(
                f'The feature "{feature.name}" holds whole numbers up to {extent.high:g}, too many '
                "for categories. Scale or hash it in your preprocessing_fn."
            )
        if not (feature.cyclic and extent.high <= extent.low):
            size = (
                0
                if feature.kind == "dense"
                else max(feature.size, int(np.ceil(extent.high)) + 1, 1)
            )
            result.append(replace(feature, size=size))
    return result


def as_batch(outputs: Mapping[str, Any]) -> pa.RecordBatch:
    """A graph's outputs: plain columns, or lists of a fixed size."""
    columns = {}
    for name, tensor in outputs.items():
        values = np.asarray(tensor)
        flat = pa.array(values.ravel())
        width = values.size // len(values)
        columns[name] = flat if width == 1 else pa.FixedSizeListArray.from_arrays(flat, width)
    return pa.record_batch(columns)


def get_values(column: pa.Array) -> np.ndarray:
    """Returns a feature's values as an array [rows, width]."""
    flat = column.flatten() if pa.types.is_fixed_size_list(column.type) else column
    return flat.to_numpy(zero_copy_only=False).reshape(len(column), -1)


def as_matrix(batch: pa.RecordBatch, features: Sequence[Feature]) -> np.ndarray:
    blocks = [get_values(batch[feature.name]).T for feature in features]
    matrix = np.concatenate(blocks, dtype=np.float32).T
    return np.clip(np.nan_to_num(matrix, copy=False), *compute_bounds(features), out=matrix)


def compute_bounds(features: Sequence[Feature]) -> np.ndarray:
    """Returns the lowest and highest value of each column. Only a user's graph can leave them."""
    lows = {"position": MISSING_POSITION, "dense": -1e30}
    pairs = [(lows.get(f.kind, 0), f.size - 1 if f.size else 1e30) for f in features]
    return np.repeat(np.array(pairs, np.float32), [f.width for f in features], axis=0).T
