"""Categories and prose."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from ..features import MISSING_CATEGORY, MISSING_POSITION
from .analysis import MISSING_HASH, Analysis
from .terms import split_words


def spell_codes(numbers: tf.Tensor) -> tf.Tensor:
    """Writes float64 whole numbers as text, with "" for missing."""
    known = tf.abs(numbers) < 2.0**62
    return tf.where(known, tf.as_string(tf.cast(tf.where(known, numbers, 0), tf.int64)), "")


def hash_columns(texts: tf.Tensor) -> tf.Tensor:
    """Hashes texts [n, rows], so that one text gets another hash in each column."""
    hashes = tf.strings.to_hash_bucket_fast(texts, 2**62) + np.arange(texts.shape[0])[:, None]
    return tf.where(tf.equal(texts, ""), np.int64(MISSING_HASH), hashes)


def look_up_slots(hashes: tf.Tensor, analysis: Analysis, oov_buckets: Sequence[int]) -> tf.Tensor:
    """Returns each text's slot. Missing comes first, then unseen values, then the vocabulary."""
    found = tf.reshape(tf.searchsorted(analysis.hashes, tf.reshape(hashes, [-1])), tf.shape(hashes))
    buckets = np.array(oov_buckets, np.int64)[:, None]
    known = tf.equal(tf.gather(analysis.hashes, found), hashes)
    slots = 1 + tf.where(known, buckets + tf.gather(analysis.ranks, found), hashes % buckets)
    return tf.where(tf.equal(hashes, MISSING_HASH), np.int64(MISSING_CATEGORY), slots)


def hash_into_slots(texts: tf.Tensor, buckets: int) -> tf.Tensor:
    """Hashes texts into slots from 1. Slot 0 is for missing."""
    slots = tf.strings.to_hash_bucket_fast(texts, buckets) + 1
    return tf.where(tf.equal(texts, ""), np.int64(MISSING_CATEGORY), slots)


def rank_levels(texts: tf.Tensor, levels: Sequence[str]) -> tf.Tensor:
    equal = tf.equal(texts[:, None], levels)
    places = tf.cast(tf.argmax(equal, 1), tf.float32)
    return tf.where(tf.reduce_any(equal, 1), places, MISSING_POSITION)


def hash_words(texts: tf.Tensor, count: int, buckets: int) -> tf.Tensor:
    """Returns the first words of each text, hashed and padded with 0 to [rows, count]."""
    places, found = split_words(texts)
    inside = places[:, 1] < count
    slots = hash_into_slots(tf.boolean_mask(found, inside), buckets)
    shape = tf.stack([tf.shape(texts, tf.int64)[0], count])
    return tf.ensure_shape(
        tf.scatter_nd(tf.boolean_mask(places, inside), slots, shape), [None, count]
    )
