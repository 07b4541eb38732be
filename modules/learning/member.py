"""One trained part of a model: a network, or a set of boosted trees."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf

BATCH_CELLS = 100_000


class Outputs(NamedTuple):
    answers: tf.Tensor  # [n, heads, outputs]: probabilities, or one standardised value.
    suspicion: tf.Tensor  # [n, 1]: the log odds of a swapped row. [n, 0] without a detector.


@dataclass(frozen=True, eq=False)
class Member:
    name: str
    worst: int  # The worst condition of the rows that it was trained on.
    function: Callable[[tf.Tensor], Outputs]  # Of the matrix. It holds its weights as constants.
    weights: list[np.ndarray]
    held_out: Outputs  # For the `eval` sample, from before the member was trained on that too.
    size: str


def in_batches(function: Callable[[np.ndarray], Outputs], x: np.ndarray) -> Outputs:
    parts = map(function, np.array_split(x, 1 + x.size // BATCH_CELLS))
    return Outputs(*map(np.concatenate, zip(*parts, strict=True)))
