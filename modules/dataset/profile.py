"""Summarises each column over all rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .canonical import as_floats, hash_numbers, hash_texts
from .sketches import DistinctSketch, QuantileSketch
from .spelling import UNSPACED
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
    def of(cls, column: pa.Array, distinct_numbers: bool = True) -> Self:
        present, sizes = column.drop_null(), (len(column), column.null_count)
        if not pa.types.is_string(column.type):
            values, counts = np.unique(as_floats(present) + 0.0, return_counts=True)
            hashed = slice(None if distinct_numbers else 0)
            distinct = DistinctSketch.counted(hash_numbers(values[hashed]), counts[hashed])
            return cls(*sizes, distinct, QuantileSketch.counted(values, counts))
        texts, found = present.value_counts().flatten()
        counts = found.to_numpy()
        words = _count_words(texts) @ counts
        distinct = DistinctSketch.counted(hash_texts(texts), counts)
        return cls(
            *sizes, distinct, _bound_counts(pa.table({"value": texts, "n": found})), int(words)
        )

    @property
    def present(self) -> int:
        return self.rows - self.missing

    def __add__(self, other: Self) -> Self:
        if isinstance(self.counted, QuantileSketch):
            counted = self.counted + other.counted
        else:
            both = pa.concat_tables([self.counted, other.counted])
            sums = both.group_by("value", use_threads=False).aggregate([("n", "sum")])
            counted = _bound_counts(pa.table({"value": sums["value"], "n": sums["n_sum"]}))
        rows, missing = self.rows + other.rows, self.missing + other.missing
        distinct = self.distinct + other.distinct
        return type(self)(rows, missing, distinct, counted, self.words + other.words)

    def summary(self) -> Summary:
        present, sketch = self.present, self.counted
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
            result.values, result.words = self.commonest(), self.words / present
            result.top_share = max(result.values.values()) / present
        return result

    def commonest(self, ties: str = "ascending") -> dict[str, int]:
        """A text column's most frequent values, in order, with their counts."""
        top = _take_commonest(self.counted, KEPT_VALUES, ties).to_pydict()
        return dict(zip(top["value"], top["n"], strict=True))


def _count_words(texts: pa.Array) -> np.ndarray:
    """Counts each text's words. In a script without spaces, one has about two characters."""
    words = pc.count_substring(texts, " ").to_numpy() + 1
    if pc.all(pc.string_is_ascii(texts)).as_py() is False:
        return np.maximum(words, pc.count_substring_regex(texts, UNSPACED).to_numpy() // 2)
    return words


def _bound_counts(counts: pa.Table) -> pa.Table:
    return (
        _take_commonest(counts, COUNTED_VALUES, "ascending")
        if len(counts) > COUNTED_VALUES
        else counts
    )


def _take_commonest(counts: pa.Table, most: int, ties: str) -> pa.Table:
    return counts.take(pc.select_k_unstable(counts, most, [("n", "descending"), ("value", ties)]))


def profile_columns(batch: pa.RecordBatch) -> dict[str, Profile]:
    return {name: Profile.of(batch[name]) for name in batch.schema.names}
