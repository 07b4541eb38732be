"""A faster twin of TFDV's equal-width histogram, for columns without infinite values."""

import numpy as np
from tensorflow_metadata.proto.v0.statistics_pb2 import Histogram

from ..support.internals import tfdv_bins


def equal_width(
    quantiles: np.ndarray,
    cumulative_counts: np.ndarray,
    finite_min: float,
    finite_max: float,
    num_buckets: int,
    num_pos_inf: float,
) -> Histogram:
    """Spreads the rows of each quantile evenly between its ends."""
    lows, highs, counts = tfdv_bins(quantiles, cumulative_counts)
    edges = np.linspace(finite_min, finite_max, num_buckets + 1 if finite_min < finite_max else 2)
    tops = edges[1:, None]
    with np.errstate(all="ignore"):
        below = np.where(tops >= highs, 1, np.where(tops > lows, (tops - lows) / (highs - lows), 0))
    buckets = zip(edges, edges[1:], np.diff(below @ counts, prepend=0), strict=False)
    return Histogram(
        type=Histogram.STANDARD,
        buckets=[{"low_value": a, "high_value": b, "sample_count": n} for a, b, n in buckets],
    )
