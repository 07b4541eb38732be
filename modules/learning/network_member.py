"""Trains one network, watches it on `eval`, and keeps an epoch."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from ..errors import InputError
from .calibration import Blend, losses, mean_loss
from .embedding import FeatureEmbedding
from .fitting import BUILDING, Epoch
from .job import Job
from .member import Member, Outputs, in_batches
from .network import Network, build_network
from .plan import more_epochs
from .rows import Block
from .worker import fit_anywhere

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
    name: str, job: Job, rows: Block, on_epoch: OnEpoch | None
) -> tuple[Member, Progress]:
    """`job` is planned, and `rows` is the `eval` sample."""
    with BUILDING:  # A twin of the one in training: float32, on TensorFlow, in no strategy.
        network = build_network(job)
    forward = tf.function(
        lambda x: _outputs(*network.outputs_and_suspicion(x, False)),
        input_signature=[tf.TensorSpec([None, job.train.width])],
        autograph=False,
    )
    history: list[dict[str, float]] = []
    checkpoints: list[_Checkpoint] = []  # The one with the lowest loss, and the latest.
    epochs, further = job.training.epochs or 0, 0

    def score_epoch(epoch: Epoch) -> int:
        nonlocal further
        network.set_weights(epoch.weights)
        number, outputs = len(history) + 1, in_batches(forward, rows.x)
        if not (math.isfinite(epoch.loss) and np.isfinite(outputs.answers).all()):
            raise InputError(
                f"The loss became NaN or infinite in epoch {number}. Lower training.learning_rate, "
                "set training.gradient_clipping, or scale any number that is used as it is."
            )
        if number > epochs:  # It has now been trained on `eval` too.
            checkpoints[0] = checkpoints[0]._replace(epoch=epoch)
            return 0
        eval_loss = mean_loss(outputs.answers.mean(axis=1), rows)
        latest = _Checkpoint(number, epoch, outputs, eval_loss)
        checkpoints[:] = min([latest, *checkpoints], key=lambda c: c.eval_loss), latest
        history.append({"epoch": number, "loss": epoch.loss, "eval_loss": eval_loss})
        if on_epoch:
            on_epoch(number, epochs, epoch.loss, eval_loss)
        if number == epochs:
            checkpoints[:] = [_choose(checkpoints, rows)]
            if checkpoints[0].number == epochs:
                further = more_epochs(job, [row["eval_loss"] for row in history])
        return further

    fit_anywhere(job, score_epoch)
    (kept,) = checkpoints
    network.set_weights(kept.epoch.weights)
    size = network.count_params()
    member = Member(
        name, job.worst, _frozen(network), kept.epoch.weights, kept.outputs, f"{size:,} weights"
    )
    summary = {
        **job.model.model_dump(include={"width", "depth", "members", "embedding"}),
        **job.training.model_dump(include={"epochs", "learning_rate"}),
        "epochs_with_eval": further,
        "batch_size": kept.epoch.batch_size,
        "parameters": size,
        "device": kept.epoch.device,
    }
    return member, Progress(history, kept.number, summary)


def _outputs(logits: tf.Tensor, suspicion: tf.Tensor | None) -> Outputs:
    answers = logits if logits.shape[2] == 1 else tf.nn.softmax(logits)
    return Outputs(answers, logits[:, 0, :0] if suspicion is None else suspicion[:, :1])


def _frozen(network: Network) -> Callable[[tf.Tensor], Outputs]:
    """As constants, the weights let TensorFlow fold all that does not depend on the rows."""
    embeddings = [layer for layer in network.layers if isinstance(layer, FeatureEmbedding)]
    unused = {id(variable) for layer in embeddings for variable in layer.freeze()}
    state = [(v, v.numpy()) for v in network.variables if id(v) not in unused]

    def function(x: tf.Tensor) -> Outputs:
        with keras.StatelessScope([(variable, tf.constant(value)) for variable, value in state]):
            return _outputs(*network.outputs_and_suspicion(x, False))

    return function


def _choose(checkpoints: list[_Checkpoint], rows: Block) -> _Checkpoint:
    """The last epoch, unless it is clearly overfitted.

    The epoch with the lowest loss often leads only by chance, or because it is briefly worse on
    damaged rows, which `eval` does not hold.
    """
    answers = [checkpoint.outputs.answers for checkpoint in checkpoints]
    best, last = (losses(Blend.fit(own, rows)(own), rows.y) for own in answers)
    lead = (last - best) * rows.weight
    least = 0.01 if answers[0].shape[2] > 1 else 0  # 3% of a log loss near 0 is nothing.
    luck = 3 * lead.std() / math.sqrt(len(lead))
    return checkpoints[
        0 if lead.mean() > max(0.03 * np.mean(last * rows.weight), least) + luck else 1
    ]
