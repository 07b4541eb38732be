"""Trains a model, and keeps its best epoch."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from ..errors import InputError
from .fitting import Epoch
from .job import Job
from .network import build_network
from .plan import planned
from .prediction import Predictor, decision_threshold
from .weighting import class_weights, weighted
from .worker import fit_anywhere

__all__ = ["Job", "Trained", "train"]

EVAL_ROWS = 20_000


@dataclass(frozen=True)
class Trained:
    model: keras.Model
    threshold: float | None
    history: list[dict[str, float]]
    best_epoch: int
    summary: dict[str, Any]


def train(job: Job, on_epoch: Callable[[int, int, float, float], None] | None = None) -> Trained:
    """`on_epoch` gets the epoch (from 1), the number of epochs, and the train and eval losses."""
    job = planned(job)
    held_out = weighted(job.eval.sample(EVAL_ROWS), class_weights(job))
    model = Predictor(build_network(job), job.task)
    history: list[dict[str, float]] = []
    best: dict[str, Any] = {"eval_loss": math.inf}

    def judge(epoch: Epoch) -> None:
        model.network.set_weights(epoch.weights)
        number, eval_loss = len(history) + 1, model.loss_on(held_out)
        if not math.isfinite(epoch.loss + eval_loss):
            raise InputError(
                f"The loss became NaN or infinite in epoch {number}. Lower training.learning_rate, "
                "set training.gradient_clipping, or scale any number that is used as it is."
            )
        history.append({"epoch": number, "loss": epoch.loss, "eval_loss": eval_loss})
        if eval_loss < best["eval_loss"]:
            best.update(history[-1], weights=epoch.weights, device=epoch.device)
        if on_epoch:
            on_epoch(number, job.training.epochs or 0, epoch.loss, eval_loss)

    fit_anywhere(job, judge)
    model.network.set_weights(best["weights"])
    threshold = None
    if job.task == "binary":
        threshold = decision_threshold(np.asarray(model(held_out.x))[:, 1], held_out.weight)
    summary = {"epochs": len(history), "device": best["device"], "eval_loss": best["eval_loss"]}
    return Trained(model, threshold, history, best["epoch"], summary)
