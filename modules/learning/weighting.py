"""Class weights. They move the decision, and leave the probabilities true to the real rows."""

import numpy as np

from ..errors import InputError, normalise_name, suggest_name
from .job import Job


def resolve_class_weights(job: Job) -> np.ndarray | None:
    """One weight for each class, if the settings ask for any."""
    setting = job.training.class_weights
    if setting is None:
        return None
    if job.task == "regression":
        raise InputError("training.class_weights needs classes, but the task is regression.")
    if setting == "balanced":
        totals = np.zeros(job.outputs)
        for block in job.train.blocks(65_536):
            totals += np.bincount(block.y.astype(int), block.weight, job.outputs)
        return totals.mean() / np.where(totals > 0, totals, totals.mean())
    places = {normalise_name(name): place for place, name in enumerate(job.classes)}
    weights = np.ones(job.outputs)
    for name, weight in setting.items():
        if normalise_name(name) not in places:
            hint = suggest_name(name, job.classes)
            raise InputError(f'training.class_weights: there is no class "{name}".{hint}')
        weights[places[normalise_name(name)]] = weight
    return weights
