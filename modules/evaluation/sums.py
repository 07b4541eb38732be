"""Mergeable sums over scored rows, from which every metric follows."""

from typing import Any

import numpy as np

from ..dataset.table import Label

Sums = dict[str, Any]

SMALLEST_CHANCE = 1e-15
LOGIT_RANGE = 17.0  # float32 cannot tell probabilities apart beyond it.
CALIBRATION_BINS = 10
RESIDUAL_EDGES = np.linspace(-3, 3, 2401)  # In deviations of the label.


def losses(truth: np.ndarray, scores: np.ndarray, label: Label) -> np.ndarray:
    """Each row's log loss or squared error."""
    if label.task == "regression":
        return (scores[:, 0] - truth) ** 2
    return -np.log(np.maximum(scores[np.arange(len(truth)), truth], SMALLEST_CHANCE))


def moments(values: np.ndarray) -> np.ndarray:
    return np.array([len(values), values.sum(), (values**2).sum()])


def sums(
    truth: np.ndarray, scores: np.ndarray, chosen: np.ndarray, label: Label, whole: bool
) -> Sums:
    """`whole` is for all rows, which get finer histograms than a slice and a confusion matrix."""
    result = {"loss": moments(losses(truth, scores, label))}
    if label.task == "regression":
        errors = scores[:, 0] - truth
        if whole:
            binned = np.clip(errors / label.deviation, RESIDUAL_EDGES[0], RESIDUAL_EDGES[-1])
            result["residuals"] = np.histogram(binned, RESIDUAL_EDGES)[0]
        if scores.shape[1] > 1:  # The value is followed by the ends of its interval.
            result["covered"] = moments(1.0 * (scores[:, 1] <= truth) * (truth <= scores[:, 2]))
        return result | {
            "error": moments(errors),
            "absolute": moments(np.abs(errors)),
            "label": moments(truth - label.mean),
        }
    classes, binary = len(label.classes), label.task == "binary"
    for name, rows in ("actual", truth), ("predicted", chosen), ("right", truth[truth == chosen]):
        result[name] = np.bincount(rows, minlength=classes)
    if whole:
        result["confusion"] = np.bincount(truth * classes + chosen, minlength=classes**2).reshape(
            classes, -1
        )

    ranked = np.arange(classes)[binary:]  # A binary model is ranked by its positive class alone.
    bins = int(np.clip((2**20 if whole else 2**12) // len(ranked), 32, 2**16))
    chances = np.clip(scores[:, ranked], SMALLEST_CHANCE, 1 - SMALLEST_CHANCE)
    places = (np.log(chances / (1 - chances)) / LOGIT_RANGE + 1) * (bins / 2)
    cells = (np.arange(len(ranked)) * 2 + (truth[:, None] == ranked)) * bins + np.clip(
        places, 0, bins - 1
    ).astype(int)
    result["ranks"] = np.bincount(cells.ravel(), minlength=len(ranked) * 2 * bins).reshape(
        -1, 2, bins
    )

    claimed = scores[:, 1] if binary else scores.max(1)
    happened = truth == (1 if binary else scores.argmax(1))
    place = np.minimum((claimed * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    result["calibration"] = np.stack(
        [np.bincount(place, w, CALIBRATION_BINS) for w in (None, claimed, happened)]
    )
    return result
