"""Summarises each column over all rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .canonical import floats, hashes
from .sketches import DistinctSketch, QuantileSketch
from .table import Summary

KEPT_VALUES = 1000
COUNTED_VALUES = 20_000


@dataclass
class Profile:
    """One column's mergeable counts: a sketch for numbers and times, value counts for text."""

    rows: int
    missing: int
    distinct: DistinctSketch
    counted: QuantileSketch | pa.Table
    words: int = 0

    @classmethod
    def of(cls, column: pa.Array) -> Self:
        present = column.drop_null()
        common = len(column), column.null_count, DistinctSketch.of(hashes(present))
        if not pa.types.is_string(column.type):
            return cls(*common, QuantileSketch.of(floats(present)))
        values, counts = present.value_counts().flatten()
        words = (pc.count_substring(values, " ").to_numpy() + 1) @ counts.to_numpy()
        return cls(*common, _commonest(pa.table({"value": values, "n": counts})), int(words))

    def __add__(self, other: Self) -> Self:
        if isinstance(self.counted, QuantileSketch):
            counted = self.counted + other.counted
        else:
            both = pa.concat_tables([self.counted, other.counted])
            sums = both.group_by("value", use_threads=False).aggregate([("n", "sum")])
            counted = _commonest(pa.table({"value": sums["value"], "n": sums["n_sum"]}))
        rows, missing = self.rows + other.rows, self.missing + other.missing
        distinct = self.distinct + other.distinct
        return type(self)(rows, missing, distinct, counted, self.words + other.words)

    def summary(self) -> Summary:
        present, sketch = self.rows - self.missing, self.counted
        distinct = min(self.distinct.estimate, present)
        result = Summary(present=present, missing=self.missing, distinct=distinct)
        if not present:
            return result
        result.repeats = (
            self.distinct.repeats if distinct > 0.9 * present else 1 - distinct / present
        )
        if isinstance(sketch, QuantileSketch):
            result.top_share = sketch.counts.max() / present
            result.mean, result.deviation = sketch.moments()
            result.percentiles = sketch.quantiles(np.linspace(0, 1, 101)).tolist()
            sizes = np.abs(sketch.values)
            order = np.argsort(sizes)[np.count_nonzero(sizes == 0) :]
            if len(order):
                nonzero = QuantileSketch(sizes[order], sketch.counts[order], sizes.max())
                result.nonzero = nonzero.total
                result.magnitudes = nonzero.quantiles(np.linspace(0, 1, 101)).tolist()
        else:
            top = _commonest(sketch, KEPT_VALUES).to_pydict()
            result.values = dict(zip(top["value"], top["n"], strict=True))
            result.top_share, result.words = top["n"][0] / present, self.words / present
        return result


def _commonest(counts: pa.Table, most: int = COUNTED_VALUES) -> pa.Table:
    order = [("n", "descending"), ("value", "ascending")]
    return counts.take(pc.select_k_unstable(counts, most, order)) if len(counts) else counts


def profile(batch: pa.RecordBatch) -> dict[str, Profile]:
    return {name: Profile.of(batch[name]) for name in batch.schema.names}
