"""Sizes and rates that adapt to the data."""

import math
from dataclasses import replace

import numpy as np

from ..settings.base import Settings
from . import recipe
from .detector import list_watched_features
from .job import CLEAN, EMPTIED, SWAPPED, Job


def plan_networks(job: Job) -> dict[str, Job]:
    """The planned job of each network, by name."""
    model, large = job.model, is_large(job) or _is_wide(job)
    if model.builder or model.kind in ("linear", "wide_and_deep"):
        return {"network": plan_job(job)}
    if _has_only_trees(job):
        return {}
    # Swapped cells teach a network to doubt every cell, which costs much on clean rows.
    first = _fill(model, depth=2 if _is_wide(job) else 3, heads=2 if large else job.effort.heads)
    jobs = {"network": replace(job, model=first, worst=min(job.worst, EMPTIED))}
    if job.worst == SWAPPED and not (job.train.count <= recipe.TINY_ROWS and list_tree_kinds(job)):
        halved = {
            "heads": max((first.heads or 0) // 2, 1),
            "depth": max((first.depth or 0) - 1, 1),
        }
        second = first.model_copy(update=halved)
        jobs["robust network"] = replace(job, model=second, refit=job.refit and bool(job.timeline))
    return {name: plan_job(own) for name, own in jobs.items() if name not in job.effort.left_out}


def _has_only_trees(job: Job) -> bool:
    """Whether there are no networks, as when one would have to be monotone."""
    return job.model.kind == "trees" or job.is_monotone


def list_tree_kinds(job: Job) -> list[str]:
    if all(feature.kind == "bag" for feature in job.features):
        return []
    every = ["trees", "shallow trees", "random trees"]
    if job.worst > CLEAN:
        every.insert(0, "robust trees")
    every = [name for name in every if name not in job.effort.left_out]
    if _has_only_trees(job):
        return every
    if job.model.kind != "default" or job.model.builder:
        return []
    if (
        not job.model.trees
        and count_boosting_rounds(job) * job.effort.tree_rate < recipe.LEAST_ROUNDS
    ):
        return []
    rows = job.train.count
    if encodes_ids(job):  # The id trees see the other columns too.
        every.remove("trees")
    if job.timeline or is_large(job):  # In time, the recent levels are the second set of trees.
        every = [name for name in every if name != "shallow trees"]
    return [name for name in every if name != "robust trees" or rows <= recipe.SMALL_ROWS]


def is_large(job: Job) -> bool:
    return job.train.count > recipe.LARGE_ROWS


def is_blended(job: Job) -> bool:
    """Whether the model may have other members than networks."""
    return job.model.kind in ("default", "trees") and not job.model.builder


def follows_levels(job: Job) -> bool:
    """Whether the model gets the member that follows recent levels of the label."""
    has_trees = bool(list_tree_kinds(job)) or encodes_ids(job)
    return bool(job.timeline and is_blended(job) and job.task != "multiclass" and has_trees)


def encodes_ids(job: Job) -> bool:
    """Whether the model gets the member that splits on target encodings."""
    many = any(feature.kind == "key" for feature in job.features)
    return many and is_blended(job) and job.task != "multiclass"


def count_boosting_rounds(job: Job) -> int:
    """Returns the most rounds. A round grows one tree, or one for each of 3+ classes."""
    usual = (
        recipe.ROUNDS_ALONE
        if _has_only_trees(job)
        else recipe.LARGE_ROUNDS
        if is_large(job)
        else recipe.USUAL_ROUNDS
    )
    usual = round(usual / job.effort.tree_rate)
    return max((job.model.trees or usual) // (job.outputs if job.task == "multiclass" else 1), 1)


def scale_tree_rate(job: Job, rate: float, rounds: int) -> float:
    """Returns the trees' learning rate for the job's effort. Fewer rounds take larger steps."""
    pace = job.effort.tree_rate
    return pace * min(rate * max(recipe.USUAL_ROUNDS / (rounds * pace), 1), recipe.MOST_TREE_RATE)


def refits(job: Job) -> bool:
    """Whether a member goes on to learn the held-out rows, once it has answered them."""
    return job.refit and bool(job.timeline or job.test or not is_large(job))


def choose_refit_length(job: Job, eval_losses: list[float]) -> float:
    """A refit's length as a share of the fit's: short, or long if the loss was falling fast."""
    epochs = len(eval_losses)
    falling = (
        np.mean(eval_losses[epochs * 5 // 8 : epochs * 3 // 4 + 1])
        > recipe.FALLING_LOSS * eval_losses[-1]
    )
    return recipe.LONG_REFIT if falling and not job.timeline else recipe.SHORT_REFIT


def plan_job(job: Job) -> Job:
    """The job with a value for every setting that was left to adapt, but the batch size."""
    rows = job.train.count
    # Each class needs units of its own.
    width = 32 * int(np.clip(round(2.4 * job.outputs ** (1 / 3)), 3, 8))
    job = replace(job, model=_fill(job.model, width=width, depth=2, heads=1))
    wanted = recipe.EPOCH_SCALE / math.sqrt(rows)
    if job.task == "regression":
        wanted = max(wanted, recipe.REGRESSION_ROWS_SEEN / rows)
    epochs = min(
        wanted,
        recipe.MOST_EPOCHS,
        recipe.MOST_ROWS_SEEN / rows,
        recipe.BUDGET / (rows * count_multiply_adds(job)),
    )
    epochs *= job.effort.epochs
    if job.timeline:  # Two refits follow.
        epochs *= recipe.EPOCHS_IN_TIME
    optimizer = job.training.optimizer or ("adamw" if job.model.builder else "muon")
    decay = float(np.clip(recipe.WEIGHT_DECAY_ROWS / rows, *recipe.WEIGHT_DECAY_RANGE))
    rate = recipe.LEARNING_RATES[
        "builder" if job.model.builder else "muon" if optimizer == "muon" else "other"
    ]
    training = _fill(
        job.training,
        optimizer=optimizer,
        epochs=max(round(epochs), 1),
        learning_rate=rate,
        weight_decay=decay if optimizer in ("muon", "adamw") else 0.0,
    )
    return replace(job, training=training)


def choose_batch_size(job: Job, devices: int) -> int:
    """Returns the rows in a step over all devices. An epoch keeps at least twenty steps."""
    rows = job.train.count
    most = (512 if rows < 2e5 else 1024) * devices
    size = job.training.batch_size or int(np.clip(2 ** round(math.log2(rows / 20)), 32, most))
    return math.ceil(size / devices) * devices


def count_multiply_adds(job: Job) -> int:
    """Estimates the network's work for one row. In a wide table, it takes twice as long."""
    model = job.model
    assert model.heads and model.width and model.depth
    inputs = model.embedding * sum(feature.vectors for feature in job.features)
    head = model.width * (inputs + model.width * (model.depth - 1) + job.outputs)
    detector = inputs * recipe.DETECTOR_WIDTH if list_watched_features(job) else 0
    return (model.heads * head + detector) * (2 if _is_wide(job) else 1)


def _is_wide(job: Job) -> bool:
    return sum(feature.vectors for feature in job.features) > recipe.WIDE_FEATURES


def _fill[S: Settings](settings: S, **values: object) -> S:
    unset = {name: value for name, value in values.items() if getattr(settings, name) is None}
    return settings.model_copy(update=unset)
