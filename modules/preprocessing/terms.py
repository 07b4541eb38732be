"""Cuts whole texts into hashed terms: words, pairs of words and runs of characters."""

import numpy as np
import tensorflow as tf

from ..dataset.spelling import UNSPACED

HASHES = 2**36
CHARACTER_RUNS = (3, 4)
_MULTIPLIER = 1_000_003


def split_words(texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns [words, 2] with each word's row and its place in the row, and the words.

    In a script without spaces, each character counts as a word.
    """
    spaced = tf.strings.regex_replace(_drop_marks(texts), UNSPACED, r" \1 ")
    found = tf.raw_ops.StringSplitV2(input=spaced, sep="")
    return found.indices, found.values


def count_terms(texts: tf.Tensor, characters: bool) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns the row, the hash and the count of each distinct term of each text."""
    places, words = split_words(texts)
    sequences = [(places[:, 0], tf.strings.to_hash_bucket_fast(words, HASHES), (1, 2))]
    if characters:
        padded = tf.strings.join([" ", tf.strings.strip(_drop_marks(texts)), " "])
        letters = tf.strings.unicode_decode(padded, "UTF-8")
        codes = tf.cast(letters.values, tf.int64)
        sequences.append((letters.value_rowids(), codes, CHARACTER_RUNS))
    keys = [_hash_runs(rows, items, n) for rows, items, lengths in sequences for n in lengths]
    distinct, _, counts = tf.unique_with_counts(tf.concat(keys, axis=0))
    return distinct // HASHES, distinct % HASHES, counts


def _drop_marks(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(texts, r"[^\pL\pN\pM]+", " ")


def _hash_runs(rows: tf.Tensor, items: tf.Tensor, length: int) -> tf.Tensor:
    """Returns row * HASHES + hash, for each run of this many items within one row."""
    count = tf.maximum(tf.size(items) - length + 1, 0)
    hashes = tf.fill([count], np.int64(length))
    for step in range(length):
        hashes = (hashes * _MULTIPLIER + items[step : step + count]) % HASHES
    whole = tf.equal(rows[:count], rows[length - 1 : length - 1 + count])
    return tf.boolean_mask(rows[:count] * HASHES + hashes, whole)
