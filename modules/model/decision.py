"""Fits a binary model's threshold to the `decision` settings."""

import numpy as np

from ..settings.gates import DecisionSettings
from ..support import files
from .card import Card, Decision

LEAST_ROWS = 10  # A precision on fewer rows means nothing.


def decided(card: Card, settings: DecisionSettings, chances: np.ndarray, truth: np.ndarray) -> Card:
    """`chances` are for the positive class on held-out `eval` rows, and `truth` is 0 or 1."""
    order = np.argsort(-chances, kind="stable")
    chances, hits = chances[order].astype(float), np.cumsum(truth[order])
    ends = np.flatnonzero(np.diff(chances, append=-1))  # A cut takes all rows of one probability.
    cuts = (chances[ends] + np.r_[chances[ends[1:]], 0]) / 2
    precision, recall = hits[ends] / (ends + 1), hits[ends] / max(hits[-1], 1)
    met = True
    if (least := settings.min_precision) is not None:
        precision[ends + 1 < LEAST_ROWS] = 0
        met, goal = bool((precision >= least).any()), f"a precision of at least {least:g}"
        threshold = cuts[np.argmax(np.where(precision >= least, 1 + recall, precision))]
    elif (least := settings.min_recall) is not None:
        met, goal = bool(recall[-1] >= least), f"a recall of at least {least:g}"
        threshold = cuts[np.argmax(np.where(recall >= least, 1 + precision, recall))]
    elif costs := settings.costs:  # The probabilities are calibrated on `eval`.
        goal = "the lowest cost"
        threshold = costs.false_positive / (costs.false_positive + costs.false_negative)
    else:
        goal, threshold = "a fixed threshold", settings.threshold
    changes = {"threshold": float(threshold), "decision": Decision(goal=goal, met=met)}
    return card.model_copy(update=changes | {"digest": files.digest(card.digest, str(changes))})
