"""Sizes and rates that adapt to the data."""

import math
from dataclasses import replace
from typing import TypeVar

import numpy as np

from ..settings.base import Settings
from .job import Job

S = TypeVar("S", bound=Settings)


def planned(job: Job) -> Job:
    """The job with a value for every setting that was left to adapt."""
    rows = job.train.count
    model = _fill(job.model, width=128, members=4 if job.model.kind == "default" else 1)
    training = _fill(
        job.training,
        batch_size=int(np.clip(2 ** round(math.log2(rows / 40)), 32, 256)),
        epochs=int(np.clip(round(3000 / rows**0.5), 1, 60)),
        learning_rate=6e-3,
        weight_decay=0.1 if job.training.optimizer == "adamw" else 0.0,
    )
    return replace(job, model=model, training=training)


def _fill(settings: S, **values: object) -> S:
    unset = {name: value for name, value in values.items() if getattr(settings, name) is None}
    return settings.model_copy(update=unset)
