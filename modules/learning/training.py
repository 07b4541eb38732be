"""Trains a model's members side by side, and fits their mixture on the rows that they held out."""

import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any

import numpy as np
import tensorflow as tf

from ..errors import InputError
from ..loss import Loss
from ..support.cpus import count_cpus
from ..support.cuda import has_gpu
from . import recipe
from .boosting import TreeLearner
from .calibration import Blend, choose_decision_threshold, compute_mean_loss
from .damage import find_worst_condition
from .id_trees import IdTreeLearner
from .intervals import Spread
from .job import CLEAN, CONDITIONS, Job
from .levels import LevelLearner
from .member import Learner, Member, train_member
from .mixture import Mixture
from .network_member import OnEpoch, Progress, train_network
from .reach import Reach
from .rows import Block, join_blocks
from .sizing import encodes_ids, follows_levels, is_blended, list_tree_kinds, plan_networks
from .tree_data import TreeData
from .twins import Twins
from .weighting import resolve_class_weights
from .words import WordLearner

__all__ = ["Job", "Trained", "train"]


@dataclass(frozen=True)
class Trained:
    model: Mixture
    threshold: float | None
    class_weights: list[float] | None  # For more than two classes.
    history: list[dict[str, float]]  # Of the first network.
    best_epoch: int
    summary: dict[str, Any]
    members: list[dict[str, Any]]
    rows: Block  # The sample for which the model has `held_out` answers.
    spread: Spread | None
    judged: "Trained | None" = None  # The same model before it learned the job's `test`.


def train(job: Job, on_epoch: OnEpoch | None = None, *, intervals: bool = True) -> Trained:
    """Trains the job's members, and fits their mixture.

    `on_epoch` gets the epoch (from 1), the number of epochs, and the train and eval losses.
    """
    job = replace(job, worst=find_worst_condition(job))
    weights, data, reaches = resolve_class_weights(job), TreeData(job), Reach.after_each_part(job)
    samples = [rows.sample(recipe.BLEND_ROWS) for rows in job.held_out]
    samples = [s._replace(x=np.asarray(r(s.x))) for s, r in zip(samples, reaches, strict=False)]
    stages, progress = _train_members(job, samples, data, on_epoch)
    _write_tensorboard_log(progress.history, job.log_dir)
    trained = None
    for count, members in enumerate(stages, 1):
        rows = join_blocks(samples[:count])
        model = _mix_members(members, job, rows, reaches[count])
        trained = Trained(
            model,
            _choose_threshold(model, rows, weights) if job.task == "binary" else None,
            weights.tolist() if weights is not None and job.task != "binary" else None,
            progress.history,
            progress.best_epoch,
            {
                "kind": job.model.kind,
                **progress.summary,
                "eval_loss": compute_mean_loss(model.held_out, rows, job.loss),
            },
            [_describe_member(member, model, rows, job.loss) for member in members],
            rows,
            Spread.fit(model, rows, data) if intervals and job.task == "regression" else None,
            judged=trained,
        )
    assert trained
    # Twins come last, so that the intervals and the threshold hold without them too.
    if is_blended(job) and not job.is_monotone:
        trained.model.twins = Twins.fit(job, trained.rows, trained.model.held_out)
        trained.summary["twins"] = bool(trained.model.twins)
    return trained


def _train_members(
    job: Job, samples: Sequence[Block], data: TreeData, on_epoch: OnEpoch | None
) -> tuple[list[Sequence[Member]], Progress]:
    """Returns the members after each held-out part, and the first network's progress."""
    effort = job.effort
    jobs = [
        (name, replace(own, seed=job.seed + 1000 * copy))
        for name, own in plan_networks(job).items()
        for copy in range(effort.networks if name == "network" else 1)
    ]
    learners = _list_learners(data, samples[0])
    for copy in range(1, effort.forests):
        again = _list_learners(TreeData(replace(job, seed=job.seed + 1000 * copy)), samples[0])
        learners += [learner for learner in again if learner.name in recipe.BAGGED_TREES]
    if not (jobs or learners):
        raise InputError("model.kind: trees cannot read prose, and there is no other column.")
    settings = job.training
    # An accelerator trains one network at a time, while the trees have the processor.
    on_cpu = settings.accelerator == "cpu" or (settings.accelerator == "auto" and not has_gpu())
    here, ended = jobs[:1] if on_cpu else jobs, threading.Event()

    def unless_ended(*_: float) -> None:
        if ended.is_set():
            raise CancelledError

    with ThreadPoolExecutor(count_cpus()) as pool:
        beside = [
            pool.submit(train_network, *pair, samples, unless_ended) for pair in jobs[len(here) :]
        ]
        forests = [pool.submit(train_member, learner, samples) for learner in learners]
        try:
            callbacks = zip(here, chain([on_epoch], repeat(None)), strict=False)
            trained = [train_network(*pair, samples, callback) for pair, callback in callbacks]
            trained += [future.result() for future in beside]
            grown = [future.result() for future in forests]
        finally:  # An error or Ctrl-C does not wait for the other members.
            ended.set()
            pool.shutdown(cancel_futures=True)
    progress = trained[0][1] if trained else Progress([], 0, {})
    return list(zip(*(stages for stages, _ in trained), *grown, strict=True)), progress


def _list_learners(data: TreeData, eval_sample: Block) -> list[Learner]:
    """Lists all members but the networks, from the slowest."""
    job = data.job
    learners: list[Learner] = [IdTreeLearner(data, eval_sample)] if encodes_ids(job) else []
    learners += [TreeLearner(name, data, eval_sample) for name in list_tree_kinds(job)]
    if follows_levels(job):
        learners.append(LevelLearner(data))
    if is_blended(job) and job.loss.name == "squared":
        # Under another loss, a word model's means are only a feature of the others.
        learners += [WordLearner(job, n) for n, item in enumerate(job.features) if item.answers]
    return learners


def _mix_members(members: Sequence[Member], job: Job, rows: Block, reach: Reach) -> Mixture:
    """Fits the mixture, less plain trees whose share is not worth their time."""
    model = Mixture(members, job, rows, reach)
    kept = [
        member
        for member, share in zip(members, model.shares(CLEAN), strict=True)
        if share * job.effort.forests >= recipe.LEAST_SHARE
        or member.worst > CLEAN
        or not member.name.endswith("trees")
    ]
    return model if len(kept) == len(members) else Mixture(kept, job, rows, reach)


def _choose_threshold(model: Mixture, rows: Block, class_weights: np.ndarray | None) -> float:
    if class_weights is not None:
        return float(class_weights[0] / class_weights.sum())
    return choose_decision_threshold(model.held_out[:, 1], rows.weight)


def _describe_member(member: Member, model: Mixture, rows: Block, loss: Loss) -> dict[str, Any]:
    """Returns a member's held-out loss, and its share of the answer in each condition."""
    answers, own = member.held_out.answers, np.array([other is member for other in model.members])
    return {
        "name": member.name,
        "size": member.size,
        "eval_loss": compute_mean_loss(Blend.fit(answers, rows, loss=loss)(answers), rows, loss),
        "shares": [float(model.shares(condition) @ own) for condition in range(CONDITIONS)],
    }


def _write_tensorboard_log(history: list[dict[str, float]], log_dir: str | None) -> None:
    """Writes the losses of each epoch for TensorBoard."""
    if log_dir:
        writer = tf.summary.create_file_writer(log_dir)
        for row in history:
            with writer.as_default(step=int(row["epoch"])):
                tf.summary.scalar("loss", row["loss"])
                tf.summary.scalar("eval_loss", row["eval_loss"])
        writer.close()
