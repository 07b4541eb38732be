"""What is fitted on `eval`: the blend of the members, and the decision threshold."""

import functools
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from .rows import Block

TEMPERATURE_SPREAD = 0.15  # The prior's standard deviation for the log of the temperature.
# Training on swapped cells makes a model underconfident. Only this share of that is corrected, as
# the rest would gain little on clean rows and cost much on damaged ones.
SHARPENING = 0.6


class Blend(NamedTuple):
    """The members' answers are averaged by `shares`, after their logits are divided by
    `temperature`."""

    shares: np.ndarray
    temperature: float = 1.0

    @classmethod
    def even(cls, members: int) -> Self:
        return cls(np.full(members, 1 / members))

    @classmethod
    def fit(cls, logits: np.ndarray, rows: Block) -> Self:
        """The likeliest blend, under a prior that keeps it even when there are few rows."""
        regression, sample_size = logits.shape[2] == 1, float(len(rows.y))
        if regression:
            # Heavy-tailed errors give a noisier mean loss, so the rows count as fewer.
            errors = cls.even(logits.shape[1]).losses(logits, rows.y) + 1e-12
            sample_size /= max(np.var(errors / errors.mean()) / 2, 1)

        answers = functools.lru_cache(maxsize=2)(lambda scale: _answers(logits * scale, rows.y))

        def negative_log_posterior(guess: np.ndarray) -> float:
            blended = answers(np.exp(guess[0] * TEMPERATURE_SPREAD)) @ softmax(guess[1:])
            loss = np.average(_losses(blended, rows.y, regression), weights=rows.weight)
            per_row = np.log(loss + 1e-12) / 2 if regression else loss
            return per_row + guess @ guess / (2 * sample_size)

        found = minimize(
            negative_log_posterior, np.zeros(1 + logits.shape[1]), options={"maxiter": 40}
        ).x
        temperature = np.exp(-min(found[0], found[0] * SHARPENING) * TEMPERATURE_SPREAD)
        return cls(softmax(found[1:]), float(temperature))

    def losses(self, logits: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Each row's log loss, or its squared error if `logits` [n, members, outputs] has one."""
        blended = _answers(logits / np.float64(self.temperature), y) @ self.shares
        return _losses(blended, y, regression=logits.shape[2] == 1)


def _answers(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """[n, members]: each member's value, or its chance for the true class."""
    if logits.shape[2] == 1:
        return logits[:, :, 0]
    by_class = np.ascontiguousarray(np.moveaxis(logits, 2, 0))  # Sums over it are then quick.
    return softmax(by_class, axis=0)[y.astype(int), np.arange(len(y))]


def _losses(answers: np.ndarray, y: np.ndarray, regression: bool) -> np.ndarray:
    return (answers - y) ** 2 if regression else -np.log(answers.clip(1e-15))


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
