"""Mergeable sums over scored rows, from which every metric follows."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from ..dataset.labels import encode_targets
from ..dataset.table import Label
from ..dataset.trend import compute_trend
from ..model.card import Card

Sums = dict[str, Any]

SMALLEST_CHANCE = 1e-15
LOGIT_RANGE = 17.0  # float32 cannot tell probabilities apart beyond it.
CALIBRATION_BINS = 10
RESIDUAL_EDGES = np.linspace(-3, 3, 2401)  # In deviations of the label.


def compute_losses(truth: np.ndarray, scores: np.ndarray, label: Label) -> np.ndarray:
    """Each row's log loss, or the loss that the regression was trained for."""
    if label.task == "regression":
        return label.loss.measure(scores[:, 0], truth)
    return -np.log(np.maximum(scores[np.arange(len(truth)), truth], SMALLEST_CHANCE))


def score_as_constant(rows: pa.RecordBatch, label: Label) -> np.ndarray:
    """Returns the scores of a model that knows only the training labels, and their trend."""
    if not label.classes:
        return (np.zeros(len(rows)) + label.mean + label.constant + compute_trend(rows, label))[
            :, None
        ]
    return np.broadcast_to(label.class_shares, (len(rows), len(label.classes)))


@dataclass(frozen=True)
class Moments:
    """Mergeable sums, which give a weighted mean and its standard error."""

    sums: np.ndarray  # [3, 3]: weight ** row * value ** column, summed.

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None = None) -> Self:
        ones = np.ones(len(values))
        weights = ones if weights is None else weights
        return cls(np.stack([ones, weights, weights**2]) @ np.stack([ones, values, values**2]).T)

    def __add__(self, other: Self) -> Self:
        return type(self)(self.sums + other.sums)

    @property
    def rows(self) -> int:
        return int(self.sums[0, 0])

    @property
    def weight(self) -> float:
        return self.sums[1, 0]

    @property
    def effective_rows(self) -> float:
        """Kish's number: as many unweighted rows would give a mean that is as steady."""
        return self.weight**2 / self.sums[2, 0]

    @property
    def mean(self) -> float:
        return self.sums[1, 1] / self.weight

    @property
    def variance(self) -> float:
        return self.sums[1, 2] / self.weight - self.mean**2

    @property
    def error(self) -> float:
        squares = self.sums[2] @ [self.mean**2, -2 * self.mean, 1]
        return np.sqrt(max(squares, 0) * self.rows / max(self.rows - 1, 1)) / self.weight


class Answers(NamedTuple):
    """A model's answers to some rows, beside their labels."""

    truth: np.ndarray
    scores: np.ndarray
    chosen: np.ndarray  # The predicted class.
    weights: np.ndarray

    @classmethod
    def of(cls, rows: pa.RecordBatch, scores: np.ndarray, card: Card) -> Self:
        truth = encode_targets(rows[card.label.name], card.label)
        return cls(truth, scores, card.decide(scores), card.weigh(rows))

    def take(self, rows: np.ndarray) -> "Answers":
        return Answers(*(part[rows] for part in self))


def sum_answers(answers: Answers, label: Label, whole: bool) -> Sums:
    """Computes the mergeable sums of some rows.

    `whole` is for all rows, which get finer histograms than a slice and a confusion matrix.
    """
    truth, scores, chosen, weights = answers
    result: Sums = {"loss": Moments.of(compute_losses(truth, scores, label), weights)}
    if label.task == "regression":
        errors = scores[:, 0] - truth
        if whole:
            binned = np.clip(errors / label.deviation, RESIDUAL_EDGES[0], RESIDUAL_EDGES[-1])
            result["residuals"] = np.histogram(binned, RESIDUAL_EDGES, weights=weights)[0]
        if scores.shape[1] > 1:  # The value is followed by the ends of its interval.
            covered = (scores[:, 1] <= truth) & (truth <= scores[:, 2])
            result["covered"] = Moments.of(covered * 1.0, weights)
        if label.loss.name == "quantile":
            result["under"] = Moments.of((errors >= 0) * 1.0, weights)
        return result | {
            "squared": Moments.of(errors**2, weights),
            "error": Moments.of(errors, weights),
            "absolute": Moments.of(np.abs(errors), weights),
            "label": Moments.of(truth - label.mean, weights),
        }
    classes, binary = len(label.classes), label.task == "binary"
    result["right"] = np.bincount(truth, weights * (truth == chosen), classes)
    for name, indices in ("actual", truth), ("predicted", chosen):
        result[name] = np.bincount(indices, weights, classes)
        result[f"{name} squares"] = np.bincount(indices, weights**2, classes)
    if whole:
        confusion = np.bincount(truth * classes + chosen, weights, classes**2)
        result["confusion"] = confusion.reshape(classes, -1)

    ranked = np.arange(classes)[binary:]  # A binary model is ranked by its positive class alone.
    bins = int(np.clip((2**20 if whole else 2**12) // len(ranked), 32, 2**16))
    chances = np.clip(scores[:, ranked], SMALLEST_CHANCE, 1 - SMALLEST_CHANCE)
    places = (np.log(chances / (1 - chances)) / LOGIT_RANGE + 1) * (bins / 2)
    cells = (np.arange(len(ranked)) * 2 + (truth[:, None] == ranked)) * bins + np.clip(
        places, 0, bins - 1
    ).astype(int)
    result["ranks"] = np.bincount(
        cells.ravel(), np.repeat(weights, len(ranked)), len(ranked) * 2 * bins
    ).reshape(-1, 2, bins)

    claimed = scores[:, 1] if binary else scores.max(1)
    happened = truth == (1 if binary else scores.argmax(1))
    place = np.minimum((claimed * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    result["calibration"] = np.stack(
        [np.bincount(place, weights * own, CALIBRATION_BINS) for own in (1, claimed, happened)]
    )
    return result
