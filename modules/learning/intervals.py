"""Conformal intervals for a regression: a prediction, give or take a multiple of its spread."""

from dataclasses import dataclass, replace
from typing import Self

import lightgbm
import numpy as np
import tensorflow as tf

from .boosting import COMMON, Trees, cross_validated, folds_of
from .damage import damaged
from .forest import Forest
from .job import EMPTIED, Job
from .mixture import Mixture

FOLDS = 4
MOST_RATIOS = 1000
OPTIONS = COMMON | {"objective": "gamma", "num_leaves": 8, "min_data_in_leaf": 40}


@dataclass(frozen=True)
class Spread:
    """Small trees that foresee the size of a row's error, from its cells and its prediction."""

    forest: Forest
    ratios: list[float]  # Of held-out errors to their spreads, in order.

    @classmethod
    def fit(cls, model: Mixture, trees: Trees) -> Self:
        """On the `eval` sample of `trees`, and from the columns that they take."""
        job, rows = trees.job, trees.rows
        x, errors = np.c_[rows.x, model.held_out], model.held_out[:, 0] - rows.y
        more_x, more_errors = _with_gaps(job, model, errors)
        columns = np.r_[trees.columns, job.train.width]
        sizes = np.abs(np.r_[errors, more_errors])
        matrix = np.r_[x, more_x][:, columns]
        data = lightgbm.Dataset(matrix, sizes + sizes.mean() / 20 + 1e-9)
        folds = folds_of(np.arange(len(sizes)) % FOLDS, range(FOLDS))
        spreads, rounds = np.ones(len(sizes)), 1
        if len(errors) >= FOLDS:
            trials = cross_validated(OPTIONS, data, 150, folds, patience=10)
            rounds = trials.best_iteration
            for booster, (_, own) in zip(trials.boosters, folds, strict=True):
                spreads[own] = booster.predict(matrix[own], num_iteration=rounds)
        ratios = np.sort(np.abs(errors) / spreads[: len(errors)])
        kept = ratios[
            np.linspace(0, len(ratios) - 1, min(len(ratios), MOST_RATIOS)).round().astype(int)
        ]
        booster = lightgbm.train(OPTIONS, data, rounds)
        return cls(Forest(booster, columns, np.full(len(columns), np.inf)), kept.tolist())

    def __call__(self, x: tf.Tensor, prediction: tf.Tensor) -> tf.Tensor:
        """[n, 1], standardised as the prediction is."""
        return tf.exp(self.forest(tf.concat([x, prediction], axis=1)))


def _with_gaps(job: Job, model: Mixture, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`train` rows with emptied cells and their predictions, and the errors that they would have.

    Such an error is what the gaps change, plus that of a held-out row with a like prediction.
    """
    rows, conditions, clean = next(damaged(replace(job, worst=EMPTIED), np.random.default_rng(0)))
    own = np.flatnonzero(conditions == EMPTIED)[: len(errors)]
    if not len(own):
        return np.zeros((0, job.train.width + 1), "float32"), errors[:0]
    before, after = np.split(np.asarray(model(np.r_[clean[own], rows.x[own]]))[:, 0], 2)
    order = np.argsort(model.held_out[:, 0])
    like = np.searchsorted(model.held_out[order, 0], before).clip(max=len(order) - 1)
    return np.c_[rows.x[own], after], after - before + errors[order[like]]
