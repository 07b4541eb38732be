"""The contract between preprocessing and the network: one float32 matrix, and what it holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

Task = Literal["binary", "multiclass", "regression"]

MISSING_POSITION = -1.0
MISSING_CATEGORY = 0
KEYS = 2**23  # float32 holds every whole number below it.
ANSWER_SCALES = {"binary": 2, "multiclass": 6, "regression": 1}
"""A word model's answers are divided by this, to be of a size that suits the networks."""
_MISSING = {
    "position": MISSING_POSITION,
    "category": MISSING_CATEGORY,
    "bag": 0,
    "key": 0,
    "dense": math.inf,
}


@dataclass(frozen=True)
class Feature:
    """One input of the model: `width` adjacent values of the matrix, made from `columns`.

    - position: a place in [0, size - 1] along a number's bins, whole at the bin edges, or
      `MISSING_POSITION`. With `cyclic`, the last bin is a neighbour of the first.
    - category: a whole number below `size`. 0 is missing, 1 is unseen, and the known values follow
      from the most frequent down.
    - bag: `width` hashed words below `size`, padded with 0.
    - dense: `width` plain numbers, used as they are.
    - key: a hash below `KEYS`, or 0 for missing. Only target encodings read it, never a network.
    """

    name: str
    kind: Literal["position", "category", "bag", "dense", "key"]
    columns: tuple[str, ...]
    size: int = 0
    width: int = 1
    cyclic: bool = False
    timeline: bool = False  # Whether it is the place in time that the rows were split by.
    monotone: int = 0  # 1 if the answer must never fall as it grows, and -1 if it must never rise.
    answers: bool = False  # Whether it holds the answers of a word model that reads prose.

    @property
    def vectors(self) -> int:
        """How many embeddings stand for it."""
        return {"dense": self.width, "key": 0}.get(self.kind, 1)

    @property
    def missing(self) -> float:
        """Its first value when its cell is missing. For a dense feature, infinity."""
        return _MISSING[self.kind]


def compute_offsets(features: Sequence[Feature]) -> list[int]:
    """Where each feature starts in the matrix, and last the matrix's width."""
    return [0, *accumulate(feature.width for feature in features)]


def mark_undated(features: Sequence[Feature]) -> list[bool]:
    """Whether each feature is made from a column that holds no dates."""
    dated = {feature.columns for feature in features if feature.cyclic}
    return [feature.columns not in dated for feature in features]
