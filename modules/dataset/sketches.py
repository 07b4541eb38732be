"""Bounded summaries of a column whose result depends neither on row order nor on batching."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

MOST_VALUES = 8192


def merge_counts(
    keys: Sequence[np.ndarray], counts: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys of all parts in order, each with the sum of its counts."""
    joined = np.concatenate(keys)
    order = joined.argsort(kind="stable")  # It only has to merge parts that are in order.
    joined, is_first = joined[order], np.ones(len(order), bool)
    is_first[1:] = joined[1:] != joined[:-1]
    starts = is_first.nonzero()[0]
    return joined[starts], np.add.reduceat(np.concatenate(counts)[order], starts)


@dataclass
class QuantileSketch:
    """A float64 column's values with their counts: exact up to `MOST_VALUES` distinct values.

    Beyond that, values that differ only in their last `shift` bits count as the smallest of them.
    """

    values: np.ndarray
    counts: np.ndarray
    high: float
    shift: int = 0

    @classmethod
    def of(cls, numbers: np.ndarray) -> Self:
        return cls.counted(*np.unique(numbers[np.isfinite(numbers)] + 0.0, return_counts=True))

    @classmethod
    def counted(cls, values: np.ndarray, counts: np.ndarray) -> Self:
        """Builds a sketch from distinct values in order, and their counts."""
        return cls(values, counts, values[-1] if len(values) else -np.inf)._bounded()

    def __add__(self, other: Self) -> Self:
        both = merge_counts((self.values, other.values), (self.counts, other.counts))
        return type(self)(
            *both, max(self.high, other.high), max(self.shift, other.shift)
        )._bounded()

    def _bounded(self) -> Self:
        is_exact = not self.shift and len(self.values) <= MOST_VALUES
        if is_exact or not len(self.values):
            return self
        bits = self.values.view(np.uint64)
        changes, shift = bits[1:] ^ bits[:-1], self.shift
        if len(changes) >= MOST_VALUES:
            last_lost = np.partition(changes, -MOST_VALUES)[-MOST_VALUES]
            shift = max(shift, int(last_lost).bit_length())
        starts = np.r_[0, np.flatnonzero(changes >> np.uint64(shift)) + 1]
        return type(self)(
            self.values[starts], np.add.reduceat(self.counts, starts), self.high, shift
        )

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    def quantiles(self, shares: Any) -> np.ndarray:
        """The smallest values that reach the given shares of the rows. Zeros, if there are none."""
        shares = np.asarray(shares, float)
        if not len(self.values):
            return np.zeros(shares.shape)
        places = np.searchsorted(np.cumsum(self.counts), shares * self.total * (1 - 1e-12))
        return np.where(
            shares >= 1, self.high, self.values[np.minimum(places, len(self.values) - 1)]
        )

    def moments(self) -> tuple[float, float]:
        """The mean and the standard deviation."""
        if not len(self.values):
            return 0.0, 0.0
        mean = np.average(self.values, weights=self.counts)
        return float(mean), float(np.average((self.values - mean) ** 2, weights=self.counts) ** 0.5)


@dataclass
class DistinctSketch:
    """The `MOST_VALUES` smallest hashes with their counts: a fair sample of the distinct values."""

    hashes: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, hashes: np.ndarray) -> Self:
        return cls.counted(*np.unique(hashes, return_counts=True))

    @classmethod
    def counted(cls, hashes: np.ndarray, counts: np.ndarray) -> Self:
        """Builds a sketch from distinct hashes in any order, and their counts."""
        if len(hashes) > MOST_VALUES:
            kept = np.flatnonzero(hashes < np.partition(hashes, MOST_VALUES)[MOST_VALUES])
            hashes, counts = hashes[kept], counts[kept]
        order = hashes.argsort()
        return cls(hashes[order], counts[order])

    def __add__(self, other: Self) -> Self:
        hashes, counts = merge_counts((self.hashes, other.hashes), (self.counts, other.counts))
        return type(self)(hashes[:MOST_VALUES], counts[:MOST_VALUES])

    @property
    def estimate(self) -> int:
        """How many distinct values there are: exact while they all fit, then within about 1%."""
        if len(self.hashes) < MOST_VALUES:
            return len(self.hashes)
        return int(MOST_VALUES * 2.0**64 / float(self.hashes[-1]))

    @property
    def repeats(self) -> float:
        """The share of rows that repeat an earlier value."""
        return 1 - len(self.counts) / max(int(self.counts.sum()), 1)
