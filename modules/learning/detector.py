"""Tells rows with wrong cells from clean ones, so that the model hedges only where it has cause."""

from typing import Any

import keras
import numpy as np
from keras import ops

from ..features import Feature, offsets
from .embedding import FeatureEmbedding
from .job import Job

UNITS = 8
WIDTHS = (128, 32)
PRICE = 0.2
LEAST_ROWS = 2000  # With fewer, it learns the rows by heart.


def watched(job: Job) -> list[Feature]:
    """The features that it compares. With dates among them, every later row would look wrong."""
    if not (job.noise and job.rates.swap) or job.train.count < LEAST_ROWS:
        return []
    dated = {feature.columns for feature in job.features if feature.cyclic}
    return [feature for feature in job.features if feature.columns not in dated]


class SwapDetector(keras.layers.Layer):
    """[n]: the logit that a row's cells do not belong together.

    It has its own embeddings, since cells that say nothing of the label still vouch for others.
    """

    def __init__(self, job: Job) -> None:
        super().__init__(dtype="float32")
        features, starts = watched(job), offsets(job.features)
        places = [i for i, feature in enumerate(job.features) if feature in features]
        self.columns = np.concatenate([np.arange(starts[i], starts[i + 1]) for i in places])
        self.embedding = FeatureEmbedding(features, UNITS)
        self.hidden = [
            *(keras.layers.Dense(width, "relu") for width in WIDTHS),
            keras.layers.Dense(1),
        ]
        self.built = True

    def call(self, x: Any) -> Any:
        h = self.embedding(ops.take(x, self.columns, axis=1))
        h = ops.reshape(h, (-1, h.shape[2] * h.shape[3]))
        for layer in self.hidden:
            h = layer(h)
        return ops.cast(h, "float32")[:, 0]

    def penalty(self) -> Any:
        return PRICE * ops.sum(self.embedding.penalty())
