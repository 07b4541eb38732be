"""The member that follows the label's recent level, overall and in each store, product or hour.

Small trees that see no date give each row a usual value. A group's level is how far its recent
labels lay from their usual values. More trees then correct the sum of the two. In training, a row
gets the levels as they stood some time before it, so the member learns how far to trust them at
the distance at which it will be used. The export holds the levels as they stood at the last row.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import tensorflow as tf
from scipy.optimize import nnls
from scipy.special import expit

from ..features import Feature
from . import recipe
from .boosting import as_answers
from .job import CLEAN
from .member import Frozen, Outputs, answer_in_batches
from .rows import Block, Rows
from .tree_data import TreeData

NAME = "recent levels"
SHORT_CYCLES = 24, 7  # The sizes of the hour and the weekday.


class _Family(NamedTuple):
    """How a raw score relates to the label, as in a generalised linear model."""

    objective: str
    mean: Callable[[np.ndarray], np.ndarray]  # Of the label, given the raw score.
    variance: Callable[[np.ndarray], np.ndarray]  # Given the mean.
    shift: Callable[[Any], tf.Tensor]  # Of the raw score, given a level.


_ADDITIVE = _Family("regression", np.asarray, np.ones_like, tf.identity)
_MULTIPLICATIVE = _Family(
    "poisson", np.exp, np.asarray, lambda r: tf.math.log1p(tf.maximum(r, -0.9))
)
_BINARY = _Family("binary", expit, lambda p: p * (1 - p), lambda r: tf.clip_by_value(r, -3, 3))


@dataclass(frozen=True)
class _Grouping:
    """Numbers rows by their bins or categories in some columns. With none, all are one group."""

    columns: tuple[int, ...]
    sizes: tuple[int, ...]

    @property
    def size(self) -> int:
        return int(np.prod(self.sizes))

    def __call__(self, x: Any) -> tf.Tensor:
        groups = tf.zeros(tf.shape(x)[0], tf.int32)
        for column, size in zip(self.columns, self.sizes, strict=True):
            groups = groups * size + tf.cast(tf.round(x[:, column]), tf.int32) + 1
        return groups


class LevelLearner:
    name = NAME

    def __init__(self, data: TreeData) -> None:
        assert data.job.timeline
        self.job, self._data = replace(data.job, worst=CLEAN), data
        self._horizon, self._zero = data.job.timeline.horizon, data.job.timeline.zero
        if self.job.loss.name == "poisson":
            self._zero = self.job.loss.zero
        self._family = _ADDITIVE if self._zero is None else _MULTIPLICATIVE
        if self.job.task == "binary":
            self._family = _BINARY

    def fit(self) -> None:
        self.refit([])

    def answer(self, x: np.ndarray) -> Outputs:
        return answer_in_batches(self._frozen.function, x)

    def freeze(self) -> Frozen:
        return self._frozen

    def refit(self, more: Sequence[Rows]) -> None:
        data, family, plain = self._data, self._family, self._data.sample_with(more)
        rows, unit = plain, 1.0
        if self._zero is not None:
            values = np.maximum(rows.y - self._zero, 0) + 1e-6
            unit = float(values.mean())
            rows = rows._replace(y=values / unit)

        def as_value(score: Any) -> Any:
            if self._zero is None:
                return score
            return tf.exp(score) * np.float32(unit) + np.float32(self._zero)

        own = {"objective": family.objective, "metric": "None", "poisson_max_delta_step": 0.1}
        # The usual value sees no day of the year, or that would take up the changes of level.
        columns = self._columns_without(lambda f: f.cyclic and f.size not in SHORT_CYCLES)
        options = data.options(recipe.USUAL_VALUE_TREES | own | data.constrain(columns))
        usual = lightgbm.train(
            options, data.dataset(rows, columns, True), recipe.USUAL_VALUE_ROUNDS
        )
        scores = np.asarray(usual.predict(data.matrix(rows.x, columns), raw_score=True))
        groupings = _choose_groupings(data, columns, usual.feature_importance("gain"))
        levels, tables = self._fit_levels(rows, family.mean(scores), groupings)

        # Levels follow the mean. For a quantile, the correction leads from there to the quantile.
        starts, is_quantile = scores + np.asarray(family.shift(levels)), self.job.loss.is_quantile
        if is_quantile:
            rows, own = plain, {"learning_rate": recipe.CORRECTION_QUANTILE_RATE}
            starts = scores = np.asarray(as_value(starts.astype("float32")))
        wider = rows._replace(x=np.c_[rows.x, scores].astype("float32"))
        all_columns = np.r_[self._columns_without(lambda _: False), self.job.train.width]
        dataset = data.dataset(wider, all_columns, True, init_score=starts)
        options = data.options(recipe.CORRECTION_TREES | own | data.constrain(all_columns, added=1))
        correction = lightgbm.train(options, dataset, recipe.CORRECTION_ROUNDS)
        first, second = data.forest(usual, columns), data.forest(correction, all_columns)

        def function(x: Any) -> Outputs:
            score = first(x)
            parts = [tf.gather(t, g(x)) for g, t in zip(groupings, tables, strict=True)]
            start = score + family.shift(_combine(parts))[:, None]
            if is_quantile:
                mean = as_value(start)
                score = mean + second(tf.concat([x, mean], axis=1))
            else:
                score = as_value(start + second(tf.concat([x, score], axis=1)))
            return Outputs(as_answers(score, self.job.task), x[:, :0])

        size = f"{len(first.values) + len(second.values):,} trees"
        self._frozen = Frozen(function, [*first.weights, *second.weights, *tables], size)

    def _columns_without(self, unwanted: Callable[[Feature], bool]) -> np.ndarray:
        """Lists the trees' columns but the place in time and the unwanted, if any are left."""
        data = self._data
        left_out = data.by_column([f.timeline or unwanted(f) for f in self.job.features])
        kept = data.columns[~left_out[data.columns]]
        return kept if len(kept) else data.columns

    def _fit_levels(
        self, rows: Block, means: np.ndarray, groupings: list[_Grouping]
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Returns each row's level from earlier rows only, and each grouping's latest levels.

        A ridge regression decides how much each grouping and each half-life counts. None may
        count against the others, as the level would then overshoot after a step.
        """
        end, variances = max(float(rows.place.max()), 1e-9), self._family.variance(means) + 1e-9
        steps = np.minimum(rows.place / end * recipe.LEVEL_STEPS, recipe.LEVEL_STEPS - 1).astype(
            int
        )
        delays = np.random.default_rng(self.job.seed).random(len(steps)) * self._horizon / end
        known = np.maximum(steps - (delays * recipe.LEVEL_STEPS).astype(int), 0)
        residuals, masses = (rows.y - means) * rows.weight, variances * rows.weight
        dispersion = float(residuals @ residuals / masses.sum()) + 1e-12
        found = [
            compute_running_means(
                np.asarray(g(rows.x)), g.size, steps, known, residuals, masses, dispersion
            )
            for g in groupings
        ]
        earlier = np.concatenate([own for own, _ in found], axis=1)
        gram = earlier.T @ (earlier * masses[:, None])
        ridge = (recipe.LEVEL_RIDGE * gram.diagonal().mean() + 1e-9) * np.eye(len(gram))
        root = np.linalg.cholesky(gram + ridge)
        shares, _ = nnls(root.T, np.linalg.solve(root, earlier.T @ residuals), maxiter=1000)
        shares = np.split(shares, len(found))
        by_row, by_group = (
            list(map(_summarise, side, shares)) for side in zip(*found, strict=True)
        )
        return np.asarray(_combine(by_row)), by_group


def _summarise(means: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Returns [n, 3]: what one grouping adds to a level, and its lowest and highest mean."""
    return np.c_[means @ shares, means.min(axis=1), means.max(axis=1)].astype("float32")


def _combine(parts: list[Any]) -> tf.Tensor:
    """Adds the groupings' parts. Several may see one jump, so the sum stays near their extremes."""
    added, lowest, highest = tf.unstack(tf.stack(parts), axis=2)
    low = recipe.LEVEL_OVERSHOOT * tf.minimum(tf.reduce_min(lowest, axis=0), 0)
    high = recipe.LEVEL_OVERSHOOT * tf.maximum(tf.reduce_max(highest, axis=0), 0)
    return tf.clip_by_value(tf.reduce_sum(added, axis=0), low, high)


def compute_running_means(
    groups: np.ndarray,
    size: int,
    steps: np.ndarray,
    known: np.ndarray,
    residuals: np.ndarray,
    masses: np.ndarray,
    dispersion: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Computes each group's fading mean residual, shrunk towards 0, for each half-life.

    Each mean comes twice: as it is, and faded out unless it is far beyond chance. A rare jump can
    then be trusted although most levels are noise. Returns [rows, means] from the steps before each
    row's `known` step, and [groups, means] from all steps.
    """
    sums, totals = np.zeros((2, size, len(recipe.LEVEL_HALF_LIVES)))
    earlier, prior = (
        np.zeros((len(groups), 2 * len(recipe.LEVEL_HALF_LIVES))),
        recipe.LEVEL_PRIOR_ROWS * masses.mean(),
    )

    def compute_means(chosen: Any) -> np.ndarray:
        means = sums[chosen] / (totals[chosen] + prior)
        squared_z = 2 * means * sums[chosen] / dispersion
        return np.c_[means, means * squared_z**2 / (squared_z**2 + recipe.LEVEL_JUMP**4)]

    for readers, writers in zip(_group_by_step(known), _group_by_step(steps), strict=True):
        earlier[readers] = compute_means(groups[readers])
        for state, values in (sums, residuals), (totals, masses):
            state *= 0.5 ** (1 / recipe.LEVEL_HALF_LIVES)
            np.add.at(state, groups[writers], values[writers, None])
    return earlier, compute_means(slice(None))


def _group_by_step(steps: np.ndarray) -> list[np.ndarray]:
    """Lists the rows of each step."""
    order = np.argsort(steps, kind="stable")
    return np.split(order, np.searchsorted(steps[order], np.arange(1, recipe.LEVEL_STEPS)))


def _choose_groupings(data: TreeData, columns: np.ndarray, gains: np.ndarray) -> list[_Grouping]:
    """Takes all rows, the columns that matter most to the label, and pairs of those."""
    features = data.job.features
    sizes = data.by_column([0 if f.kind == "dense" or f.monotone else f.size + 1 for f in features])
    ranked = [int(c) for c in columns[np.argsort(-gains, kind="stable")] if sizes[c]]
    singles = [(column,) for column in ranked[: recipe.LEVEL_GROUPINGS]]
    chosen = [(), *singles, *combinations(ranked[: recipe.LEVEL_PAIRED], 2)]
    groupings = [_Grouping(own, tuple(int(sizes[c]) for c in own)) for own in chosen]
    return [grouping for grouping in groupings if grouping.size <= recipe.LEVEL_GROUPS]
