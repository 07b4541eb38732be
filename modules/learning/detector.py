"""Finds the cells that do not fit their row, so that the model hedges only where it has cause."""

from itertools import compress
from typing import Any

import keras
import numpy as np
from keras import ops

from ..features import Feature, mark_undated
from . import recipe
from .job import SWAPPED, Job


def list_watched_features(job: Job) -> list[Feature]:
    """The features that it compares. Dates are left out, or every later row would look wrong."""
    if job.worst < SWAPPED or job.train.count < recipe.DETECTOR_LEAST_ROWS:
        return []
    return list(compress(job.features, mark_undated(job.features)))


class SwapDetector(keras.layers.Layer):
    """Maps vectors [n, features, units] to logits [n, 1 + features].

    The first says that the row has swapped cells, and each of the others that its feature is one.
    """

    def __init__(self, job: Job, features: tuple[Feature, ...]) -> None:
        super().__init__(dtype="float32")
        seen = set(list_watched_features(job))
        self.seen = np.array([[feature in seen] for feature in features], "float32")
        self.hidden = keras.layers.Dense(recipe.DETECTOR_WIDTH, "relu")
        self.row_hidden = keras.layers.Dense(recipe.DETECTOR_ROW_WIDTH, "relu")
        self.row = self.add_weight(shape=(recipe.DETECTOR_ROW_WIDTH, 1))
        self.cells = self.add_weight(
            shape=(recipe.DETECTOR_WIDTH, len(features)), initializer="zeros"
        )
        rare = keras.initializers.Constant(-2.0)
        self.bias = self.add_weight(shape=(1 + len(features),), initializer=rare)
        self.built = True

    def call(self, vectors: Any) -> Any:
        h = self.hidden(ops.reshape(vectors * self.seen, (-1, len(self.seen) * vectors.shape[2])))
        row = ops.matmul(ops.cast(self.row_hidden(h), "float32"), self.row)
        cells = ops.matmul(ops.cast(h, "float32"), self.cells)
        return ops.concatenate([row, cells], axis=1) + self.bias
