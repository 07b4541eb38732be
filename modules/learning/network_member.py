"""Trains one network, watches it on `eval`, and keeps an epoch."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from ..errors import TrainingError
from ..loss import SQUARED, Loss
from ..support.confined import seed_generators
from .calibration import Blend, compute_losses, compute_mean_loss
from .embedding import FeatureEmbedding
from .job import Job
from .member import Frozen, Member, Outputs, answer_in_batches, train_member
from .network import Network, build_network
from .objective import as_values
from .rows import Block, Rows
from .sizing import choose_refit_length
from .training_loop import Epoch, Fitter
from .worker import RemoteFitter, open_fitter

OnEpoch = Callable[[int, int, float, float], None]


@dataclass(frozen=True)
class Progress:
    history: list[dict[str, float]]
    best_epoch: int
    summary: dict[str, Any]


class _Checkpoint(NamedTuple):
    number: int
    epoch: Epoch
    outputs: Outputs
    eval_loss: float


def train_network(
    name: str, job: Job, samples: Sequence[Block], on_epoch: OnEpoch | None
) -> tuple[list[Member], Progress]:
    """Trains the network of a planned job, and returns it after each held-out part."""
    with open_fitter(job) as fitter:
        learner = _NetworkLearner(name, job, fitter, samples[0], on_epoch)
        return train_member(learner, samples), learner.progress()


class _NetworkLearner:
    def __init__(
        self,
        name: str,
        job: Job,
        fitter: Fitter | RemoteFitter,
        eval_sample: Block,
        on_epoch: OnEpoch | None,
    ) -> None:
        self.name, self.job, self._fitter = name, job, fitter
        self._eval_sample, self._on_epoch = eval_sample, on_epoch
        # This is a twin of the one in training: in float32, on TensorFlow, and in no strategy.
        with seed_generators(job.seed):
            self._network = network = build_network(job)
        self._forward = tf.function(
            lambda x: _compute_outputs(network, x, job.loss),
            input_signature=[tf.TensorSpec([None, job.train.width])],
            autograph=False,
        )
        self._history: list[dict[str, float]] = []
        self._checkpoints: list[_Checkpoint] = []  # The one with the lowest loss, and the latest.
        self._refit_length = 0.0

    def fit(self) -> None:
        self._fitter.fit(self._score_epoch)
        # On a later period, an early epoch can lead only because its level happens to fit.
        latest = self._checkpoints[-1]
        self._kept = (
            latest
            if self.job.timeline
            else _choose(self._checkpoints, self._eval_sample, self.job.loss)
        )
        self._network.set_weights(self._kept.epoch.weights)

    def answer(self, x: np.ndarray) -> Outputs:
        return answer_in_batches(self._forward, x)

    def refit(self, more: Sequence[Rows]) -> None:
        """A network that was overfitted by its last epoch gets no more."""
        if self._kept.number == len(self._history):
            eval_losses = [row["eval_loss"] for row in self._history]
            self._refit_length = choose_refit_length(self.job, eval_losses)
            self._fitter.refit(self._take_weights, more, self._refit_length)

    def freeze(self) -> Frozen:
        network = self._network
        return Frozen(
            _freeze_network(network, self.job.loss),
            network.get_weights(),
            f"{network.count_params():,} weights",
        )

    def progress(self) -> Progress:
        summary = {
            **self.job.model.model_dump(include={"width", "depth", "heads", "embedding"}),
            **self.job.training.model_dump(include={"epochs", "learning_rate"}),
            "epochs_with_eval": round(self._refit_length * len(self._history)),
            "batch_size": self._kept.epoch.batch_size,
            "parameters": self._network.count_params(),
            "device": self._kept.epoch.device,
        }
        return Progress(self._history, self._kept.number, summary)

    def _take_weights(self, epoch: Epoch) -> None:
        self._network.set_weights(epoch.weights)
        self._require_finite(epoch.loss, *epoch.weights)

    def _require_finite(self, *arrays: Any) -> None:
        if not all(np.isfinite(array).all() for array in arrays):
            raise TrainingError(
                f"The loss became NaN or infinite in epoch {len(self._history) + 1}. Lower "
                "training.learning_rate, set training.gradient_clipping, or scale any number that "
                "is used as it is."
            )

    def _score_epoch(self, epoch: Epoch) -> None:
        self._take_weights(epoch)
        number, outputs = len(self._history) + 1, self.answer(self._eval_sample.x)
        self._require_finite(outputs.answers)
        eval_loss = compute_mean_loss(
            outputs.answers.mean(axis=1), self._eval_sample, self.job.loss
        )
        latest = _Checkpoint(number, epoch, outputs, eval_loss)
        self._checkpoints = [min([latest, *self._checkpoints], key=lambda c: c.eval_loss), latest]
        self._history.append({"epoch": number, "loss": epoch.loss, "eval_loss": eval_loss})
        if self._on_epoch:
            self._on_epoch(number, self.job.training.epochs or 0, epoch.loss, eval_loss)


def _compute_outputs(network: Network, x: tf.Tensor, loss: Loss) -> Outputs:
    logits, suspicion = network.outputs_and_suspicion(x, False)
    answers = as_values(logits, loss) if logits.shape[2] == 1 else tf.nn.softmax(logits)
    return Outputs(answers, logits[:, 0, :0] if suspicion is None else suspicion[:, :1])


def _freeze_network(network: Network, loss: Loss) -> Callable[[tf.Tensor], Outputs]:
    """Returns the network as a function that holds its present weights.

    As constants, the weights let TensorFlow fold all that does not depend on the rows.
    """
    embeddings = [layer for layer in network.layers if isinstance(layer, FeatureEmbedding)]
    tables = [pair for layer in embeddings for pair in layer.bin_tables()]
    unused = {id(variable) for group, _ in tables for variable in group.variables}
    state = [(v, v.numpy()) for v in network.variables if id(v) not in unused]

    def function(x: tf.Tensor) -> Outputs:
        constants = [(variable, tf.constant(value)) for variable, value in state]
        with keras.StatelessScope(constants), ExitStack() as stack:
            for group, table in tables:
                stack.enter_context(group.fixed_to(table))
            return _compute_outputs(network, x, loss)

    return function


def _choose(checkpoints: list[_Checkpoint], rows: Block, loss: Loss = SQUARED) -> _Checkpoint:
    """The last epoch, unless it is clearly overfitted.

    The epoch with the lowest loss often leads only by chance, or because it is briefly worse on
    damaged rows, which `eval` does not hold.
    """
    answers = [checkpoint.outputs.answers for checkpoint in checkpoints]
    best, last = (
        compute_losses(Blend.fit(own, rows, loss=loss)(own), rows.y, loss) for own in answers
    )
    lead = (last - best) * rows.weight
    least = 0.01 if answers[0].shape[2] > 1 else 0  # 3% of a log loss near 0 is nothing.
    luck = 3 * lead.std() / math.sqrt(len(lead))
    return checkpoints[
        0 if lead.mean() > max(0.03 * np.mean(last * rows.weight), least) + luck else 1
    ]
