"""Measures how well one column's groups predict the label."""

import numpy as np


def measure_explained_share(groups: np.ndarray, truth: np.ndarray, numeric: bool) -> float:
    """Returns the leave-one-out R² of the group means: for classes, of their one-hot vectors."""

    def measure_errors(groups: np.ndarray) -> np.ndarray:
        others = np.bincount(groups)[groups] - 1.0
        with np.errstate(invalid="ignore", divide="ignore"):
            if numeric:
                return (truth - (np.bincount(groups, truth)[groups] - truth) / others) ** 2
            cells, place, counts = np.unique(
                groups << 16 | truth, return_inverse=True, return_counts=True
            )
            own = counts[place]
            squares = np.bincount(cells >> 16, counts**2.0)[groups] - 2 * own + 1
            return 1 - 2 * (own - 1) / others + squares / others**2

    plain, grouped = measure_errors(np.zeros_like(groups)), measure_errors(groups)
    total = np.where(np.isfinite(grouped), grouped, plain).sum()
    return float(1 - total / plain.sum()) if plain.sum() > 0 else 0.0
