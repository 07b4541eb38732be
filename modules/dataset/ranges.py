"""Tells a number that is far outside the training data from one that merely sets a new record."""

from typing import NamedTuple, Self

from .table import Summary

MARGIN = 0.25  # Of the range.
TAILS = 4  # Or this many times the length of the last hundredth, as a long tail goes on.


class Range(NamedTuple):
    low: float
    high: float
    far_below: float
    far_above: float

    @classmethod
    def of(cls, summary: Summary) -> Self:
        low, second, *_, last_but_one, high = summary.percentiles
        below, above = (
            max(MARGIN * (high - low), TAILS * tail) for tail in (second - low, high - last_but_one)
        )
        return cls(low, high, low - below, high + above)
