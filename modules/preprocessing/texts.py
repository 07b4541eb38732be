"""Categories and prose."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from ..features import MISSING_CATEGORY, MISSING_POSITION
from ..tables.canonical import FOLDS, fold_one
from .analysis import MISSING_HASH, Analysis


def folded(texts: tf.Tensor) -> tf.Tensor:
    """Unifies case and spacing, once for each distinct value. Missing is the empty string."""
    distinct, places = tf.unique(tf.reshape(texts, [-1]))
    distinct = tf.strings.lower(distinct, encoding="utf-8")
    for pattern, rewrite in [*FOLDS, (r"^\?$", "")]:
        distinct = tf.strings.regex_replace(distinct, pattern, rewrite)
    return tf.reshape(tf.gather(distinct, places), tf.shape(texts))


def place_among(texts: tf.Tensor, values: Sequence[str]) -> tf.Tensor:
    """Each text's place in `values`, or -1."""
    equal = tf.equal(texts[:, None], [fold_one(value) for value in values])
    return tf.where(tf.reduce_any(equal, 1), tf.argmax(equal, 1), tf.constant(-1, tf.int64))


def replaced(texts: tf.Tensor, pairs: Mapping[str, str | None]) -> tf.Tensor:
    places = place_among(texts, list(pairs))
    new = tf.gather([fold_one(value or "") for value in pairs.values()], tf.maximum(places, 0))
    return tf.where(places >= 0, new, texts)


def fingerprints(texts: tf.Tensor) -> tf.Tensor:
    """int64 [n, rows], in which one text differs from column to column."""
    hashes = tf.strings.to_hash_bucket_fast(texts, 2**62) + np.arange(texts.shape[0])[:, None]
    return tf.where(tf.equal(texts, ""), np.int64(MISSING_HASH), hashes)


def indices(hashes: tf.Tensor, analysis: Analysis, oov_buckets: Sequence[int]) -> tf.Tensor:
    """Missing, then the buckets for unseen values, then the vocabulary."""
    found = tf.reshape(tf.searchsorted(analysis.hashes, tf.reshape(hashes, [-1])), tf.shape(hashes))
    buckets = np.array(oov_buckets, np.int64)[:, None]
    known = tf.equal(tf.gather(analysis.hashes, found), hashes)
    slots = 1 + tf.where(known, buckets + tf.gather(analysis.ranks, found), hashes % buckets)
    return tf.where(tf.equal(hashes, MISSING_HASH), np.int64(MISSING_CATEGORY), slots)


def hashed(texts: tf.Tensor, buckets: int) -> tf.Tensor:
    """Slot 0 is for missing."""
    slots = tf.strings.to_hash_bucket_fast(texts, buckets) + 1
    return tf.where(tf.equal(texts, ""), np.int64(MISSING_CATEGORY), slots)


def ordered(texts: tf.Tensor, levels: Sequence[str]) -> tf.Tensor:
    places = tf.cast(place_among(texts, levels), tf.float32)
    return tf.where(places < 0, MISSING_POSITION, places)


def words(texts: tf.Tensor, count: int, buckets: int) -> tf.Tensor:
    """[rows, count]: the first words, hashed and padded with 0."""
    spaced = tf.strings.regex_replace(texts, r"[^\pL\pN\pM]+", " ")
    found = tf.raw_ops.StringSplitV2(input=spaced, sep="")
    inside = found.indices[:, 1] < count
    slots = hashed(tf.boolean_mask(found.values, inside), buckets)
    shape = tf.stack([tf.shape(texts, tf.int64)[0], count])
    return tf.ensure_shape(
        tf.scatter_nd(tf.boolean_mask(found.indices, inside), slots, shape), [None, count]
    )
