"""Moves an answer towards the labels of the training rows that are nearly the same row.

It is a forest of random grids, from very fine to coarse. Each grid gives the mean label of the
training rows in the row's own cell, if there are any. Only hashes of the cells are kept.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf
from scipy.optimize import minimize

from ..loss import Loss
from . import recipe
from .calibration import compute_losses
from .job import Job
from .lookup import LAST_KEY, look_up
from .rows import Block, join_blocks


class _Grids(NamedTuple):
    """Each array is [grids, width]."""

    steps: np.ndarray  # Cells for each unit of a column.
    shifts: np.ndarray
    multipliers: np.ndarray  # 0 for a column that the grid leaves out.

    def find_cells(self, x: Any) -> tf.Tensor:
        """Returns [n, grids]. float64 products of float32 values are exact, on any processor."""
        places = tf.floor(tf.cast(x, tf.float64)[:, None] * self.steps + self.shifts)
        hashes = tf.reduce_sum(tf.cast(places, tf.int64) * self.multipliers, axis=2)
        return hashes + np.arange(len(self.steps))


@dataclass(frozen=True)
class Twins:
    grids: _Grids
    cells: np.ndarray  # Their hashes, in order. The last is beyond all others.
    pulls: np.ndarray  # [cells, outputs + 1]: the weighted mean label, and that weight.

    @classmethod
    def fit(cls, job: Job, held_out: Block, answers: np.ndarray) -> Self | None:
        """Returns None unless twins clearly improve the `answers` to the `held_out` rows."""
        if (
            job.train.count > recipe.TWIN_ROWS
            or job.outputs > recipe.TWIN_OUTPUTS
            or np.ptp(held_out.place)
        ):
            return None  # Under a split by time or group, new rows have no twins to speak of.
        grids, rows = _draw_grids(job), join_blocks([held_out, job.train.sample(recipe.TWIN_ROWS)])
        parts = np.array_split(rows.x, 1 + rows.x.size // 20_000)
        hashes = np.concatenate([grids.find_cells(part) for part in parts])
        cells, places = np.unique(hashes, return_inverse=True)
        labels = np.eye(job.outputs)[rows.y.astype(int)] if job.classes else rows.y[:, None]
        terms = np.c_[labels, np.ones(len(labels))] * rows.weight[:, None]
        repeated = np.repeat(terms, hashes.shape[1], axis=0)
        sums = np.stack([np.bincount(places.ravel(), term) for term in repeated.T], axis=1)

        count, scale_of = (
            len(answers),
            np.repeat(range(len(recipe.TWIN_SCALES)), [s.grids for s in recipe.TWIN_SCALES]),
        )
        others = _as_means(sums[places[:count]] - terms[:count, None])
        by_scale = np.stack(
            [others[:, scale_of == n].mean(axis=1) for n in range(len(recipe.TWIN_SCALES))]
        )
        if (weights := _weigh_scales(by_scale, answers, held_out, job.loss)) is None:
            return None
        cell_weights = np.zeros(len(cells))
        cell_weights[places] = (weights / [scale.grids for scale in recipe.TWIN_SCALES])[scale_of]
        pulls = np.r_[_as_means(sums) * cell_weights[:, None], np.zeros((1, job.outputs + 1))]
        return cls(grids, np.r_[cells, LAST_KEY], pulls.astype("float32"))

    def __call__(self, x: Any, answers: tf.Tensor) -> tf.Tensor:
        pulls = look_up(self.cells, self.pulls, self.grids.find_cells(x))
        return _pull(answers, tf.reduce_sum(pulls, axis=1))


def _draw_grids(job: Job) -> _Grids:
    """A category must be equal in two twins. Dense features only repeat what others hold."""
    rng, widths = np.random.default_rng(job.seed), [feature.width for feature in job.features]
    kinds = np.repeat([feature.kind for feature in job.features], widths)
    sizes = np.repeat([max(feature.size, 1) for feature in job.features], widths)
    _, cells, shares = np.repeat(
        recipe.TWIN_SCALES, [scale.grids for scale in recipe.TWIN_SCALES], axis=0
    ).T[:, :, None]
    shape = len(cells), len(kinds)
    steps = np.where(kinds == "position", cells / sizes, kinds != "dense").astype("float32")
    multipliers = rng.integers(1, 2**62, shape) * (rng.random(shape) < shares)
    return _Grids(steps.astype(float), rng.random(shape), multipliers)


def _as_means(sums: np.ndarray) -> np.ndarray:
    """Divides by the last value, which becomes 1. An empty cell stays 0."""
    weights = sums[..., -1:]
    return np.divide(sums, weights, out=np.zeros_like(sums), where=weights > 1e-9)


def _pull(answers: Any, pulls: Any) -> Any:
    return (answers + pulls[:, :-1]) / (1 + pulls[:, -1:])


def _weigh_scales(
    by_scale: np.ndarray, answers: np.ndarray, rows: Block, loss: Loss
) -> np.ndarray | None:
    """Returns the best weight of each scale against the model's own 1, if the gain is clear."""

    def measure_losses(logs: np.ndarray) -> np.ndarray:
        pulled = _pull(answers, np.tensordot(np.exp(logs), by_scale, axes=1))
        return compute_losses(pulled, rows.y, loss) * rows.weight

    before = compute_losses(answers, rows.y, loss) * rows.weight
    start, bounds = np.full(len(recipe.TWIN_SCALES), -1.0), [(-7, 4)] * len(recipe.TWIN_SCALES)
    scale = before.sum() + 1e-9
    logs = minimize(lambda logs: measure_losses(logs).sum() / scale, start, bounds=bounds).x
    gains = before - measure_losses(logs)
    luck = recipe.TWIN_STANDARD_ERRORS * gains.std() * np.sqrt(len(gains))
    if gains.sum() <= max(recipe.TWIN_LEAST_GAIN * scale, luck):
        return None
    # A scale at which no held-out row has a twin has shown nothing.
    return np.exp(logs) * by_scale[:, :, -1].any(axis=1)
