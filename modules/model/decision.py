"""Fits a binary model's threshold to the `decision` settings."""

import numpy as np

from ..settings.gates import DecisionSettings
from ..support import files
from .card import Card, Decision

Z = 1.65  # A one-sided bound of 95%, so that new rows with noise of their own meet the goal too.


def choose_threshold(
    card: Card,
    settings: DecisionSettings,
    chances: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
) -> Card:
    """Returns the card with the threshold that meets the goal.

    `chances` are for the positive class on held-out rows, and `truth` is 0 or 1.
    """
    order = np.argsort(-chances, kind="stable")
    chances, truth, weights = (part[order].astype(float) for part in (chances, truth, weights))
    ends = np.flatnonzero(np.diff(chances, append=-1))  # A cut takes all rows of one probability.
    cuts = (chances[ends] + np.r_[chances[ends[1:]], 0]) / 2
    # Up to each cut: the weights of the positive and of the negative rows, and their squares.
    hits, misses = (
        np.cumsum([weights * own, weights**2 * own], axis=1)[:, ends] for own in (truth, 1 - truth)
    )
    met = True
    if (least := settings.min_precision) is not None:
        precision, goal = _compute_lower_bound(hits, misses), f"a precision of at least {least:g}"
        met = bool((precision >= least).any())
        threshold = cuts[np.argmax(np.where(precision >= least, 1 + hits[0], precision))]
    elif (least := settings.min_recall) is not None:
        recall, goal = (
            _compute_lower_bound(hits, hits[:, -1:] - hits),
            f"a recall of at least {least:g}",
        )
        met = bool((recall >= least).any())
        threshold = cuts[np.argmax(recall >= least if met else recall)]
    elif costs := settings.costs:  # The probabilities are calibrated on the held-out rows.
        goal = "the lowest cost"
        threshold = costs.false_positive / (costs.false_positive + costs.false_negative)
    else:
        goal, threshold = "a fixed threshold", settings.threshold
    asked = {"precision": settings.min_precision, "recall": settings.min_recall}
    floors = {name: floor for name, floor in asked.items() if floor is not None}
    changes = {
        "threshold": float(threshold),
        "decision": Decision(goal=goal, met=met, least=floors),
    }
    return card.model_copy(update=changes | {"digest": files.digest(card.digest, str(changes))})


def _compute_lower_bound(right: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """Returns Wilson's bound on the share that is right, from sums of weights and of squares."""
    total = np.maximum(right[0] + wrong[0], 1e-12)
    share = right[0] / total
    # The share's variance is that of fewer rows, the heavier the rows on its smaller side are.
    right_weight, wrong_weight = (s[1].max() / s[0].max() if s.any() else 1 for s in (right, wrong))
    rows = total / (share * wrong_weight + (1 - share) * right_weight)
    half = Z * np.sqrt(share * (1 - share) / rows + Z**2 / (4 * rows**2))
    return (share + Z**2 / (2 * rows) - half) / (1 + Z**2 / rows)
