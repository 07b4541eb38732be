"""One column's statistics, as TFDV's own generators would give them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tensorflow_metadata.proto.v0.statistics_pb2 import FeatureNameStatistics, Histogram

from ..dataset.canonical import as_floats
from ..dataset.profile import Profile
from ..dataset.sketches import QuantileSketch
from .described import FINE

BUCKETS = 10
TOP_VALUES = 20
MOST_EXACT_VALUES = 200
_SHARES = np.linspace(0, 1, BUCKETS + 1)


@dataclass
class FeatureStatistics:
    """A profile, and the sums that its sketch would only come close to."""

    type: Any
    profile: Profile
    mean: float  # Of the numbers, or of the texts' lengths in bytes.
    squares: float  # Of the distances from the mean.

    @classmethod
    def of(cls, column: pa.Array) -> Self:
        present, kind = column.drop_null(), FeatureNameStatistics.FLOAT
        if pa.types.is_string(column.type):
            present, kind = pc.binary_length(present), FeatureNameStatistics.STRING
        elif pa.types.is_integer(column.type):
            kind = FeatureNameStatistics.INT
        values = as_floats(present)
        mean = float(values.sum()) / max(len(values), 1)
        profile = Profile.of(column, distinct_numbers=False)
        return cls(kind, profile, mean, float(np.square(values - mean).sum()))

    def __add__(self, other: Self) -> Self:
        profile, gap = self.profile + other.profile, other.mean - self.mean
        share = other.profile.present / max(profile.present, 1)
        squares = self.squares + other.squares + gap**2 * self.profile.present * share
        return type(self)(self.type, profile, self.mean + gap * share, squares)

    def write(self, feature: FeatureNameStatistics, for_drawing: bool = False) -> None:
        """With `for_drawing`, a number column also gets a histogram that is finer than TFDV's."""
        profile, present, feature.type = self.profile, self.profile.present, self.type
        is_text = self.type == FeatureNameStatistics.STRING
        stats = feature.string_stats if is_text else feature.num_stats
        common = stats.common_stats
        common.num_missing = profile.missing
        if not present:
            return
        common.num_non_missing = common.tot_num_values = present
        common.min_num_values = common.max_num_values = common.avg_num_values = 1
        ones, tenths = np.ones(BUCKETS + 1), np.full(BUCKETS, present / BUCKETS)
        _fill(common.num_values_histogram, Histogram.QUANTILES, ones, tenths)
        if isinstance(profile.counted, QuantileSketch):
            stats.mean, stats.std_dev = self.mean, (self.squares / present) ** 0.5
            _write_numbers(stats, profile.counted)
            if for_drawing:
                _write_fine(feature.custom_stats.add(name=FINE).histogram, profile.counted)
            return
        stats.unique, stats.avg_length = min(profile.distinct.estimate, present), self.mean
        for rank, (value, count) in enumerate(profile.commonest(ties="descending").items()):
            stats.rank_histogram.buckets.add(
                low_rank=rank, high_rank=rank, label=value, sample_count=count
            )
            if rank < TOP_VALUES:
                stats.top_values.add(value=value, frequency=count)


def _write_numbers(stats: Any, sketch: QuantileSketch) -> None:
    deciles, reached = sketch.quantiles(_SHARES), np.append(0, sketch.counts.cumsum())
    stats.min, stats.median, stats.max = low, _, high = deciles[:: BUCKETS // 2]
    stats.num_zeros = sketch.counts[sketch.values == 0].sum()

    def counts(edges: np.ndarray) -> np.ndarray:
        """A bucket holds its upper edge. Buckets with the same one share its rows."""
        tops = edges[1:]
        rows = np.diff(reached[sketch.values.searchsorted(tops, "right")], prepend=0)
        first = tops.searchsorted(tops)
        return rows[first] / (tops.searchsorted(tops, "right") - first)

    even = np.linspace(low, high, BUCKETS + 1 if low < high else 2)
    for kind, edges in (Histogram.STANDARD, even), (Histogram.QUANTILES, deciles):
        _fill(stats.histograms.add(), kind, edges, counts(edges))


def _write_fine(histogram: Histogram, sketch: QuantileSketch) -> None:
    """Writes a bucket for each value or else each percentile, and one for the rows between two."""
    values, reached = sketch.values, sketch.counts.cumsum()
    places = np.arange(len(values))
    if len(values) > MOST_EXACT_VALUES:
        places = np.unique(reached.searchsorted(np.linspace(0, reached[-1], 101)))
    own = sketch.counts[places]
    between = np.diff(reached[places], prepend=0) - own
    low = float(values[0])
    for value, before, count in zip(
        *(a.tolist() for a in (values[places], between, own)), strict=True
    ):
        if before:
            histogram.buckets.add(low_value=low, high_value=value, sample_count=before)
        histogram.buckets.add(low_value=value, high_value=value, sample_count=count)
        low = value


def _fill(histogram: Histogram, kind: Any, edges: np.ndarray, counts: np.ndarray) -> None:
    histogram.type, ends = kind, edges.tolist()
    for low, high, count in zip(ends, ends[1:], counts.tolist(), strict=False):
        histogram.buckets.add(low_value=low, high_value=high, sample_count=count)
