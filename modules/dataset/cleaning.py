"""Row cleaning, on canonical batches."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..settings.rows import Condition
from .canonical import as_floats, read_config_value
from .sketches import QuantileSketch
from .spelling import Spelling

Points = dict[float, tuple[float, int]]
"""For each place along a column: the sum of the values known there, and their count."""


def check_condition(
    column: pa.Array, kind: str, spelling: Spelling, condition: Condition
) -> np.ndarray:
    def value(given: object) -> float | str:
        return read_config_value(given, kind, "cleaning.keep_if", spelling)

    cells = column if kind == "text" else column.cast(pa.float64())
    tests = [pc.invert(pc.is_in(cells, pa.array(map(value, condition.none_of), cells.type)))]
    if condition.one_of is not None:
        tests.append(pc.is_in(cells, pa.array(map(value, condition.one_of), cells.type)))
    if condition.min is not None:
        tests.append(pc.greater_equal(cells, value(condition.min)))
    if condition.max is not None:
        tests.append(pc.less_equal(cells, value(condition.max)))
    if condition.present:
        tests.append(cells.is_valid())
    return np.all([test.fill_null(False).to_numpy(zero_copy_only=False) for test in tests], axis=0)


def find_fences(name: str, sketch: QuantileSketch, reach: float) -> tuple[float, float]:
    """Returns Tukey's fences, which lie `reach` interquartile ranges past each quartile."""
    low, high = sketch.quantiles([0.25, 0.75])
    if low == high:
        raise InputError(
            f'cleaning.drop_outliers: half of "{name}" is {low:g}, so every other value would '
            "count as an outlier. Use `cleaning.keep_if` with bounds instead."
        )
    return low - reach * (high - low), high + reach * (high - low)


def mark_outliers(batch: pa.RecordBatch, bounds: Mapping[str, tuple[float, float]]) -> np.ndarray:
    outside = np.zeros(batch.num_rows, bool)
    for name, (low, high) in bounds.items():
        outside |= (as_floats(batch[name]) < low) | (as_floats(batch[name]) > high)
    return outside


def collect_known_points(batch: pa.RecordBatch, name: str, along: str) -> Points:
    pairs = pa.table({"x": as_floats(batch[along]), "y": batch[name]})
    pairs = pairs.filter(pc.and_(batch[along].is_valid(), batch[name].is_valid()))
    sums = pairs.group_by("x", use_threads=False).aggregate([("y", "sum"), ("y", "count")])
    return {row["x"]: (row["y_sum"], row["y_count"]) for row in sums.to_pylist()}


def connect_points(points: Points) -> np.ndarray:
    """Returns an array [2, n] of the places in order, and of the mean value at each."""
    return np.array([(x, total / n) for x, (total, n) in sorted(points.items())]).reshape(-1, 2).T


def interpolate_gaps(column: pa.Array, along: pa.Array, line: np.ndarray) -> pa.Array:
    """Fills the gaps that lie between two known points, and no others."""
    if not line.size:
        return column
    guesses = np.interp(as_floats(along), line[0], line[1], left=np.nan, right=np.nan)
    return pc.coalesce(column, pa.array(guesses, from_pandas=True))
