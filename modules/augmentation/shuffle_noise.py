"""Fills random cells from other rows."""

from collections.abc import Hashable
from typing import Any

from .backends import Arrays
from .base import BaseRandomCellTransform


class ShuffleNoise(BaseRandomCellTransform):
    """Writes the same column's value from another row of the batch into random cells.

    Each column draws its own donors. The arguments are those of `BaseRandomCellTransform`.

    >>> ShuffleNoise([0, 1], ["age"]).transform({"age": [31, 45]})
    {'age': array([45, 31])}
    """

    def replacement(self, name: Hashable, column: Any, backend: Arrays) -> Any:
        xp, rows = backend.xp, backend.rows(column)
        others = xp.maximum(xp.asarray(rows, dtype=float) - 1, 0.0)
        donors = xp.floor(backend.uniform((rows,)) * others)
        past_own = xp.asarray(donors >= xp.cumsum(xp.ones_like(donors)) - 1, dtype=float)
        return backend.take(column, xp.minimum(donors + past_own, others))
