"""The member whose trees split on target encodings, in place of categories with many values."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import lightgbm
import numpy as np
import tensorflow as tf

from . import recipe
from .boosting import as_answers
from .encodings import Encodings, choose_pairs
from .job import CLEAN
from .member import Frozen, Outputs, answer_in_batches
from .rows import Block, Rows, join_blocks
from .sizing import count_boosting_rounds, is_large, scale_tree_rate
from .tree_data import TreeData

NAME = "id trees"


class IdTreeLearner:
    name = NAME

    def __init__(self, data: TreeData, eval_sample: Block) -> None:
        self.job, self._data, self._eval_sample = replace(data.job, worst=CLEAN), data, eval_sample
        self._pairs = choose_pairs(self.job.features)

    def fit(self) -> None:
        job, data, valid = self.job, self._data, self._eval_sample
        keyed = {feature.columns for feature in job.features if feature.kind == "key"}
        replaced = data.by_column(
            [f.kind == "category" and f.columns in keyed for f in job.features]
        )
        added = job.train.width + np.arange(2 * len(self._pairs))
        self._columns = np.r_[data.columns[~replaced[data.columns]], added]
        dataset = self._encode([])
        later = data.dataset(valid._replace(x=np.asarray(self._widen(valid.x))), self._columns)
        most = count_boosting_rounds(job)
        self._booster = lightgbm.train(
            self._choose_options(), dataset, most, valid_sets=[later], callbacks=[data.stop_early()]
        )
        self._rounds = min(round(self._booster.best_iteration * recipe.REFIT_ROUNDS), most)

    def refit(self, more: Sequence[Rows]) -> None:
        self._booster = lightgbm.train(self._choose_options(), self._encode(more), self._rounds)

    def answer(self, x: np.ndarray) -> Outputs:
        return answer_in_batches(self.freeze().function, x)

    def freeze(self) -> Frozen:
        encodings, forest = self._encodings, self._data.forest(self._booster, self._columns)

        def function(x: Any) -> Outputs:
            scores = forest(tf.concat([x, encodings(x)], axis=1))
            return Outputs(as_answers(scores, self.job.task, self.job.loss), x[:, :0])

        weights = [*forest.weights, encodings.keys, encodings.values]
        return Frozen(function, weights, f"{len(forest.values):,} trees")

    def _choose_options(self) -> dict[str, Any]:
        """The more rows there are, the larger a step can be."""
        job, rate = self.job, 0.035 * max(self.job.train.count / 25_000, 1) ** 0.5
        own = {
            "learning_rate": scale_tree_rate(job, rate, count_boosting_rounds(job)),
            "feature_fraction_bynode": min(recipe.ID_COLUMNS_TRIED / len(self._columns), 0.4),
        }
        if is_large(job):
            own |= recipe.LARGE_TREES
            own["learning_rate"] *= job.effort.tree_rate
        return self._data.options(recipe.ID_TREES | own | self._data.constrain(self._columns))

    def _encode(self, more: Sequence[Rows]) -> lightgbm.Dataset:
        """Fits the encodings, and returns rows with those that have not seen their labels."""
        job, parts = self.job, [self.job.train, *more]
        count = sum(part.count for part in parts)
        rate = min(recipe.MOST_ENCODED_CELLS / (count * job.train.width), 1)
        rows = join_blocks(part.sample(math.ceil(rate * part.count)) for part in parts)
        wanted = slice(
            None, None, math.ceil(len(rows.y) * len(self._columns) / recipe.LARGE_TREE_CELLS)
        )
        self._encodings, encoded = Encodings.fit(self._pairs, rows, bool(job.timeline), wanted)
        rows = rows.take(wanted)
        return self._data.dataset(rows._replace(x=np.c_[rows.x, encoded]), self._columns)

    def _widen(self, x: np.ndarray) -> tf.Tensor:
        return tf.concat([x, self._encodings(x)], axis=1)
