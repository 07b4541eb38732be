"""The members that are gradient-boosted trees, trained by LightGBM."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import lightgbm
import numpy as np
import tensorflow as tf

from ..features import MISSING_POSITION, undated
from .damage import damaged
from .forest import MOST_LEAVES, Forest
from .job import CLEAN, SWAPPED, Job
from .member import Member, Outputs, in_batches
from .plan import TINY, boosting_rounds, refits
from .rows import Block, hashes

MOST_CELLS = 6_000_000
MOST_COLUMNS = 100  # Each one adds to the model's size, and to the time of every prediction.
MOST_BINS = 4096  # Over all columns.
DAMAGED_COPIES = 3
DETECTOR_ROUNDS = 150
PATIENCE = 50
FOLDS = 4
# One thread, so that a seed gives one model on any machine.
COMMON = {"num_threads": 1, "force_row_wise": True, "deterministic": True, "verbose": -1}
CATEGORIES = {"max_cat_to_onehot": 8, "min_data_per_group": 20, "cat_smooth": 20, "cat_l2": 30}
DEEP = {"num_leaves": MOST_LEAVES, "feature_fraction_bynode": 0.4, "min_data_in_leaf": 2}
RECIPES: dict[str, dict[str, Any]] = {
    "trees": DEEP | {"bagging_fraction": 0.7, "bagging_freq": 1, "learning_rate": 0.06},
    "shallow trees": DEEP | {"num_leaves": 8, "feature_fraction_bynode": 0.5, "learning_rate": 0.1},
    "robust trees": DEEP | {"min_data_in_leaf": 20, "learning_rate": 0.1},
}


def folds_of(places: np.ndarray, tried: Iterable[int]) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each place that is tried: the other rows, and its own."""
    return [(np.flatnonzero(places != k), np.flatnonzero(places == k)) for k in tried]


def cross_validated(
    options: dict[str, Any], data: lightgbm.Dataset, rounds: int, folds: list, patience: int
) -> lightgbm.CVBooster:
    """A booster for each fold, all stopped at the round that is best for them together."""
    stop = lightgbm.early_stopping(patience, verbose=False)
    found = lightgbm.cv(options, data, rounds, folds, callbacks=[stop], return_cvbooster=True)
    return found["cvbooster"]  # type: ignore[return-value]


