"""What is fitted on held-out rows: the blend of the members, and the decision threshold."""

from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf
from scipy.optimize import minimize, minimize_scalar
from scipy.special import softmax

from ..loss import SQUARED, Loss
from . import recipe
from .rows import Block


class Blend(NamedTuple):
    """The members' answers are averaged by `shares`. Probabilities then get a `temperature`.

    Answers are [n, members, outputs]: a probability for each class, or one standardised value.
    """

    shares: np.ndarray
    temperature: float = 1.0
    shift: float = 0.0  # Puts a quantile where the held-out rows have it.

    @classmethod
    def fit(
        cls,
        answers: np.ndarray,
        rows: Block,
        prior: np.ndarray | None = None,
        most_rows: float = np.inf,
        loss: Loss = SQUARED,
        design_effect: float = 1,
    ) -> Self:
        """Finds the likeliest blend. With few rows, it stays near the `prior` shares, or even ones.

        `design_effect` rows count as one and, for the shares, all of them as `most_rows` at most.
        """
        prior = np.ones(answers.shape[1]) if prior is None else prior
        among = prior > 0
        regression, sample_size = answers.shape[2] == 1, len(rows.y) / design_effect
        own = _pick_label_answers(answers, rows.y)[:, among].astype(float)
        if regression:
            # Heavy-tailed errors give a noisier mean loss, so the rows count as fewer.
            errors = loss.measure(own.mean(axis=1), rows.y) + 1e-12
            sample_size /= max(np.var(errors / errors.mean()) / loss.degree, 1)

        def negative_log_posterior(row_losses: np.ndarray, guess: np.ndarray, size: float) -> float:
            mean = np.average(row_losses, weights=rows.weight)
            per_row = np.log(mean + 1e-12) / loss.degree if regression else mean
            return per_row + np.sum(guess**2) / (2 * size)

        def shares_of(guess: np.ndarray) -> np.ndarray:
            return softmax(np.log(prior[among]) + guess * recipe.SHARE_SPREAD)

        def of_shares(guess: np.ndarray) -> float:
            blended = own @ shares_of(guess)
            size = min(sample_size, most_rows)
            return negative_log_posterior(
                _measure_losses(blended, rows.y, loss if regression else None), guess, size
            )

        shares, found = np.zeros(len(among)), minimize(of_shares, np.zeros(among.sum())).x
        shares[among] = shares_of(found)
        if regression:
            left = rows.y - own @ shares[among]
            return cls(
                shares, shift=loss.find_constant(left, rows.weight) if loss.is_quantile else 0
            )
        averaged = np.asarray(cls(shares)(answers))[:, None]

        def of_temperature(guess: np.ndarray) -> float:
            cooled = cls(np.ones(1), np.exp(guess * recipe.TEMPERATURE_SPREAD))(averaged)
            return negative_log_posterior(compute_losses(cooled, rows.y), guess, sample_size)

        found = minimize_scalar(of_temperature, bounds=(-8, 8), options={"xatol": 0.02}).x
        return cls(shares, float(np.exp(found * recipe.TEMPERATURE_SPREAD)))

    def __call__(self, answers: Any) -> tf.Tensor:
        """Returns the blended answers, as a tensor [n, outputs]."""
        blended = tf.einsum("nmo,m->no", answers, self.shares.astype("float32"))
        if self.temperature == 1:
            return blended + np.float32(self.shift)
        return tf.nn.softmax(tf.math.log(blended + 1e-30) / np.float32(self.temperature))


def compute_losses(blended: Any, y: np.ndarray, loss: Loss = SQUARED) -> np.ndarray:
    """Each row's log loss, or its `loss` if `blended` [n, outputs] has one output."""
    own = _pick_label_answers(np.asarray(blended, float)[:, None], y)[:, 0]
    return _measure_losses(own, y, loss if blended.shape[1] == 1 else None)


def compute_mean_loss(blended: Any, rows: Block, loss: Loss = SQUARED) -> float:
    return float(np.average(compute_losses(blended, rows.y, loss), weights=rows.weight))


def _pick_label_answers(answers: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Returns an array [n, heads] of each head's value, or its chance for the true class."""
    return answers[:, :, 0] if answers.shape[2] == 1 else answers[range(len(y)), :, y.astype(int)]


def _measure_losses(own: np.ndarray, y: np.ndarray, loss: Loss | None) -> np.ndarray:
    return loss.measure(own, y) if loss else -np.log(own.clip(1e-15))


def choose_decision_threshold(chances: np.ndarray, weight: np.ndarray) -> float:
    """Chooses a half if the classes are about even, else the best F1 of the rare class.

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
