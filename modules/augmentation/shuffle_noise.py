"""Fills random cells from other rows."""

from collections.abc import Hashable
from typing import Any

import numpy as np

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
        others = xp.asarray(rows - 1, dtype=np.int64)
        donors = xp.asarray(backend.uniform((rows,)) * xp.asarray(others, dtype=float), np.int64)
        # Each row draws among all but the last, and takes the last in place of itself.
        return backend.take(column, xp.where(donors == backend.places(rows), others, donors))
