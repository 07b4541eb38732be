"""The rules of dataset/spelling.py as TensorFlow operations, at the front of the exported model."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from ..dataset.spelling import BARE_CODE, FOLDS, Spelling


def settle_numbers(cells: tf.Tensor, spellings: Sequence[Spelling]) -> tf.Tensor:
    """Makes infinities and missing markers NaN, in float64 cells [columns, rows]."""
    present = tf.math.is_finite(cells)
    for place in range(max((len(item.missing) for item in spellings), default=0)):
        markers = [item.missing[place : place + 1] or [np.nan] for item in spellings]
        present &= tf.not_equal(cells, np.array(markers))
    return tf.where(present, cells, np.float64("nan"))


def settle_texts(cells: tf.Tensor, spellings: Sequence[Spelling]) -> tf.Tensor:
    """Settles the spelling of cells [columns, rows]. Each distinct text is rewritten once."""
    texts, places = tf.unique(tf.reshape(cells, [-1]))
    texts, places = tf.strings.lower(texts, encoding="utf-8"), tf.reshape(places, tf.shape(cells))
    for pattern, rewrite in FOLDS:
        texts = tf.strings.regex_replace(texts, pattern, rewrite)
    result = tf.gather(texts, places)
    bare = tf.strings.regex_replace(texts, *BARE_CODE)
    for keys, tables in (bare, [s.loose for s in spellings]), (texts, [s.exact for s in spellings]):
        if any(tables):
            result = _look_up(tf.gather(_hash_texts(keys), places), tables, result)
    return result


def _hash_texts(texts: tf.Tensor | list[str]) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(texts, 2**62)


def _look_up(hashes: tf.Tensor, tables: list[dict[str, str]], default: tf.Tensor) -> tf.Tensor:
    """One search for all columns: a key is its text's hash plus its column's place."""
    with tf.init_scope():
        keys = _hash_texts([key for table in tables for key in table]).numpy()
    keys += np.repeat(np.arange(len(tables)), list(map(len, tables)))
    values, order = [value for table in tables for value in table.values()], np.argsort(keys)
    wanted = hashes + np.arange(len(tables))[:, None]
    found = tf.minimum(tf.searchsorted(keys[order], tf.reshape(wanted, [-1])), len(keys) - 1)
    found = tf.reshape(found, tf.shape(wanted))
    meant = tf.gather([values[place] for place in order], found)
    return tf.where(tf.equal(tf.gather(keys[order], found), wanted), meant, default)
