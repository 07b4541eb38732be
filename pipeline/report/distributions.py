"""Small side-by-side distributions of each column, from TFDV statistics."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...modules.dataset.canonical import shown
from ...modules.validation.described import Statistics

BINS = 12
CATEGORIES = 8


@dataclass(frozen=True)
class Distribution:
    missing: dict[str, float]
    bars: dict[str, list[float]]  # By series: each bin's share of the tallest.
    bins: list[str]
    caption: str


def distributions(
    series: Mapping[str, Statistics], kinds: Mapping[str, str]
) -> dict[str, Distribution]:
    """Bins are set by the first series."""
    found: dict[str, dict[str, Any]] = {}
    rows = {label: statistics.datasets[0].num_examples for label, statistics in series.items()}
    for label, statistics in series.items():
        for feature in statistics.datasets[0].features:
            found.setdefault(feature.path.step[0], {})[label] = feature
    result = {}
    for name, features in found.items():
        field = next(iter(features.values())).WhichOneof("stats")
        stats = {k: getattr(f, field) for k, f in features.items() if field and f.HasField(field)}
        missing = {
            label: 1 - item.common_stats.num_non_missing / rows[label]
            for label, item in stats.items()
        }
        stats = {label: item for label, item in stats.items() if item.common_stats.num_non_missing}
        if not stats:
            result[name] = Distribution(missing, {}, [], "")
            continue
        shares, bins, caption = (
            _numbers(stats, kinds.get(name, "number")) if field == "num_stats" else _texts(stats)
        )
        tallest = max(map(max, shares.values())) or 1
        result[name] = Distribution(
            missing, {k: [v / tallest for v in row] for k, row in shares.items()}, bins, caption
        )
    return result


def _curve(stats: Any) -> tuple[np.ndarray, np.ndarray]:
    """Points of the cumulative distribution, from both of TFDV's histograms."""
    points = [(stats.min, 0.0)]
    for histogram in stats.histograms:
        counts = np.cumsum([bucket.sample_count for bucket in histogram.buckets])
        points += zip(
            (bucket.high_value for bucket in histogram.buckets), counts / counts[-1], strict=True
        )
    places, shares = np.array(sorted(points)).T
    return places, np.maximum.accumulate(shares)


def _numbers(stats: dict[str, Any], kind: str) -> tuple[dict[str, list[float]], list[str], str]:
    first = next(iter(stats.values()))
    places, shares = _curve(first)
    low, high = np.interp([0.1, 0.9], shares, places)
    reach = 1.5 * (high - low) or np.inf
    edges = np.linspace(max(first.min, low - reach), min(first.max, high + reach), BINS + 1)
    bars = {
        k: np.diff([0, *np.interp(edges[1:-1], *_curve(s), left=0), 1]).tolist()
        for k, s in stats.items()
    }

    def text(value: float) -> str:
        return (
            shown(value, kind)[:10]
            if kind == "datetime"
            else f"{value:,.0f}"
            if abs(value) > 999
            else f"{value:.4g}"
        )

    bins = [f"{text(a)} to {text(b)}" for a, b in zip(edges, edges[1:], strict=False)]
    return bars, bins, f"{text(first.min)} to {text(first.max)}, median {text(first.median)}"


def _texts(stats: dict[str, Any]) -> tuple[dict[str, list[float]], list[str], str]:
    shares = {
        label: {
            b.label: b.sample_count / item.common_stats.num_non_missing
            for b in item.rank_histogram.buckets
        }
        for label, item in stats.items()
    }
    first = next(iter(shares.values()))
    top = list(first)[:CATEGORIES] or [""]
    common = ", ".join(f"{value[:24]} {first.get(value, 0):.0%}" for value in top[:2])
    caption = f"{next(iter(stats.values())).unique:,} distinct: {common}"
    return (
        {label: [known.get(value, 0) for value in top] for label, known in shares.items()},
        top,
        caption,
    )
