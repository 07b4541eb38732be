"""TFDV's equal-width histogram, in NumPy.

TFDV's own loops over a thousand protos for each column of each slice, which takes longer than
reading the rows of a small or wide table.
"""

from contextlib import AbstractContextManager
from unittest import mock

import numpy as np
from tensorflow_data_validation.utils import quantiles_util
from tensorflow_metadata.proto.v0.statistics_pb2 import Histogram


def quick_histograms() -> AbstractContextManager:
    """For columns without infinite values."""
    return mock.patch.object(quantiles_util, "generate_equi_width_histogram", equal_width)


def equal_width(
    quantiles: np.ndarray,
    cumulative_counts: np.ndarray,
    finite_min: float,
    finite_max: float,
    num_buckets: int,
    num_pos_inf: float,
) -> Histogram:
    """Spreads the rows of each quantile evenly between its ends."""
    lows, highs, counts = quantiles_util._get_bin_weights(quantiles, cumulative_counts)
    edges = np.linspace(finite_min, finite_max, num_buckets + 1 if finite_min < finite_max else 2)
    tops = edges[1:, None]
    with np.errstate(all="ignore"):
        below = np.where(tops >= highs, 1, np.where(tops > lows, (tops - lows) / (highs - lows), 0))
    buckets = zip(edges, edges[1:], np.diff(below @ counts, prepend=0), strict=False)
    return Histogram(
        type=Histogram.STANDARD,
        buckets=[{"low_value": a, "high_value": b, "sample_count": n} for a, b, n in buckets],
    )
