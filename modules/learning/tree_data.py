"""The rows, columns and options that LightGBM gets, for every member that grows trees."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import lightgbm
import numpy as np

from ..features import MISSING_POSITION
from . import recipe
from .forest import Forest
from .job import Job
from .rows import Block, Rows, join_blocks, measure_design_effect
from .sizing import is_large

# One thread, so that a seed gives one model on any machine.
COMMON = {"num_threads": 1, "force_row_wise": True, "deterministic": True, "verbose": -1}


def choose_objective(job: Job) -> dict[str, Any]:
    loss = job.loss
    if job.classes or loss.name == "squared":
        return {"objective": job.task}
    if loss.name == "poisson":
        return {"objective": "poisson", "poisson_max_delta_step": 0.3}
    pinball = {"objective": "quantile", "metric": "quantile", "alpha": loss.quantile}
    if job.is_monotone:  # LightGBM's own objective resets each leaf, which breaks constraints.
        pinball["objective"] = partial(_descend_pinball, loss.quantile)
    return pinball


def _descend_pinball(
    quantile: float, scores: np.ndarray, data: lightgbm.Dataset
) -> tuple[np.ndarray, np.ndarray]:
    """Returns gradients and curvatures, with steps that are about as long as the errors are."""
    errors, weights = scores - np.asarray(data.get_label()), data.get_weight()
    weights = np.ones(len(errors)) if weights is None else np.asarray(weights)
    length = np.abs(errors).mean() / np.sqrt(quantile * (1 - quantile))
    return ((errors > 0) - quantile) * length * weights, weights


def _as_targets(y: np.ndarray, job: Job) -> np.ndarray:
    """Returns the labels for the trees. Poisson trees learn the label over its mean."""
    is_poisson = job.loss.name == "poisson"
    return np.maximum(1 - y / job.loss.zero, 0) if is_poisson else y


def make_folds(places: np.ndarray, tried: Iterable[int]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Returns the other rows and its own, for each place that is tried."""
    return [(np.flatnonzero(places != k), np.flatnonzero(places == k)) for k in tried]


def cross_validate(
    options: dict[str, Any], data: lightgbm.Dataset, rounds: int, folds: list, stop: Callable
) -> lightgbm.CVBooster:
    """A booster for each fold, all stopped at the round that is best for them together."""
    found = lightgbm.cv(options, data, rounds, folds, callbacks=[stop], return_cvbooster=True)
    return found["cvbooster"]  # type: ignore[return-value]


@dataclass(frozen=True)
class TreeData:
    job: Job

    @cached_property
    def sample(self) -> Block:
        """The rows of `train` that trees learn from."""
        cells = recipe.LARGE_TREE_CELLS if is_large(self.job) else recipe.TREE_CELLS
        return self.job.train.sample(max(cells // self.job.train.width, 20_000))

    def stop_early(self) -> Callable:
        """Returns the callback that ends a trial. On many rows, tiny gains would go on for long."""
        y, least = self.sample.y, 0.0
        if is_large(self.job):
            shares = np.unique(y, return_counts=True)[1] / len(y)
            spread = self.job.loss.measure(y.mean(), y).mean()
            least = recipe.LEAST_TREE_GAIN * float(
                -shares @ np.log(shares) if self.job.classes else spread
            )
        return lightgbm.early_stopping(recipe.PATIENCE, verbose=False, min_delta=least)

    def sample_more(self, more: Sequence[Rows]) -> list[Block]:
        """Samples held-out parts at the rate of `train`, but takes small ones whole."""
        rate = len(self.sample.y) / self.job.train.count
        return [rows.sample(max(math.ceil(rate * rows.count), 10_000)) for rows in more]

    def sample_with(self, more: Sequence[Rows]) -> Block:
        return join_blocks([self.sample, *self.sample_more(more)])

    @cached_property
    def columns(self) -> np.ndarray:
        """The matrix's columns less hashes. In a wide table, the best in a short trial."""
        columns = np.flatnonzero(~np.isin(self._kinds, ["bag", "key"]))
        if len(columns) <= recipe.TREE_COLUMNS:
            return columns
        data = self.dataset(self.sample.take(slice(20_000)), columns)
        options = self.options(recipe.TRIAL_TREES)
        trial = lightgbm.train(options, data, max(40 // self.job.outputs, 2))
        gains = trial.feature_importance("gain")
        return np.sort(columns[np.argsort(-gains, kind="stable")[: recipe.TREE_COLUMNS]])

    def options(self, given: dict[str, Any]) -> dict[str, Any]:
        job = self.job
        own = {
            **choose_objective(job),
            "num_class": job.outputs if job.task == "multiclass" else 1,
            "lambda_l2": job.training.regularization,
            "seed": job.seed,
        }
        options = COMMON | recipe.CATEGORY_SPLITS | own | given
        if not job.timeline:  # A leaf should not rest on the rows of one group.
            effect = self._design_effect
            options["lambda_l2"] *= effect
            options["min_data_in_leaf"] = round(options["min_data_in_leaf"] * effect)
        return options

    def constrain(self, columns: np.ndarray, added: int = 0) -> dict[str, Any]:
        """Returns the option that keeps trees monotone. `added` is for columns past the matrix."""
        if not self.job.is_monotone:
            return {}
        ways = np.r_[self.by_column([feature.monotone for feature in self.job.features]), added]
        return {"monotone_constraints": ways[np.minimum(columns, len(ways) - 1)].tolist()}

    def dataset(
        self, rows: Block, columns: np.ndarray, as_they_are: bool = False, **more: Any
    ) -> lightgbm.Dataset:
        """Builds LightGBM's dataset. Columns past the matrix are numbers that a member added.

        The labels are put in the form that the job's loss needs, unless they stay `as_they_are`.
        """
        # A category of two values splits as well, and sooner, as a number.
        many = [feature.kind == "category" and feature.size > 4 for feature in self.job.features]
        categories = np.isin(columns, np.flatnonzero(self.by_column(many)))
        return lightgbm.Dataset(
            self.matrix(rows.x, columns),
            rows.y if as_they_are else _as_targets(rows.y, self.job),
            weight=rows.weight / rows.weight.mean(),
            categorical_feature=np.flatnonzero(categories).tolist(),
            params={
                "max_bin": int(np.clip(recipe.TREE_BINS // len(columns), 32, 255)),
                "verbose": -1,
            },
            **more,
        )

    def matrix(self, x: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Returns these columns as a booster takes them, with NaN for a missing number."""
        x = x[:, columns]
        return np.where(x == self._list_missing_values(columns), np.float32("nan"), x)

    def forest(self, booster: lightgbm.Booster, columns: np.ndarray) -> Forest:
        return Forest(booster, columns, self._list_missing_values(columns))

    def by_column(self, values: list[Any]) -> np.ndarray:
        """Repeats each feature's value for each of its columns."""
        return np.repeat(values, [feature.width for feature in self.job.features])

    @cached_property
    def _design_effect(self) -> float:
        return measure_design_effect(self.sample)

    @cached_property
    def _kinds(self) -> np.ndarray:
        return self.by_column([feature.kind for feature in self.job.features])

    def _list_missing_values(self, columns: np.ndarray) -> np.ndarray:
        """A missing category is a category like any other."""
        positions = np.isin(columns, np.flatnonzero(self._kinds == "position"))
        return np.where(positions, MISSING_POSITION, np.inf)
