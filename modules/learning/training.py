"""Trains a model's members side by side, and fits their mixture on `eval`."""

import os
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from ..errors import InputError
from ..support.cuda import has_gpu
from .boosting import Trees
from .calibration import Blend, decision_threshold, mean_loss
from .damage import worst_condition
from .intervals import Spread
from .job import CLEAN, CONDITIONS, Job
from .member import Member
from .mixture import Mixture
from .network_member import OnEpoch, Progress, train_network
from .plan import networks, tree_recipes
from .rows import Block
from .weighting import class_weights

__all__ = ["Job", "Trained", "train"]

EVAL_ROWS = 10_000
LEAST_SHARE = 0.04  # Trees with less are not worth their time in every prediction.


@dataclass(frozen=True)
class Trained:
    model: Mixture
    threshold: float | None
    class_weights: list[float] | None  # For more than two classes.
    history: list[dict[str, float]]  # Of the first network.
    best_epoch: int
    summary: dict[str, Any]
    members: list[dict[str, Any]]
    rows: Block  # The `eval` sample, for which the model has `held_out` answers.
    spread: Spread | None


def train(job: Job, on_epoch: OnEpoch | None = None, *, intervals: bool = True) -> Trained:
    """`on_epoch` gets the epoch (from 1), the number of epochs, and the train and eval losses."""
    job = replace(job, worst=worst_condition(job))
    rows, weights = job.eval.sample(EVAL_ROWS), class_weights(job)
    trees = Trees(job, rows)
    members, forests, progress = _members(job, rows, trees, on_epoch)
    model = Mixture([*members, *forests], job, rows)
    shares = model.shares(CLEAN)[len(members) :]
    idle = [
        m for m, share in zip(forests, shares, strict=True) if share < LEAST_SHARE and not m.worst
    ]
    if idle:
        model = Mixture([member for member in model.members if member not in idle], job, rows)
    threshold = None
    if job.task == "binary" and weights is not None:
        threshold, weights = float(weights[0] / weights.sum()), None
    elif job.task == "binary":
        threshold = decision_threshold(model.held_out[:, 1], rows.weight)
    _log(progress.history, job.log_dir)
    return Trained(
        model,
        threshold,
        None if weights is None else weights.tolist(),
        progress.history,
        progress.best_epoch,
        {"kind": job.model.kind, **progress.summary, "eval_loss": mean_loss(model.held_out, rows)},
        [_described(member, model, rows) for member in [*members, *forests]],
        rows,
        Spread.fit(model, trees) if intervals and job.task == "regression" else None,
    )


def _members(
    job: Job, rows: Block, trees: Trees, on_epoch: OnEpoch | None
) -> tuple[list[Member], list[Member], Progress]:
    """The networks, the trees, and the first network's progress."""
    jobs, recipes = list(networks(job).items()), tree_recipes(job)
    if not (jobs or recipes):
        raise InputError("model.kind: trees cannot read prose, and there is no other column.")
    settings = job.training
    # An accelerator trains one network at a time, while the trees have the processor.
    on_cpu = settings.accelerator == "cpu" or (settings.accelerator == "auto" and not has_gpu())
    here, ended = jobs[:1] if on_cpu else jobs, threading.Event()

    def unless_ended(*_: float) -> None:
        if ended.is_set():
            raise CancelledError

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        beside = [
            pool.submit(train_network, *pair, rows, unless_ended) for pair in jobs[len(here) :]
        ]
        forests = [pool.submit(trees.member, name) for name in recipes]
        try:
            callbacks = zip(here, [on_epoch, None], strict=False)
            trained = [train_network(*pair, rows, callback) for pair, callback in callbacks]
            trained += [future.result() for future in beside]
            grown = [future.result() for future in forests]
        finally:  # An error or Ctrl-C does not wait for the other members.
            ended.set()
            pool.shutdown(cancel_futures=True)
    progress = trained[0][1] if trained else Progress([], 0, {})
    return [member for member, _ in trained], grown, progress


def _described(member: Member, model: Mixture, rows: Block) -> dict[str, Any]:
    """Its own loss on `eval`, and its share of the answer for a row in each condition."""
    answers, own = member.held_out.answers, np.array([other is member for other in model.members])
    return {
        "name": member.name,
        "size": member.size,
        "eval_loss": mean_loss(Blend.fit(answers, rows)(answers), rows),
        "shares": [float(model.shares(condition) @ own) for condition in range(CONDITIONS)],
    }


def _log(history: list[dict[str, float]], log_dir: str | None) -> None:
    """For TensorBoard."""
    if log_dir:
        writer = tf.summary.create_file_writer(log_dir)
        for row in history:
            with writer.as_default(step=int(row["epoch"])):
                tf.summary.scalar("loss", row["loss"])
                tf.summary.scalar("eval_loss", row["eval_loss"])
        writer.close()
