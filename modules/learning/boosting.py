"""The members that are gradient-boosted trees, trained by LightGBM."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import lightgbm
import numpy as np
import tensorflow as tf

from ..features import Task, mark_undated
from ..loss import SQUARED, Loss
from . import recipe
from .damage import stream_damaged_rows
from .forest import Forest
from .job import CLEAN, SWAPPED
from .member import Frozen, Outputs
from .objective import as_values
from .rows import Block, Rows, cut_into_folds, hash_matrix_rows, join_blocks
from .sizing import count_boosting_rounds, is_large, scale_tree_rate
from .tree_data import TreeData, cross_validate, make_folds


def as_answers(scores: Any, task: Task, loss: Loss = SQUARED) -> tf.Tensor:
    """Turns a booster's raw scores into a member's answers [n, 1, outputs]."""
    if task == "binary":
        scores = tf.pad(scores, [[0, 0], [1, 0]])
    return (as_values(scores, loss) if task == "regression" else tf.nn.softmax(scores))[:, None]


class TreeLearner:
    """Grows one kind of trees. A refit grows them anew, for as many rounds as the fit found."""

    def __init__(self, name: str, data: TreeData, eval_sample: Block) -> None:
        self.name, self._data, self._eval_sample = name, data, eval_sample
        self.job = data.job if name == "robust trees" else replace(data.job, worst=CLEAN)
        self._detector: Forest | None = None

    def fit(self) -> None:
        job, data = self.job, self._data
        self._rows = rows = data.sample
        valid = self._eval_sample
        if job.worst > CLEAN:
            self._rows, conditions, aside = self._damage_sample()
            rows = self._rows
            if job.worst == SWAPPED and not job.is_monotone:
                self._detector = self._fit_detector(rows._replace(y=conditions == SWAPPED))
            if 0 < aside.sum() < len(aside):  # `eval` is clean, and would stop them too late.
                rows, valid = rows.take(~aside), rows.take(aside)
        most = count_boosting_rounds(job)
        # A small `eval` would stop them by chance, so parts of `train` help to choose the round.
        places = np.r_[1 + cut_into_folds(rows, recipe.TREE_FOLDS), np.zeros(len(valid.y))]
        tried = np.unique(places) if job.worst == CLEAN and len(rows.y) <= recipe.TINY_ROWS else [0]
        both, folds = (
            data.dataset(join_blocks([rows, valid]), data.columns),
            make_folds(places, tried),
        )
        trials = cross_validate(self._choose_options(most), both, most, folds, data.stop_early())
        self._booster = trials.boosters[0]
        self._rounds = min(round(trials.best_iteration * recipe.REFIT_ROUNDS), most)

    def answer(self, x: np.ndarray) -> Outputs:
        matrix = self._data.matrix(x, self._data.columns)
        scores = self._booster.predict(matrix, raw_score=True, num_threads=1)
        scores = np.asarray(scores, "float32").reshape(len(x), -1)
        return Outputs(as_answers(scores, self.job.task, self.job.loss), self._detect(x))

    def refit(self, more: Sequence[Rows]) -> None:
        data, options = self._data, self._choose_options(count_boosting_rounds(self.job))
        rows = join_blocks([self._rows, *data.sample_more(more)])
        self._booster = lightgbm.train(options, data.dataset(rows, data.columns), self._rounds)

    def freeze(self) -> Frozen:
        forest = self._data.forest(self._booster, self._data.columns)

        def function(x: Any) -> Outputs:
            return Outputs(as_answers(forest(x), self.job.task, self.job.loss), self._detect(x))

        weights = forest.weights + (self._detector.weights if self._detector else [])
        return Frozen(function, weights, f"{len(forest.values):,} trees")

    def _detect(self, x: Any) -> Any:
        return self._detector(x) if self._detector else x[:, :0]

    def _damage_sample(self) -> tuple[Block, np.ndarray, np.ndarray]:
        """Returns the sample and damaged copies, their conditions, and an eighth to set aside."""
        job, sample = self.job, self._data.sample
        count = min(recipe.DAMAGED_COPIES * job.train.count, recipe.TREE_CELLS // job.train.width)
        parts = [(sample, np.full(len(sample.y), CLEAN), hash_matrix_rows(sample.x))]
        for rows, conditions, clean in stream_damaged_rows(job, np.random.default_rng(job.seed)):
            parts.append((rows, conditions, hash_matrix_rows(clean)))
            if (count := count - len(conditions)) <= 0:
                break
        blocks, marks, keys = zip(*parts, strict=True)
        rows, units = join_blocks(blocks), np.concatenate(keys)
        if np.ptp(rows.place) and not job.timeline:  # A group is set aside as a whole.
            units = hash_matrix_rows(rows.place[:, None])
        return rows, np.concatenate(marks), units % 8 == 0

    def _fit_detector(self, rows: Block) -> Forest:
        """Learns the log odds that a row has swapped cells, without dates: later ones are new."""
        data = self._data
        seen = data.by_column(mark_undated(self.job.features))[data.columns]
        options = self._choose_options(recipe.DETECTOR_ROUNDS) | {
            "objective": "binary",
            "num_class": 1,
        }
        options.pop("metric", None)
        options["feature_contri"] = seen * 1.0
        dataset = data.dataset(rows, data.columns, as_they_are=True)
        booster = lightgbm.train(options, dataset, recipe.DETECTOR_ROUNDS)
        return data.forest(booster, data.columns)

    def _choose_options(self, rounds: int) -> dict[str, Any]:
        usual = recipe.TREES[self.name] | (recipe.LARGE_TREES if is_large(self.job) else {})
        own = {"learning_rate": scale_tree_rate(self.job, usual["learning_rate"], rounds)}
        return self._data.options(usual | own | self._data.constrain(self._data.columns))
