"""Small side-by-side distributions of each column, from TFDV statistics."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from ...modules.dataset.canonical import format_value
from ...modules.validation.described import FINE, Statistics

BINS = 12
MOST_VALUE_BINS = 20  # A column with no more values than this gets a bin for each.
CATEGORIES = 8


@dataclass
class Distribution:
    missing: dict[str, float] = field(default_factory=dict)  # By series.
    shares: dict[str, list[float]] = field(default_factory=dict)  # Of the cells that are present.
    bins: list[str] = field(default_factory=list)
    cuts: list[float] = field(default_factory=list)  # The highest number of each bin but the last.
    caption: str = ""

    @property
    def tallest(self) -> float:
        return max((max(own) for own in self.shares.values()), default=0) or 1


def bin_columns(
    series: Mapping[str, Statistics], kinds: Mapping[str, str]
) -> dict[str, Distribution]:
    """Returns each column's distribution. The first series sets the bins."""
    by_column: dict[str, dict[str, Any]] = {}
    for label, statistics in series.items():
        for feature in statistics.datasets[0].features:
            by_column.setdefault(feature.path.step[0], {})[label] = feature
    result = {}
    for name, features in by_column.items():
        kind = next(iter(features.values())).WhichOneof("stats")
        counts = {
            label: getattr(feature, kind).common_stats.num_non_missing
            for label, feature in features.items()
            if kind and feature.HasField(kind)
        }
        present = {label: features[label] for label, count in counts.items() if count}
        found = Distribution()
        if present and kind == "num_stats":
            found = _bin_numbers(present, kinds.get(name, "number"))
        elif present:
            found = _bin_texts({label: f.string_stats for label, f in present.items()})
        rows = {label: series[label].datasets[0].num_examples for label in counts}
        found.missing = {label: 1 - count / (rows[label] or 1) for label, count in counts.items()}
        result[name] = found
    return result


def _accumulate(histogram: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns points of the cumulative distribution. It jumps at a bucket of one value."""
    places, rows, total = [], [], 0.0
    for bucket in histogram.buckets:
        if bucket.low_value == bucket.high_value:
            places += [np.nextafter(bucket.low_value, -np.inf), bucket.high_value]
            rows += [total, total + bucket.sample_count]
        total += bucket.sample_count
    return np.array(places), np.array(rows) / total


def _bin_numbers(features: dict[str, Any], kind: str) -> Distribution:
    """A series without a fine histogram is not drawn, as its shares would be guesses."""

    def spell(value: float) -> str:
        if kind == "datetime":
            return format_value(value, kind)[:10]
        return f"{value:,.0f}" if abs(value) > 9999 else f"{value:.5g}"

    first_label, first = next((label, f.num_stats) for label, f in features.items())
    caption = f"{spell(first.min)} to {spell(first.max)}, median {spell(first.median)}"
    curves = {
        label: _accumulate(custom.histogram)
        for label, feature in features.items()
        for custom in feature.custom_stats
        if custom.name == FINE
    }
    if first_label not in curves:  # TFDV's own histogram is exact within its own buckets.
        buckets = first.histograms[0].buckets
        shares = [bucket.sample_count / first.common_stats.num_non_missing for bucket in buckets]
        bins = [f"{spell(b.low_value)} to {spell(b.high_value)}" for b in buckets]
        return Distribution(shares={first_label: shares}, bins=bins, caption=caption)
    values = np.unique(np.concatenate([places[1::2] for places, _ in curves.values()]))
    if len(values) <= MOST_VALUE_BINS:
        cuts, bins = values[:-1].tolist(), list(map(spell, values))
    else:
        cuts = _choose_cuts(*curves[first_label], is_whole=bool((values % 1 == 0).all()))
        inner = [f"over {spell(low)}, up to {spell(high)}" for low, high in pairwise(cuts)]
        bins = [f"up to {spell(cuts[0])}", *inner, f"over {spell(cuts[-1])}"]
    by_series = {
        label: np.diff([0, *np.interp(cuts, *curve), 1]).tolist() for label, curve in curves.items()
    }
    return Distribution(shares=by_series, bins=bins, cuts=cuts, caption=caption)


def _choose_cuts(places: np.ndarray, shares: np.ndarray, is_whole: bool) -> list[float]:
    """Cuts evenly, with far tails in the outer bins. Each bin gets equally many whole numbers."""
    low, high = np.interp([0.1, 0.9], shares, places)
    reach = 1.5 * (high - low) if high > np.nextafter(low, np.inf) else np.inf
    start, end = max(places[1], low - reach), min(places[-1], high + reach)
    if not is_whole:
        return np.linspace(start, end, BINS + 1)[1:-1].tolist()
    width = np.ceil((end - start + 1) / BINS)
    return (np.floor(start) - 1 + width * np.arange(1, max((end - start + 1) / width, 2))).tolist()


def _bin_texts(stats: dict[str, Any]) -> Distribution:
    shares = {
        label: {
            bucket.label: bucket.sample_count / item.common_stats.num_non_missing
            for bucket in item.rank_histogram.buckets
        }
        for label, item in stats.items()
    }
    first = next(iter(shares.values()))
    top = list(first)[:CATEGORIES] or [""]
    common = ", ".join(f"{value[:24]} {first.get(value, 0):.0%}" for value in top[:2])
    return Distribution(
        shares={label: [known.get(value, 0) for value in top] for label, known in shares.items()},
        bins=top,
        caption=f"{next(iter(stats.values())).unique:,} distinct: {common}",
    )
