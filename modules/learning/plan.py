"""Sizes and rates that adapt to the data."""

import math
from dataclasses import replace

import numpy as np

from ..settings.base import Settings
from .detector import WIDTH, watched
from .effort import effort_of
from .job import CLEAN, EMPTIED, SWAPPED, Job

# Rows seen times multiply-adds for each row. Only a single pass over the rows may exceed it.
BUDGET = 240e9
MOST_ROWS_SEEN = 2_400_000
# A number says more about its row than a class does, so a small table has more detail to learn.
REGRESSION_ROWS_SEEN = 1_000_000
# With more rows, a penalty matters little, `eval` adds little, and predictions must be quick.
LARGE = 200_000
WIDE = 100  # With more features, a batch's embeddings fall out of the processor's cache.
SMALL = 10_000  # With more rows, the robust network needs no help from robust trees.
TINY = 5000  # With fewer, robust trees do nearly as well without it, in half the time.
USUAL_ROUNDS = 800
LEAST_ROUNDS = 100  # With fewer, trees add nothing to the networks.
EPOCHS_IN_TIME = 0.7
SHORTER, LONGER = 0.25, 1.5  # The epochs of a refit, for each epoch of the fit.


def networks(job: Job) -> dict[str, Job]:
    """The planned job of each network, by name."""
    model, large = job.model, is_large(job) or _is_wide(job)
    if model.builder or model.kind in ("linear", "wide_and_deep"):
        return {"network": planned(job)}
    if _has_only_trees(job):
        return {}
    # Swapped cells teach a network to doubt every cell, which costs much on clean rows.
    first = _fill(
        model, depth=2 if _is_wide(job) else 3, members=2 if large else effort_of(job).heads
    )
    jobs = {"network": replace(job, model=first, worst=min(job.worst, EMPTIED))}
    if job.worst == SWAPPED and not (job.train.count <= TINY and tree_recipes(job)):
        halved = {
            "members": max((first.members or 0) // 2, 1),
            "depth": max((first.depth or 0) - 1, 1),
        }
        second = first.model_copy(update=halved)
        jobs["robust network"] = replace(job, model=second, refit=job.refit and bool(job.timeline))
    return {name: planned(own) for name, own in jobs.items() if name not in effort_of(job).left_out}


def _has_only_trees(job: Job) -> bool:
    """Whether there are no networks, as when one would have to be monotone."""
    return job.model.kind == "trees" or job.is_monotone


def tree_recipes(job: Job) -> list[str]:
    if all(feature.kind == "bag" for feature in job.features):
        return []
    every = ["trees", "shallow trees", "random trees"]
    if job.worst > CLEAN:
        every.insert(0, "robust trees")
    every = [name for name in every if name not in effort_of(job).left_out]
    if _has_only_trees(job):
        return every
    if job.model.kind != "default" or job.model.builder:
        return []
    if not job.model.trees and boosting_rounds(job) * effort_of(job).tree_rate < LEAST_ROUNDS:
        return []
    rows = job.train.count
    if encodes_ids(job):  # The id trees see the other columns too.
        every.remove("trees")
    if job.timeline or is_large(job):  # In time, the recent levels are the second set of trees.
        every = [name for name in every if name != "shallow trees"]
    return [name for name in every if name != "robust trees" or rows <= SMALL]


def is_large(job: Job) -> bool:
    return job.train.count > LARGE


def is_blended(job: Job) -> bool:
    """Whether the model may have other members than networks."""
    return job.model.kind in ("default", "trees") and not job.model.builder


def follows_levels(job: Job) -> bool:
    """Whether the model gets the member that follows recent levels of the label."""
    has_trees = bool(tree_recipes(job)) or encodes_ids(job)
    return bool(job.timeline and is_blended(job) and job.task != "multiclass" and has_trees)


def encodes_ids(job: Job) -> bool:
    """Whether the model gets the member that splits on target encodings."""
    many = any(feature.kind == "key" for feature in job.features)
    return many and is_blended(job) and job.task != "multiclass"


def boosting_rounds(job: Job) -> int:
    """Returns the most rounds. A round grows one tree, or one for each of 3+ classes."""
    usual = 3000 if _has_only_trees(job) else 1500 if is_large(job) else USUAL_ROUNDS
    usual = round(usual / effort_of(job).tree_rate)
    return max((job.model.trees or usual) // (job.outputs if job.task == "multiclass" else 1), 1)


def scale_tree_rate(job: Job, rate: float, rounds: int) -> float:
    """Returns the trees' learning rate for the job's effort. Fewer rounds take larger steps."""
    pace = effort_of(job).tree_rate
    return pace * min(rate * max(USUAL_ROUNDS / (rounds * pace), 1), 0.25)


def refits(job: Job) -> bool:
    """Whether a member goes on to learn the held-out rows, once it has answered them."""
    return job.refit and bool(job.timeline or job.test or not is_large(job))


def refit_length(job: Job, eval_losses: list[float]) -> float:
    """A refit's length as a share of the fit's: short, or long if the loss was falling fast."""
    epochs = len(eval_losses)
    falling = np.mean(eval_losses[epochs * 5 // 8 : epochs * 3 // 4 + 1]) > 1.12 * eval_losses[-1]
    return LONGER if falling and not job.timeline else SHORTER


def planned(job: Job) -> Job:
    """The job with a value for every setting that was left to adapt, but the batch size."""
    rows = job.train.count
    # Each class needs units of its own.
    width = 32 * int(np.clip(round(2.4 * job.outputs ** (1 / 3)), 3, 8))
    job = replace(job, model=_fill(job.model, width=width, depth=2, members=1))
    wanted = max(4500 / math.sqrt(rows), REGRESSION_ROWS_SEEN / rows * (job.task == "regression"))
    epochs = min(wanted, 90, MOST_ROWS_SEEN / rows, BUDGET / (rows * multiply_adds(job)))
    epochs *= effort_of(job).epochs
    if job.timeline:  # Two refits follow.
        epochs *= EPOCHS_IN_TIME
    optimizer = job.training.optimizer or ("adamw" if job.model.builder else "muon")
    decay = min(max(300 / rows, 0.02), 0.3)
    training = _fill(
        job.training,
        optimizer=optimizer,
        epochs=max(round(epochs), 1),
        # The built-in networks' penalty keeps a high rate steady. The user's have none.
        learning_rate=0.003 if job.model.builder else 0.03 if optimizer == "muon" else 0.025,
        weight_decay=decay if optimizer in ("muon", "adamw") else 0.0,
    )
    return replace(job, training=training)


def batch_size(job: Job, devices: int) -> int:
    """Returns the rows in a step over all devices. An epoch keeps at least twenty steps."""
    rows = job.train.count
    most = (512 if rows < 2e5 else 1024) * devices
    size = job.training.batch_size or int(np.clip(2 ** round(math.log2(rows / 20)), 32, most))
    return math.ceil(size / devices) * devices


def multiply_adds(job: Job) -> int:
    """Estimates the network's work for one row. In a wide table, it takes twice as long."""
    model = job.model
    assert model.members and model.width and model.depth
    inputs = model.embedding * sum(feature.vectors for feature in job.features)
    member = model.width * (inputs + model.width * (model.depth - 1) + job.outputs)
    return (model.members * member + bool(watched(job)) * inputs * WIDTH) * (1 + _is_wide(job))


def _is_wide(job: Job) -> bool:
    return sum(feature.vectors for feature in job.features) > WIDE


def _fill[S: Settings](settings: S, **values: object) -> S:
    unset = {name: value for name, value in values.items() if getattr(settings, name) is None}
    return settings.model_copy(update=unset)
