"""Numbers and times. Everything stays float64 until it has been recentred."""

import numpy as np
import tensorflow as tf

from ..features import KEYS, MISSING_POSITION
from ..settings.preprocessing import ColumnSettings

DAY = 86_400.0
# The length of each period, and after how many its keys repeat.
PERIODS = {"day": (DAY, KEYS - 1), "hour": (3600.0, KEYS - 1), "quarter_hour": (900.0, 96)}
TIME_PARTS = {"hour": 24, "weekday": 7, "day": 31, "month": 12, "day_of_year": 122}


def compute_positions(values: tf.Tensor, edges: tf.Tensor) -> tf.Tensor:
    """Places each value of [n, rows] along its column's edges, clamped to both ends."""
    reached = tf.searchsorted(edges, values, side="right")
    last = edges.shape[1] - 1
    lower = tf.clip_by_value(reached - 1, 0, last)
    starts = tf.range(edges.shape[0])[:, None] * (last + 1)
    flat = tf.reshape(edges, [-1])
    low, high = (
        tf.gather(flat, starts + lower),
        tf.gather(flat, starts + tf.minimum(lower + 1, last)),
    )
    within = tf.maximum(tf.math.divide_no_nan(values - low, high - low), 0)
    places = tf.cast(lower, tf.float32) + tf.cast(within, tf.float32)
    return tf.where(tf.math.is_finite(values), places, MISSING_POSITION)


def split_times(seconds: tf.Tensor) -> list[tf.Tensor]:
    """Splits seconds since 1970 into `TIME_PARTS`, from 0. Monday is the first weekday."""
    days = tf.floor(seconds / DAY)
    # Years are counted from 1 March, in cycles of 400, so that the leap day comes last.
    cycle_day = (days + 719_468) % 146_097
    year = (cycle_day - cycle_day // 1460 + cycle_day // 36_524 - cycle_day // 146_096) // 365
    since_march = cycle_day - (365 * year + year // 4 - year // 100)
    month = (5 * since_march + 2) // 153
    parts = [
        (seconds - days * DAY) // 3600,
        (days + 3) % 7,
        since_march - (153 * month + 2) // 5,
        (month + 2) % 12,
        (since_march + 59) % 365 * (121 / 365),  # A date keeps its place in leap years.
    ]
    known = tf.math.is_finite(seconds)
    return [tf.where(known, tf.cast(part, tf.float32), MISSING_POSITION) for part in parts]


def number_periods(seconds: tf.Tensor, length: float, cycle: int) -> tf.Tensor:
    """Gives each of `PERIODS` a key of its own, with 0 for missing."""
    keys = 1 + seconds // length % cycle
    return tf.cast(tf.where(tf.math.is_finite(seconds), keys, 0), tf.int64)


def needs_raw_analysis(options: ColumnSettings) -> bool:
    return isinstance(options.fill, str) or bool(options.clip_quantiles)


def prepare_numbers(
    values: tf.Tensor, options: ColumnSettings, raw: dict[str | float, tf.Tensor]
) -> tf.Tensor:
    """Fills, clips and takes the logarithm. `raw` has the column's mean, median and quantiles."""
    if options.fill is not None:
        fill = raw[options.fill] if isinstance(options.fill, str) else np.float64(options.fill)
        values = tf.where(tf.math.is_nan(values), fill, values)
    quantiles = [raw[share] for share in options.clip_quantiles or ()]
    low, high = quantiles or options.clip or (None, None)
    if low is not None:
        values = tf.where(values < low, low if quantiles else np.float64(low), values)
    if high is not None:
        values = tf.where(values > high, high if quantiles else np.float64(high), values)
    return tf.sign(values) * tf.math.log1p(tf.abs(values)) if options.log else values


def scale_numbers(
    values: tf.Tensor, origin: tf.Tensor, unit: tf.Tensor, mean: tf.Tensor
) -> tf.Tensor:
    """Recentres and scales values. A cell that is still missing counts as the mean."""
    values = tf.where(tf.math.is_finite(values), values, mean)
    return tf.cast(tf.math.divide_no_nan(values - origin, unit), tf.float32)


def assign_buckets(values: tf.Tensor, boundaries: tf.Tensor) -> tf.Tensor:
    """Numbers each value's bucket. A value on a boundary belongs to the bucket above it."""
    buckets = tf.cast(tf.searchsorted(boundaries, values, side="right"), tf.float32)
    return tf.where(tf.math.is_finite(values), buckets, MISSING_POSITION)
