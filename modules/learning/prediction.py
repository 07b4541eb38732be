"""The model that is exported."""

from typing import Any

import keras
from keras import ops

from ..features import Task
from .calibration import Blend


class BlendedNetwork(keras.Model):
    """Maps the matrix to probabilities [n, classes], or to the standardised value [n, 1]."""

    def __init__(self, network: keras.Model, blend: Blend, task: Task) -> None:
        super().__init__(dtype="float32")
        self.network, self.task, self.temperature = network, task, blend.temperature
        self.shares = blend.shares.astype("float32")[:, None]
        self.built = True

    def call(self, x: Any) -> Any:
        answers = self.network(x, training=False) / self.temperature
        if self.task != "regression":
            answers = ops.softmax(answers)
        return ops.sum(answers * self.shares, axis=1)
