"""Empties random cells."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .backends import Arrays
from .base import BaseRandomCellTransform


class FeatureDropout(BaseRandomCellTransform):
    """Writes a drop value into random cells.

    `drop_values` is None for missing, one value for all columns, or a list with one per column.
    The other arguments are those of `BaseRandomCellTransform`.

    >>> FeatureDropout([0, 1], ["age"], drop_values=-1).transform({"age": np.array([31, 45])})
    {'age': array([-1, -1])}
    """

    def __init__(
        self,
        n_probs: Sequence[float],
        cols: Sequence[Hashable],
        col_probs: Sequence[float] | None = None,
        drop_values: Any = None,
        data_fork: Hashable | None = None,
        *,
        seed: int | np.random.Generator | None = None,
    ) -> None:
        super().__init__(n_probs, cols, col_probs, data_fork, seed=seed)
        listed = isinstance(drop_values, list | tuple | np.ndarray)
        values = list(drop_values) if listed else [drop_values] * len(self.cols)
        if len(values) != len(self.cols) or isinstance(drop_values, dict | set):
            raise ValueError(
                f"drop_values must be one value, or a list of one per column ({len(self.cols)}). "
                f"Received: {drop_values!r}"
            )
        self.drop_values = dict(zip(self.cols, values, strict=True))

    def replacement(self, name: Hashable, column: Any, backend: Arrays) -> Any:
        return self.drop_values[name]