@dataclass(frozen=True)
class Trees:
    """Trains each recipe on one sample of the job's rows. `rows` is the `eval` sample."""

    job: Job
    rows: Block

    @cached_property
    def sample(self) -> Block:
        return self.job.train.sample(max(MOST_CELLS // self.job.train.width, 20_000))

    @cached_property
    def columns(self) -> np.ndarray:
        """Of the matrix, less hashed words. In a wide table, the best in a short trial."""
        columns = np.flatnonzero(self._kinds != "bag")
        if len(columns) <= MOST_COLUMNS:
            return columns
        data = self._dataset(Block(*(part[:20_000] for part in self.sample)), columns)
        options = self._options("robust trees", 1) | {"learning_rate": 0.3}
        gains = lightgbm.train(options, data, max(40 // self.job.outputs, 2)).feature_importance(
            "gain"
        )
        return np.sort(columns[np.argsort(-gains, kind="stable")[:MOST_COLUMNS]])

    def member(self, name: str) -> Member:
        job, detector = self.job, None
        worst = job.worst if name == "robust trees" else CLEAN
        rows, valid = self.sample, self.rows
        if worst > CLEAN:
            rows, conditions, aside = self._damaged()
            if worst == SWAPPED:
                detector = self._detector(rows._replace(y=conditions == SWAPPED))
            if 0 < aside.sum() < len(aside):  # `eval` is clean, and would stop them too late.
                rows, valid = (Block(*(part[own] for part in rows)) for own in (~aside, aside))
        rounds = boosting_rounds(job)
        options = self._options(name, rounds)
        both = Block(*map(np.concatenate, zip(rows, valid, strict=True)))
        # A small `eval` would stop them by chance, so parts of `train` help to choose the round.
        places = np.r_[1 + np.arange(len(rows.y)) % FOLDS, np.zeros(len(valid.y))]
        tried = np.unique(places) if worst == CLEAN and FOLDS < len(rows.y) <= TINY else [0]
        data = self._dataset(both, self.columns)
        trials = cross_validated(options, data, rounds, folds_of(places, tried), PATIENCE)
        forest = self._forest(trials.boosters[0])
        held_out = in_batches(lambda x: self._outputs(forest, detector, x), self.rows.x)
        if refits(job):
            rounds = min(round(trials.best_iteration * 1.15), rounds)
            forest = self._forest(lightgbm.train(options, data, rounds))
        return Member(
            name,
            worst,
            lambda x: self._outputs(forest, detector, x),
            forest.weights + (detector.weights if detector else []),
            held_out,
            f"{len(forest.values):,} trees",
        )

    def _outputs(self, forest: Forest, detector: Forest | None, x: Any) -> Outputs:
        scores = forest(x)
        if self.job.task == "binary":
            scores = tf.pad(scores, [[0, 0], [1, 0]])
        answers = scores if self.job.task == "regression" else tf.nn.softmax(scores)
        return Outputs(answers[:, None], detector(x) if detector else scores[:, :0])

    def _damaged(self) -> tuple[Block, np.ndarray, np.ndarray]:
        """The sample and damaged copies, their conditions, and an eighth to set aside."""
        count = min(DAMAGED_COPIES * self.job.train.count, MOST_CELLS // self.job.train.width)
        parts = [(*self.sample, np.full(len(self.sample.y), CLEAN), hashes(self.sample.x))]
        for rows, conditions, clean in damaged(self.job, np.random.default_rng(self.job.seed)):
            parts.append((*rows, conditions, hashes(clean)))
            if (count := count - len(conditions)) <= 0:
                break
        x, y, weight, conditions, keys = map(np.concatenate, zip(*parts, strict=True))
        return Block(x, y, weight), conditions, keys % 8 == 0

    def _detector(self, rows: Block) -> Forest:
        """The log odds that a row has swapped cells. Dates are left out, as later ones are new."""
        seen = self._by_column(undated(self.job.features))
        options = self._options("robust trees", DETECTOR_ROUNDS) | {"objective": "binary"}
        options |= {"num_class": 1, "feature_contri": seen[self.columns] * 1.0}
        data = self._dataset(rows, self.columns)
        return self._forest(lightgbm.train(options, data, DETECTOR_ROUNDS))

    def _options(self, name: str, rounds: int) -> dict[str, Any]:
        job, recipe = self.job, RECIPES[name]
        own = {
            "objective": job.task,
            "num_class": job.outputs if job.task == "multiclass" else 1,
            "learning_rate": min(recipe["learning_rate"] * max(800 / rounds, 1), 0.25),
            "lambda_l2": job.training.regularization,
            "seed": job.seed,
        }
        return COMMON | CATEGORIES | recipe | own

    def _dataset(self, rows: Block, columns: np.ndarray) -> lightgbm.Dataset:
        # A category of two values splits as well, and sooner, as a number.
        many = [feature.kind == "category" and feature.size > 4 for feature in self.job.features]
        return lightgbm.Dataset(
            self._matrix(rows, columns),
            rows.y,
            weight=rows.weight / rows.weight.mean(),
            categorical_feature=np.flatnonzero(self._by_column(many)[columns]).tolist(),
            params={"max_bin": int(np.clip(MOST_BINS // len(columns), 32, 255)), "verbose": -1},
        )

    def _matrix(self, rows: Block, columns: np.ndarray) -> np.ndarray:
        x = rows.x[:, columns]
        return np.where(x == self._missing[columns], np.float32("nan"), x)

    def _forest(self, booster: lightgbm.Booster) -> Forest:
        return Forest(booster, self.columns, self._missing[self.columns])

    def _by_column(self, values: list[Any]) -> np.ndarray:
        return np.repeat(values, [feature.width for feature in self.job.features])

    @cached_property
    def _kinds(self) -> np.ndarray:
        return self._by_column([feature.kind for feature in self.job.features])

    @cached_property
    def _missing(self) -> np.ndarray:
        """A missing category is a category like any other."""
        return np.where(self._kinds == "position", MISSING_POSITION, np.inf)
