"""A linear model that answers from all the terms of one text column, as TensorFlow operations."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from .terms import count_terms


class WordModel(NamedTuple):
    """Its answers are a logit for each class, one for a binary label, or a standardised value."""

    hashes: np.ndarray  # [terms], in order.
    scales: np.ndarray  # [terms]: how much each one counts in a text's vector.
    weights: np.ndarray  # [terms, outputs]
    bias: np.ndarray  # [outputs]: the answer to an empty text.
    characters: np.ndarray  # Whether runs of characters are terms too.

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        """Returns [rows, outputs]. Each distinct text is read once."""
        distinct, places = tf.unique(texts)
        counted = count_terms(distinct, bool(self.characters))
        vectors = as_vectors(*counted, tf.size(distinct, tf.int64), self.hashes, self.scales)
        answers = tf.sparse.sparse_dense_matmul(vectors, self.weights) + self.bias
        return tf.ensure_shape(tf.gather(answers, places), [None, len(self.bias)])


def as_vectors(
    rows: tf.Tensor,
    terms: tf.Tensor,
    counts: tf.Tensor,
    size: tf.Tensor | int,
    hashes: np.ndarray,
    scales: np.ndarray,
) -> tf.SparseTensor:
    """Turns the counted terms of `size` texts into vectors of length 1, with sublinear counts."""
    found = tf.minimum(tf.searchsorted(hashes, terms, out_type=tf.int64), len(hashes) - 1)
    known = tf.where(tf.equal(tf.gather(hashes, found), terms))[:, 0]
    rows, found, counts = (tf.gather(part, known) for part in (rows, found, counts))
    values = (1 + tf.math.log(tf.cast(counts, tf.float32))) * tf.gather(scales, found)
    squares = tf.math.unsorted_segment_sum(values**2, rows, size)
    values *= tf.gather(tf.math.rsqrt(squares + 1e-9), rows)
    shape = tf.stack([tf.cast(size, tf.int64), len(hashes)])
    return tf.SparseTensor(tf.stack([rows, found], axis=1), values, shape)
