"""Shapley values, with a missing cell standing for one that is not known.

The model is trained with cells missing, so no background rows are needed.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf

from ..errors import InputError
from .predictor import Cells, Predictor

COALITIONS = 256  # Sets of known cells that are scored for each row.
STEP_CELLS = 2_000_000


class Explanation(NamedTuple):
    """Of a value, of the positive class's probability, or of the predicted class's."""

    columns: list[str]
    base: np.ndarray  # [rows]: the answer when no cell is known.
    effects: np.ndarray  # [rows, columns]. With the base, they add up to the answer.

    def largest(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The places and the effects [rows, count] of each row's largest effects."""
        if count < 1:
            raise InputError(f"Ask for at least one reason, not {count}.")
        places = np.argsort(-np.abs(self.effects), axis=1, kind="stable")[:, :count]
        return places, np.take_along_axis(self.effects, places, axis=1)

    def table(self, count: int) -> dict[str, Any]:
        places, effects = self.largest(count)
        result: dict[str, Any] = {"base_value": self.base}
        for rank in range(places.shape[1]):
            result[f"reason_{rank + 1}"] = pa.array(self.columns).take(places[:, rank])
            result[f"reason_{rank + 1}_effect"] = effects[:, rank]
        return result


def explain(predictor: Predictor, cells: Cells, scores: np.ndarray) -> Explanation:
    """`scores` are the model's for these cells."""
    (numbers, texts), card = cells, predictor.card
    known, weights = coalitions(len(predictor.columns))
    masks = np.split(known.T[:, None, :], [len(numbers)])
    outputs = np.full(len(scores), int(card.label.task == "binary"))
    outputs = card.decide(scores) if card.label.task == "multiclass" else outputs
    values, step = [], max(STEP_CELLS // known.size, 1)
    for rows in (slice(start, start + step) for start in range(0, len(scores), step)):
        count = len(outputs[rows]) * len(known)
        masked = (
            np.where(masks[0], numbers[:, rows, None], np.nan).reshape(len(numbers), count),
            tf.reshape(tf.where(masks[1], texts[:, rows, None], ""), [len(masks[1]), count]),
        )
        found = predictor.scores(masked)[np.arange(count), np.repeat(outputs[rows], len(known))]
        values.append(found.reshape(-1, len(known)))
    base = np.concatenate([own[:, 0] for own in values])
    effects = np.concatenate([own @ weights for own in values])
    return Explanation([*predictor.numbers, *predictor.texts], base, effects)


@functools.cache
def coalitions(columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Which cells each coalition knows, from none, and its weight in each column's effect.

    With few columns they are all there, and the values are exact. With more they come from fixed
    random orders, each also taken backwards, which is exact up to interactions of two columns.
    """
    if 2**columns <= COALITIONS:
        known = np.arange(2**columns)[:, None] >> np.arange(columns) & 1 > 0
        shares = np.array([1 / (columns * math.comb(columns - 1, k)) for k in range(columns)] + [0])
        sizes = known.sum(axis=1, keepdims=True)
        return known, np.where(known, shares[sizes - 1], -shares[sizes])
    rng = np.random.default_rng(0)
    ranks = np.array([rng.permutation(columns) for _ in range(max(COALITIONS // columns // 2, 1))])
    ranks = np.concatenate([ranks, columns - 1 - ranks])[:, None, :]
    sizes = np.arange(columns + 1)[:, None]
    known = (ranks < sizes).reshape(-1, columns)
    weights = ((ranks == sizes - 1) * 1.0 - (ranks == sizes)).reshape(-1, columns) / len(ranks)
    known, places = np.unique(known, axis=0, return_inverse=True)
    merged = np.zeros(known.shape)
    np.add.at(merged, places, weights)
    return known, merged
