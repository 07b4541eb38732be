"""Draws which cells are hit."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .backends import Arrays


class CellSampler:
    """Each row draws a count from `n_probs`, then that many distinct columns by `col_probs`."""

    def __init__(
        self, n_probs: Sequence[float], columns: int, col_probs: Sequence[float] | None
    ) -> None:
        counts = _check_weights("n_probs", n_probs)
        if not 2 <= len(counts) <= columns + 1:
            raise ValueError(
                f"n_probs must have 2 to len(cols) + 1 = {columns + 1} entries. Received: {n_probs}"
            )
        if abs(counts.sum() - 1) > 0.001 + 1e-12:
            raise ValueError(f"n_probs must sum to 1. Received: {n_probs}")
        weights = np.ones(columns) if col_probs is None else _check_weights("col_probs", col_probs)
        if len(weights) != columns:
            raise ValueError(f"col_probs must have one weight per column. Received: {col_probs}")
        most = max(counts.nonzero()[0][-1], 1)
        if np.count_nonzero(weights) < most:
            raise ValueError(
                f"col_probs needs {most} positive weights, as n_probs hits up to {most} cells in "
                f"a row. Received: {col_probs}"
            )
        self.n_probs, self.col_probs = counts / counts.sum(), weights / weights.sum()
        self._steps = np.cumsum(self.n_probs)[:most]
        # With equal weights and a binomial count, each cell is hit on its own.
        rate = self.n_probs @ np.arange(len(counts)) / columns
        independent = len(counts) > columns and np.allclose(
            self.n_probs, compute_binomial(columns, rate)
        )
        self._rate = rate if independent and np.ptp(weights) == 0 else None

    def sample(self, rows: Any, backend: Arrays) -> Any:
        """A boolean mask of shape [rows, columns]."""
        xp = backend.xp
        if self._rate is not None:
            return xp.transpose(backend.uniform((len(self.col_probs), rows)) < self._rate)
        hits = xp.sum(backend.uniform((rows, 1)) >= self._steps, axis=1, keepdims=True)
        # The k largest of p / -log(U) are k weighted draws without replacement. Ranking by
        # U ** z instead would be biased towards the heavy columns.
        draws = backend.uniform((rows, len(self.col_probs)))
        keys = self.col_probs / xp.log(draws + 1e-300)  # Negative, and 0 where p is 0.
        ranked = xp.concatenate([xp.sort(keys, axis=1), xp.zeros((rows, 1))], axis=1)
        return keys < xp.take_along_axis(ranked, hits, axis=1)


def compute_binomial(size: int, rate: float) -> np.ndarray:
    """The chance of each count of hits among `size` cells."""
    if not 0 < rate < 1:
        return 1.0 * (np.arange(size + 1) == size * round(rate))
    ways = np.array([-math.lgamma(k + 1) - math.lgamma(size - k + 1) for k in range(size + 1)])
    logs = ways + np.arange(size + 1) * math.log(rate / (1 - rate))
    chances = np.exp(logs - logs.max())
    return chances / chances.sum()


def _check_weights(name: str, values: Sequence[float]) -> np.ndarray:
    try:
        weights = np.asarray(values, dtype=float)
        if weights.ndim == 1 and np.isfinite(weights).all() and (weights >= 0).all():
            return weights
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{name} must be a list of non-negative numbers. Received: {values!r}")
