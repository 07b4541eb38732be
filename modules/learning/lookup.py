"""Looks up whole-number keys in a sorted table, with plain TensorFlow operations."""

from typing import Any

import numpy as np
import tensorflow as tf

LAST_KEY = np.iinfo(np.int64).max


def look_up(keys: np.ndarray, values: np.ndarray, wanted: Any) -> tf.Tensor:
    """Returns the row of `values` for each wanted key, in a tensor [n, keys per row, width].

    `keys` are in order, and end with `LAST_KEY`, whose row is given for any unknown key.
    """
    known, flat = tf.constant(keys), tf.reshape(wanted, [-1])
    places = tf.searchsorted(known, flat)
    places = tf.where(tf.equal(tf.gather(known, places), flat), places, len(keys) - 1)
    return tf.gather(values, tf.reshape(places, [-1, wanted.shape[1]]))
