"""Finds the cells that do not fit their row, so that the model hedges only where it has cause."""

from itertools import compress
from typing import Any

import keras
import numpy as np
from keras import ops

from ..features import Feature, undated
from .job import SWAPPED, Job

WIDTH = 128
ROW_WIDTH = 32
LEAST_ROWS = 500  # With fewer, it only learns the rows by heart.


def watched(job: Job) -> list[Feature]:
    """The features that it compares. Dates are left out, or every later row would look wrong."""
    if job.worst < SWAPPED or job.train.count < LEAST_ROWS:
        return []
    return list(compress(job.features, undated(job.features)))


class SwapDetector(keras.layers.Layer):
    """Maps vectors [n, features, units] to logits [n, 1 + features].

    The first says that the row has swapped cells, and each of the others that its feature is one.
    """

    def __init__(self, job: Job, features: tuple[Feature, ...]) -> None:
        super().__init__(dtype="float32")
        seen = set(watched(job))
        self.seen = np.array([[feature in seen] for feature in features], "float32")
        self.hidden = keras.layers.Dense(WIDTH, "relu")
        self.row_hidden = keras.layers.Dense(ROW_WIDTH, "relu")
        self.row = self.add_weight(shape=(ROW_WIDTH, 1))
        self.cells = self.add_weight(shape=(WIDTH, len(features)), initializer="zeros")
        rare = keras.initializers.Constant(-2.0)
        self.bias = self.add_weight(shape=(1 + len(features),), initializer=rare)
        self.built = True

    def call(self, vectors: Any) -> Any:
        h = self.hidden(ops.reshape(vectors * self.seen, (-1, len(self.seen) * vectors.shape[2])))
        row = ops.matmul(ops.cast(self.row_hidden(h), "float32"), self.row)
        cells = ops.matmul(ops.cast(h, "float32"), self.cells)
        return ops.concatenate([row, cells], axis=1) + self.bias
