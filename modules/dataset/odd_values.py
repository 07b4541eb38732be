"""Finds values that a model cannot survive: rows of totals, wild labels and wild dates."""

import math

import numpy as np

from .sketches import QuantileSketch

LEAST_ROWS = 20
TAIL_ROWS = 100
LEAST_GAP = 4.0
SURPRISE = 9.0  # A gap this many times the tail's own comes by chance once in 8,000 tables.


def find_total(labels: QuantileSketch) -> float | None:
    """The label that is the sum of all the others, if there is one."""
    if labels.counts[labels.values != 0].sum() < LEAST_ROWS:
        return None
    largest = float(max(labels.values[0], labels.high, key=abs))
    slack = 1e-2 if labels.shift else 1e-3  # With a shift, the sketch has rounded its values.
    return (
        largest if math.isclose(labels.values @ labels.counts, 2 * largest, rel_tol=slack) else None
    )


def find_wild_labels(labels: QuantileSketch) -> list[float]:
    """A few labels that hold much of the variance, past a gap that their own tail cannot explain.

    In a tail, k times the log of the ratio of the k-th largest distance from the median to the next
    is exponentially distributed. Its mean, by Hill's estimator, is larger the longer the tail is.
    """
    distances = np.abs(labels.values - labels.quantiles(0.5))
    order = np.argsort(-distances)[: np.count_nonzero(distances)]
    distances, ranks = distances[order], labels.counts[order].cumsum()
    variance = (distances**2 * labels.counts[order]).cumsum()
    gaps, few = np.log(distances[:-1] / distances[1:]), max(5, labels.total // 100)
    for last in np.flatnonzero((gaps > math.log(LEAST_GAP)) & (ranks[:-1] <= few))[::-1]:
        rest = np.minimum(labels.counts[order[last + 1 :]][:TAIL_ROWS], TAIL_ROWS)
        tail = np.repeat(distances[last + 1 :][:TAIL_ROWS], rest)
        tail = np.log(tail[: min(TAIL_ROWS, max((ranks[-1] - ranks[last]) // 5, 10))])
        surprising = ranks[last] * gaps[last] > SURPRISE * np.mean(tail - tail[-1])
        if ranks[-1] >= LEAST_ROWS and surprising and variance[last] > 0.2 * variance[-1]:
            return labels.values[order[: last + 1]].tolist()
    return []


def find_wild_dates(times: QuantileSketch) -> list[float]:
    """Returns a few dates at either end that lie past a gap unlike any between the others.

    A wrong latest date does the more harm, as it passes for the present. Early rows are often
    sparse, so there a gap must be longer than the span of the other dates.
    """
    few = max(5, times.total // 100)
    if times.total < LEAST_ROWS or len(times.values) < 5:
        return []
    early = int(np.searchsorted(times.counts.cumsum(), few, side="right"))
    late = int(np.searchsorted(times.counts[::-1].cumsum(), few, side="right"))
    body = times.values[early : len(times.values) - late]
    if len(body) < 3:
        return []
    gaps, span, usual_gap = np.diff(times.values), np.ptp(body), np.diff(body).max()
    before = np.flatnonzero(gaps[:early] > max(span, 10 * usual_gap))
    after = np.flatnonzero(gaps > max(span / 10, min(10 * usual_gap, span)))
    after = after[after >= len(gaps) - late]
    first, last = before.max(initial=-1) + 1, after.min(initial=len(gaps))
    return [*times.values[:first].tolist(), *times.values[last + 1 :].tolist()]
