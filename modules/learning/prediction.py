"""From a network's logits to calibrated answers."""

from typing import Any

import keras
import numpy as np
from keras import ops

from ..features import Task
from .rows import Block


class Predictor(keras.Model):
    """Maps the matrix to probabilities [n, classes], or to the standardised value [n, 1]."""

    def __init__(self, network: keras.Model, task: Task) -> None:
        super().__init__(dtype="float32")
        self.network, self.task, self.sharpness = network, task, 1.0
        self.built = True

    def call(self, x: Any) -> Any:
        return self.answer(self.network(x, training=False))

    def answer(self, logits: Any) -> Any:
        if self.task == "regression":
            return ops.mean(logits, axis=1)
        return ops.mean(ops.softmax(logits * self.sharpness), axis=1)

    def loss_on(self, rows: Block) -> float:
        """Mean squared error or log loss."""
        answers = ops.convert_to_numpy(self(rows.x))
        if self.task == "regression":
            losses = (answers[:, 0] - rows.y) ** 2
        else:
            losses = -np.log(answers[np.arange(len(answers)), rows.y.astype(int)].clip(1e-15))
        return float(np.average(losses, weights=rows.weight))


def decision_threshold(chances: np.ndarray, weight: np.ndarray) -> float:
    """For class 1: a half if the classes are about even, else the best F1 of the rare class.

    The F1 is the one that the calibrated chances expect. Unlike the one that the labels give, it
    is steady when few rows have the rare class.
    """
    share = np.average(chances, weights=weight)
    if 1 / 3 <= share <= 2 / 3:
        return 0.5
    rare = chances if share < 0.5 else 1 - chances
    order = np.argsort(-rare)
    hits = np.cumsum((rare * weight)[order])
    # The best cut of calibrated chances is half of the best F1.
    cut = float(np.max(hits / (np.cumsum(weight[order]) + hits[-1] + 1e-12)))
    return cut if share < 0.5 else 1 - cut
