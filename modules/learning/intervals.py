"""Conformal intervals for a regression: a prediction, give or take a multiple of its spread."""

from dataclasses import dataclass, replace
from typing import Self

import lightgbm
import numpy as np
import tensorflow as tf
from scipy.special import ndtri, stdtrit

from . import recipe
from .damage import stream_damaged_rows
from .forest import Forest
from .job import EMPTIED, Job
from .mixture import Mixture
from .rows import Block, cut_into_folds
from .tree_data import COMMON, TreeData, cross_validate, make_folds

OPTIONS = COMMON | recipe.SPREAD_TREES


@dataclass(frozen=True)
class Spread:
    """Small trees that foresee the size of a row's error, from its cells and its prediction."""

    forest: Forest
    ratios: list[float]  # Of held-out errors to their spreads, in order.

    @classmethod
    def fit(cls, model: Mixture, rows: Block, trees: TreeData) -> Self:
        """Fits to the rows that the model has held out, from the columns that trees take."""
        job = trees.job
        x, errors = np.c_[rows.x, model.held_out], model.held_out[:, 0] - rows.y
        more_x, more_errors = _with_gaps(job, model, errors)
        timeline = trees.by_column([feature.timeline for feature in job.features])
        columns = np.r_[trees.columns[~timeline[trees.columns]], job.train.width]
        sizes = np.abs(np.r_[errors, more_errors])
        matrix = np.r_[x, more_x][:, columns]
        data = lightgbm.Dataset(matrix, sizes + sizes.mean() / 20 + 1e-9)
        places = np.r_[
            cut_into_folds(rows, recipe.SPREAD_FOLDS),
            np.arange(len(more_errors)) % recipe.SPREAD_FOLDS,
        ]
        folds = make_folds(places, np.unique(places))
        spreads, rounds = np.ones(len(sizes)), 1
        if len(folds) > 1 and len(errors) >= recipe.SPREAD_FOLDS:
            trials = cross_validate(
                OPTIONS, data, 150, folds, lightgbm.early_stopping(10, verbose=False)
            )
            rounds = trials.best_iteration
            for booster, (_, own) in zip(trials.boosters, folds, strict=True):
                spreads[own] = booster.predict(matrix[own], num_iteration=rounds)
        ratios = np.abs(errors) / spreads[: len(errors)]
        shares = (np.arange(count := min(len(ratios), recipe.SPREAD_RATIOS)) + 0.5) / count
        kept = compute_weighted_quantiles(ratios, rows.weight, shares)
        if job.timeline:
            kept = kept * _widen_for_periods(errors / spreads[: len(errors)], rows)
        booster = lightgbm.train(OPTIONS, data, rounds)
        return cls(Forest(booster, columns, np.full(len(columns), np.inf)), kept.tolist())

    def __call__(self, x: tf.Tensor, prediction: tf.Tensor) -> tf.Tensor:
        """Returns each row's spread as a tensor [n, 1], standardised as the prediction is."""
        return tf.exp(self.forest(tf.concat([x, prediction], axis=1)))


def _widen_for_periods(errors: np.ndarray, rows: Block) -> float:
    """Returns the factor by which Student's interval is wider than one of a known spread.

    The part of the errors that a whole period shares has been seen only once or twice, however
    many rows there are. The larger it is, the less is known of the next period's errors.
    """
    periods = cut_into_folds(rows, recipe.SPREAD_PERIODS)
    means = np.bincount(periods, errors) / np.maximum(np.bincount(periods), 1)
    shared = np.mean(means[periods] ** 2) / (np.mean(errors**2) or 1)
    freedom = recipe.INDEPENDENT_PERIODS / max(shared, 0.01) ** 2
    return float(stdtrit(freedom, 0.95) / ndtri(0.95))


def compute_weighted_quantiles(
    values: np.ndarray, weights: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    order = np.argsort(values)
    reached = np.cumsum(weights[order], dtype=float)
    return values[order[np.searchsorted(reached, shares * reached[-1])]]


def _with_gaps(job: Job, model: Mixture, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns `train` rows with emptied cells, and the errors that they would have.

    Such an error is what the gaps change, plus that of a held-out row with a like prediction.
    """
    rows, conditions, clean = next(
        stream_damaged_rows(replace(job, worst=EMPTIED), np.random.default_rng(0))
    )
    own = np.flatnonzero(conditions == EMPTIED)[: len(errors)]
    if not len(own):
        return np.zeros((0, job.train.width + 1), "float32"), errors[:0]
    before, after = np.split(np.asarray(model(np.r_[clean[own], rows.x[own]]))[:, 0], 2)
    order = np.argsort(model.held_out[:, 0])
    like = np.searchsorted(model.held_out[order, 0], before).clip(max=len(order) - 1)
    return np.c_[rows.x[own], after], after - before + errors[order[like]]
