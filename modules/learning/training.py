"""Trains a model, watches it on `eval`, and calibrates the epoch that is kept."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from ..errors import InputError
from .calibration import Blend, decision_threshold
from .fitting import Epoch
from .job import Job
from .network import build_network
from .plan import planned
from .prediction import BlendedNetwork
from .rows import Block
from .weighting import class_weights
from .worker import fit_anywhere

__all__ = ["Job", "Trained", "train"]

EVAL_ROWS = 10_000
EVAL_CELLS = 100_000


@dataclass(frozen=True)
class Trained:
    model: keras.Model
    threshold: float | None
    class_weights: list[float] | None  # For more than two classes.
    history: list[dict[str, float]]
    best_epoch: int
    summary: dict[str, Any]


class _Checkpoint(NamedTuple):
    number: int
    epoch: Epoch
    logits: np.ndarray
    eval_loss: float


def train(job: Job, on_epoch: Callable[[int, int, float, float], None] | None = None) -> Trained:
    """`on_epoch` gets the epoch (from 1), the number of epochs, and the train and eval losses."""
    job = planned(job)
    rows, weights = job.eval.sample(EVAL_ROWS), class_weights(job)
    # A twin of the network in training: always float32, on TensorFlow and outside any strategy.
    network = build_network(job)
    forward = tf.function(network, input_signature=[tf.TensorSpec([None, job.train.width])])
    writer = (
        tf.summary.create_file_writer(job.log_dir)
        if job.log_dir
        else tf.summary.create_noop_writer()
    )
    history: list[dict[str, float]] = []
    checkpoints: list[_Checkpoint] = []  # The one with the lowest loss, and the latest.

    def score_epoch(epoch: Epoch) -> None:
        network.set_weights(epoch.weights)
        number, logits = len(history) + 1, _in_batches(forward, rows.x)
        if not (math.isfinite(epoch.loss) and np.isfinite(logits).all()):
            raise InputError(
                f"The loss became NaN or infinite in epoch {number}. Lower training.learning_rate, "
                "set training.gradient_clipping, or scale any number that is used as it is."
            )
        losses = Blend.even(logits.shape[1]).losses(logits, rows.y)
        latest = _Checkpoint(number, epoch, logits, float(np.average(losses, weights=rows.weight)))
        checkpoints[:] = min([latest, *checkpoints], key=lambda c: c.eval_loss), latest
        history.append({"epoch": number, "loss": epoch.loss, "eval_loss": latest.eval_loss})
        with writer.as_default(step=number):
            tf.summary.scalar("loss", epoch.loss)
            tf.summary.scalar("eval_loss", latest.eval_loss)
        if on_epoch:
            on_epoch(number, job.training.epochs or 0, epoch.loss, latest.eval_loss)

    try:
        fit_anywhere(job, score_epoch)
    finally:
        writer.close()
    kept, blend = _choose(checkpoints, rows)
    network.set_weights(kept.epoch.weights)
    model = BlendedNetwork(network, blend, job.task)
    threshold = None
    if job.task == "binary" and weights is not None:
        threshold, weights = float(weights[0] / weights.sum()), None
    elif job.task == "binary":
        threshold = decision_threshold(_in_batches(model, rows.x)[:, 1], rows.weight)
    summary = {
        **job.model.model_dump(include={"kind", "width", "depth", "members", "embedding"}),
        **job.training.model_dump(include={"epochs", "learning_rate"}),
        "batch_size": kept.epoch.batch_size,
        "parameters": network.count_params(),
        "device": kept.epoch.device,
        "member_shares": blend.shares.round(3).tolist(),
        "temperature": round(blend.temperature, 3),
        "eval_loss": float(np.average(blend.losses(kept.logits, rows.y), weights=rows.weight)),
    }
    return Trained(
        model,
        threshold,
        None if weights is None else weights.tolist(),
        history,
        kept.number,
        summary,
    )


def _choose(checkpoints: list[_Checkpoint], rows: Block) -> tuple[_Checkpoint, Blend]:
    """The last epoch, unless it is clearly overfitted.

    The epoch with the lowest loss often leads only by chance, or because it is briefly worse on
    damaged rows, which `eval` does not hold.
    """
    blends = [Blend.fit(checkpoint.logits, rows) for checkpoint in checkpoints]
    best, last = (b.losses(c.logits, rows.y) for b, c in zip(blends, checkpoints, strict=True))
    lead = (last - best) * rows.weight
    least = 0.01 if checkpoints[0].logits.shape[2] > 1 else 0  # 3% of a log loss near 0 is nothing.
    luck = 3 * lead.std() / math.sqrt(len(lead))
    chosen = 0 if lead.mean() > max(0.03 * np.mean(last * rows.weight), least) + luck else 1
    return checkpoints[chosen], blends[chosen]


def _in_batches(model: Callable[[np.ndarray], Any], x: np.ndarray) -> np.ndarray:
    return np.concatenate([model(part) for part in np.array_split(x, 1 + x.size // EVAL_CELLS)])
