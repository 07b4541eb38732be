"""Sizes and rates that adapt to the data."""

import math
from dataclasses import replace
from typing import TypeVar

import numpy as np

from ..settings.base import Settings
from .detector import WIDTH, watched
from .job import Job

S = TypeVar("S", bound=Settings)

# Rows seen times multiply-adds for each row. Only a single pass over the rows may exceed it.
BUDGET = 240e9
MOST_ROWS_SEEN = 2_400_000
# A number says more about its row than a class does, so a small table has more detail to learn.
REGRESSION_ROWS_SEEN = 1_000_000


def planned(job: Job) -> Job:
    """The job with a value for every setting that was left to adapt, but the batch size."""
    rows = job.train.count
    # Each class needs units of its own.
    width = 32 * int(np.clip(round(2.4 * job.outputs ** (1 / 3)), 3, 8))
    job = replace(
        job, model=_fill(job.model, width=width, members=4 if job.model.kind == "default" else 1)
    )
    wanted = max(4500 / math.sqrt(rows), REGRESSION_ROWS_SEEN / rows * (job.task == "regression"))
    epochs = min(wanted, 90, MOST_ROWS_SEEN / rows, BUDGET / (rows * multiply_adds(job)))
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
    """Over all devices. More of them take larger batches, while an epoch keeps twenty steps."""
    rows = job.train.count
    most = (512 if rows < 2e5 else 1024) * devices
    size = job.training.batch_size or int(np.clip(2 ** round(math.log2(rows / 20)), 32, most))
    return math.ceil(size / devices) * devices


def multiply_adds(job: Job) -> int:
    """About what the ensemble spends on one row."""
    model = job.model
    assert model.members and model.width
    inputs = model.embedding * sum(feature.vectors for feature in job.features)
    member = model.width * (inputs + model.width * (model.depth - 1) + job.outputs)
    return model.members * member + bool(watched(job)) * inputs * WIDTH


def _fill(settings: S, **values: object) -> S:
    unset = {name: value for name, value in values.items() if getattr(settings, name) is None}
    return settings.model_copy(update=unset)
