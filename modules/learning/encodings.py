"""Target encodings and counts, of single categories and of pairs, for trees to split on.

Trees cannot learn thousands of ids one by one, but they can use what the other rows of an id say.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
import tensorflow as tf

from ..features import KEYS, Feature, compute_offsets
from . import recipe
from .lookup import LAST_KEY, look_up
from .rows import Block, cut_into_folds


def choose_pairs(features: Sequence[Feature]) -> np.ndarray:
    """Returns [pairs, 2] columns of the matrix: each key with itself, and with other columns."""
    starts, keyed = compute_offsets(features), {f.columns for f in features if f.kind == "key"}
    keys = [n for n, f in enumerate(features) if f.kind == "key"]
    others = [n for n, f in enumerate(features) if f.kind == "category" and f.columns not in keyed]
    hours = [n for n, f in enumerate(features) if f.cyclic and f.size == 24]
    places = [*keys, *hours, *sorted(others, key=lambda n: -features[n].size)]
    pairs = [(n, n) for n in keys[: recipe.MOST_ENCODED_KEYS]]
    for one, other in combinations(places[: recipe.MOST_PAIRED_KEYS], 2):
        if one in keys and features[one].columns != features[other].columns:
            pairs.append((one, other))
    return np.array(starts)[np.array(pairs)]


@dataclass(frozen=True)
class Encodings:
    """Maps the matrix to [n, 2 * pairs]: each pair's mean label less the overall, and its count."""

    pairs: np.ndarray
    keys: np.ndarray  # In order. The last is beyond all others.
    values: np.ndarray  # [keys, 2]

    @classmethod
    def fit(
        cls, pairs: np.ndarray, rows: Block, in_time: bool, wanted: Any = slice(None)
    ) -> tuple[Self, np.ndarray]:
        """Returns the encodings of all rows, and for each `wanted` row those of the other folds.

        `in_time`, a row gets only those of earlier folds.
        """
        folds = cut_into_folds(rows, recipe.ENCODING_FOLDS)
        terms = np.c_[rows.y, np.ones(len(folds))] * (rows.weight / rows.weight.mean())[:, None]
        overall = _sum_other_folds(_sum_by_fold(terms, folds, 0 * folds, 1), in_time)[:, 0]
        means = overall[:, 0] / np.maximum(overall[:, 1], 1e-9)
        keys, values, encoded = [], [], []
        for number, pair in enumerate(pairs):
            own = np.asarray(_make_keys(rows.x[:, pair], np.array([[0, 1]]), number))[:, 0]
            distinct, places, counts = np.unique(own, return_inverse=True, return_counts=True)
            kept = counts > (
                np.sort(counts)[-recipe.MOST_ENCODED_VALUES - 1]
                if len(counts) > recipe.MOST_ENCODED_VALUES
                else 0
            )
            places = np.where(kept, np.cumsum(kept) - 1, kept.sum())[places]
            by_fold = _sum_by_fold(terms, folds, places, int(kept.sum()) + 1)
            by_fold[:, -1] = 0
            keys.append(distinct[kept])
            values.append(_encode(by_fold.sum(axis=0)[:-1], terms[:, 0].mean()))
            others = _sum_other_folds(by_fold, in_time)[folds[wanted], places[wanted]]
            encoded.append(_encode(others, means[folds[wanted]]))
        keys.append(np.array([LAST_KEY]))
        values.append(np.zeros((1, 2), "float32"))
        return cls(pairs, np.concatenate(keys), np.concatenate(values)), np.hstack(encoded)

    def __call__(self, x: Any) -> tf.Tensor:
        wanted = _make_keys(x, self.pairs, np.arange(len(self.pairs)))
        return tf.reshape(look_up(self.keys, self.values, wanted), [-1, 2 * len(self.pairs)])


def _make_keys(x: Any, pairs: np.ndarray, numbers: Any) -> tf.Tensor:
    """Returns [n, pairs]: each pair's number and its two values, in one whole number."""
    first, second = (tf.cast(tf.gather(x, side, axis=1), tf.int64) for side in pairs.T)
    return (np.int64(numbers) * KEYS + first) * KEYS + second


def _sum_by_fold(terms: np.ndarray, folds: np.ndarray, places: np.ndarray, size: int) -> np.ndarray:
    """Returns [folds, size, 2]: the weighted labels and the weights at each place."""
    sums = [
        np.bincount(folds * size + places, term, recipe.ENCODING_FOLDS * size) for term in terms.T
    ]
    return np.stack(sums, axis=1).reshape(recipe.ENCODING_FOLDS, size, 2)


def _sum_other_folds(by_fold: np.ndarray, in_time: bool) -> np.ndarray:
    """A product, since a difference of sums would keep a trace of the fold's own labels."""
    counted = np.tri(recipe.ENCODING_FOLDS, k=-1) if in_time else 1 - np.eye(recipe.ENCODING_FOLDS)
    return np.tensordot(counted, by_fold, axes=1)


def _encode(sums: np.ndarray, mean: Any) -> np.ndarray:
    labels, count = sums.T
    return np.c_[(labels - mean * count) / (count + recipe.ENCODING_PRIOR_ROWS), count].astype(
        "float32"
    )
