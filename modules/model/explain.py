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
LEAST_EFFECT = 1e-6  # Rounding explains a smaller one.


class Explanation(NamedTuple):
    """The effect of each column on a value, or on one class's probability.

    That class is the positive one or, among three or more, the predicted one.
    """

    columns: list[str]
    base: np.ndarray  # [rows]: the answer when no cell is known.
    effects: np.ndarray  # [rows, columns]. With the base, they add up to the answer.
    directions: np.ndarray | None = None  # [rows]: the sign of an effect that is to be listed.

    def largest(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The places and the effects [rows, count] of each row's largest effects.

        With `directions`, the effect is NaN where a row has no more reasons that go its way.
        """
        if count < 1:
            raise InputError(f"Ask for at least one reason, not {count}.")
        effects = self.effects
        if self.directions is not None:
            effects = np.where(effects * self.directions[:, None] > LEAST_EFFECT, effects, np.nan)
        places = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :count]
        return places, np.take_along_axis(effects, places, axis=1)

    def table(self, count: int) -> dict[str, Any]:
        places, effects = self.largest(count)
        result: dict[str, Any] = {"base_value": self.base}
        for rank, is_absent in enumerate(np.isnan(effects).T):
            chosen = pa.array(places[:, rank], mask=is_absent)
            result[f"reason_{rank + 1}"] = pa.array(self.columns).take(chosen)
            result[f"reason_{rank + 1}_effect"] = pa.array(effects[:, rank], mask=is_absent)
        return result


def explain(
    predictor: Predictor, cells: Cells, scores: np.ndarray, supporting: bool = False
) -> Explanation:
    """Computes each row's Shapley values. `scores` are the model's for these cells.

    With `supporting`, only the reasons that push towards the predicted class are listed.
    """
    (numbers, texts), card, directions = cells, predictor.card, None
    if supporting:
        if not card.label.classes:
            raise InputError("Supporting reasons need a predicted class, but this is a regression.")
        is_negative = (card.decide(scores) == 0) & (card.label.task == "binary")
        directions = np.where(is_negative, -1, 1)
    known, weights = list_coalitions(len(predictor.columns))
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
    return Explanation([*predictor.numbers, *predictor.texts], base, effects, directions)


@functools.cache
def list_coalitions(columns: int) -> tuple[np.ndarray, np.ndarray]:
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
