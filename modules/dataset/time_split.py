"""Chooses the times at which `eval` and `test` start.

A retrained model is judged on the rows that have come since the version in service learned its
last. Both models have then learned the same period, and `test` reaches as far ahead as the next
model will have to answer.
"""

import numpy as np

from ..reading.limits import MAX_NUMBER
from .sketches import QuantileSketch
from .table import Label, SplitRule

LEAST_TEST_ROWS = 100
LEAST_RARE_ROWS = 20  # Of a binary label's rarer class, in `test`.
LEAST_EVAL_ROWS = 500
MOST_TEST_SHARE = 0.25


def cut_in_time(
    rule: SplitRule, times: QuantileSketch, served: SplitRule | None, label: Label | None
) -> SplitRule:
    """Turns the rule's cuts from shares into times. `served` is the rule of the served version."""
    train_end, eval_end = rule.cuts
    eval_rows, test_rows = np.array([min(eval_end, 1) - train_end, 1 - eval_end]) * times.total
    learns_test, test_start, last, horizon = eval_end < 1, 2 * MAX_NUMBER, float(times.high), 0.0
    if learns_test:
        test_start = _find_start_of_latest(times, test_rows, earliest=2)
        alike = served and served.columns == rule.columns and served.shares in (rule.shares, ())
        if served and alike and served.learned_until is not None:
            least = min(_count_least_test_rows(label), 0.9 * test_rows)
            test_start = _follow_served(times, served, least, test_start)
            as_long = _count_from(times, test_start) * eval_rows / test_rows
            eval_rows = min(eval_rows, max(as_long, LEAST_EVAL_ROWS))
            horizon = max(last - served.learned_until, 0) or served.horizon
    earlier = times.values < test_start
    before = QuantileSketch(times.values[earlier], times.counts[earlier], test_start)
    eval_start = (
        _find_start_of_latest(before, eval_rows, earliest=1) if earlier.any() else test_start
    )
    changes = {
        "cuts": (eval_start, test_start),
        "learned_until": last,
        "horizon": horizon or last - (test_start if learns_test else eval_start),
        "learns_test": learns_test,
    }
    return rule.model_copy(update=changes)


def _follow_served(times: QuantileSketch, served: SplitRule, least: float, usual: float) -> float:
    """Returns the time up to which a model of the served version has learned, or else `usual`.

    If too few rows have come since the pushed model, that is the judged model's time.
    """
    assert served.learned_until is not None
    after_served = float(np.nextafter(served.learned_until, np.inf))
    most = max(MOST_TEST_SHARE * times.total, _count_from(times, usual))
    for start in after_served, served.cuts[1]:
        if least <= _count_from(times, start) <= most and (times.values < start).sum() > 1:
            return start
    return usual


def _count_least_test_rows(label: Label | None) -> float:
    if label and label.task == "binary":
        return max(LEAST_TEST_ROWS, LEAST_RARE_ROWS / (min(label.class_shares) or 1))
    return LEAST_TEST_ROWS


def _count_from(times: QuantileSketch, start: float) -> int:
    return int(times.counts[times.values >= start].sum())


def _find_start_of_latest(times: QuantileSketch, rows: float, earliest: int) -> float:
    """Returns the time from which there are about this many rows, after `earliest` other times."""
    left = times.counts[::-1].cumsum()[::-1]
    place = max(int(np.argmin(np.abs(left - rows))), earliest)
    return float(times.values[min(place, len(left) - 1)])
