"""What training minimises."""

from typing import Any

import keras
from keras import ops

from ..loss import Loss
from . import recipe
from .job import CONDITIONS, SWAPPED
from .network import Network

MOST_LOG_RATIO = 12.0


class Objective(keras.Model):
    """A network with its penalty. Targets are those of `batches`."""

    def __init__(self, network: Network, regression_loss: Loss | None) -> None:
        super().__init__(dtype="float32")
        self.network, self.regression_loss = network, regression_loss
        self.plain = keras.metrics.Mean(name="plain")
        self.strength = self.add_weight(shape=(), initializer="zeros", trainable=False)
        self.typical_losses = self.add_weight(
            shape=(CONDITIONS,), initializer="ones", trainable=False, aggregation="mean"
        )
        self.built = True

    def call(self, x: Any, training: bool = False) -> Any:
        return self.network.outputs_and_suspicion(x, training)

    def compute_loss(
        self, x: Any, y: Any, y_pred: Any, sample_weight: Any, training: bool = True
    ) -> Any:
        logits, suspicion = y_pred
        if loss := self.regression_loss:
            losses = ops.mean(loss.measure(as_values(logits[:, :, 0], loss), y[:, :1], ops), axis=1)
        else:
            losses = _compute_cross_entropy(y, logits)
        self.plain.update_state(losses, sample_weight)
        weights = sample_weight * self._weigh_conditions(y[:, 1], losses)
        if loss:  # Scaled to a log likelihood, so that one penalty suits it and a log loss.
            weights /= loss.degree * ops.mean(weights * losses) + 1e-4
        losses *= ops.stop_gradient(weights)
        if suspicion is not None:
            row = ops.cast(y[:, 1:2] == SWAPPED, "float32")
            cells = row * ops.take(y, 2 + self.network.embedding.leads, axis=1)
            misses = ops.softplus(suspicion) - suspicion * ops.concatenate([row, cells], axis=1)
            losses += misses[:, 0] + recipe.DETECTOR_CELL_WEIGHT * ops.sum(misses[:, 1:], axis=1)
        # Not by `add_loss`: the devices share its list, so only one would feel the penalty.
        losses += self.strength * self.network.penalty()
        return super().compute_loss(x, y[:, 0], losses, None, training)

    def _weigh_conditions(self, conditions: Any, losses: Any) -> Any:
        """Returns row weights under which damaged rows count for less where they are hard.

        Otherwise, where clean rows nearly determine the label, they would dominate the gradient.
        """
        member = ops.one_hot(ops.cast(conditions, "int32"), CONDITIONS)
        means = (ops.sum(member * losses[:, None], 0) + 1e-3) / (ops.sum(member, 0) + 1e-3)
        typical = 0.97 * self.typical_losses + 0.03 * means
        self.typical_losses.assign(typical)
        eased = ops.maximum(
            ops.minimum(typical[0] / typical, 1.0) ** recipe.EASING, recipe.LEAST_EMPHASIS
        )
        emphasis = ops.sum(member * eased, axis=1)
        return emphasis / ops.mean(emphasis)


def _compute_cross_entropy(y: Any, logits: Any) -> Any:
    truth = ops.one_hot(ops.cast(y[:, :1], "int32"), logits.shape[-1])
    return -ops.mean(ops.sum(truth * ops.log_softmax(logits), axis=2), axis=1)


def as_values(scores: Any, loss: Loss) -> Any:
    """Turns raw scores into standardised values. A Poisson score is a log ratio to the mean."""
    if loss.name != "poisson":
        return scores
    return loss.zero - loss.zero * ops.exp(ops.minimum(scores, MOST_LOG_RATIO))
