"""How far a column has moved between two summaries, beyond what chance would give."""

import math
from collections.abc import Collection

import numpy as np

from ..dataset.table import Summary

QUARTILES = np.array([25, 50, 75])


def allowance(old_rows: int, new_rows: int) -> float:
    """A distance between two samples of one distribution that is passed 1 time in 10,000."""
    return 2.2 * math.sqrt(1 / max(old_rows, 1) + 1 / max(new_rows, 1))


def missing_noise(old: Summary, new: Summary) -> float:
    share = old.missing_share
    return 4 * math.sqrt(max(share * (1 - share), 1 / new.rows) * (1 / old.rows + 1 / new.rows))


def is_flipped(old: Summary, new: Summary) -> bool:
    """Whether nearly all values have changed their sign."""
    if allowance(old.nonzero, new.nonzero) > 0.49:
        return False
    signs = np.sign([*old.percentiles[5:96:90], *new.percentiles[5:96:90]])
    return bool(signs[0] == signs[1] == -signs[2] == -signs[3] != 0)


def unit_factor(old: Summary, new: Summary, surely: float) -> float:
    """The least factor, up or down, by which every quartile of the values' sizes has moved.

    It is 1 unless some quartile has moved by the factor `surely` even at the edge of chance.
    """
    margin = math.ceil(100 * allowance(old.nonzero, new.nonzero))
    if margin >= 50:
        return 1.0
    before, after = np.array(old.magnitudes)[QUARTILES], np.array(new.magnitudes)
    ratios = after[QUARTILES] / before
    # Chance can put a quartile anywhere within the margin of its rank.
    least, most = (after[np.clip(QUARTILES + step, 0, 100)] / before for step in (-margin, margin))
    grew = ratios.min() if (least[margin < QUARTILES] > surely).any() else 1
    shrank = 1 / ratios.max() if (most[100 - margin > QUARTILES] < 1 / surely).any() else 1
    return float(max(grew, shrank, 1))


def tail_factor(old: Summary, new: Summary) -> float:
    """The factor by which the largest values have moved the same way as the median."""
    if min(old.nonzero, new.nonzero) < 200:  # With fewer, the tail is a few cells.
        return math.inf
    ratio = new.magnitudes[98] / old.magnitudes[98]
    return ratio if new.magnitudes[50] > old.magnitudes[50] else 1 / ratio


def is_only_shifted(old: Summary, new: Summary) -> bool:
    """Whether the values keep their spread and overlap the old ones, as in a new season.

    A new unit stretches the spread too or, like kelvins for degrees, leaves the old range.
    """
    (low, high), (new_low, new_high) = old.percentiles[2:99:96], new.percentiles[2:99:96]
    stretch = (
        abs(math.log((new_high - new_low) / (high - low)))
        if high > low and new_high > new_low
        else math.inf
    )
    growth = abs(math.log(new.magnitudes[50] / old.magnitudes[50]))
    return new_low <= high and low <= new_high and stretch < growth / 2


def unknown_cells(old: Summary, new: Summary, domain: Collection[str] | None = None) -> int:
    known = {*(domain or ()), *old.values}
    return new.present - sum(count for value, count in new.values.items() if value in known)


def unknown_excess(old: Summary, new: Summary, domain: Collection[str] | None = None) -> float:
    """The share of cells with an unknown category, beyond the column's usual share."""
    if not (old.present and new.present):
        return 0.0
    # Good-Turing: values seen once, or not kept, foretell the share of new ones.
    usual = 1 - sum(count for count in old.values.values() if count > 1) / old.present
    return (
        unknown_cells(old, new, domain) / new.present
        - usual
        - allowance(old.present, new.present) / 2
    )


def rank_gap(one: Summary, other: Summary) -> float:
    """The largest gap in the share of the present numbers that lie under some value."""
    points = one.percentiles + other.percentiles
    ranks = [np.searchsorted(item.percentiles, points, side="right") for item in (one, other)]
    return np.abs(ranks[0] - ranks[1]).max() / 101


def distance(one: Summary, other: Summary) -> float:
    """The largest gap in the share of a range of numbers, of common texts, or of missing cells."""
    gaps = [abs(one.missing_share - other.missing_share)]
    if one.percentiles and other.percentiles:
        present = math.sqrt(1 - max(one.missing_share, other.missing_share))
        gaps.append(present * rank_gap(one, other))
    common = {*list(one.values)[:10], *list(other.values)[:10]}
    apart = [
        abs(one.values.get(v, 0) / one.rows - other.values.get(v, 0) / other.rows) for v in common
    ]
    return max(*gaps, *apart, sum(apart) / 2)


def excess_distance(old: Summary, new: Summary) -> float:
    """Between the cells that are present, if they are numbers."""
    if old.percentiles and new.percentiles:
        return rank_gap(old, new) - allowance(old.present, new.present)
    return distance(old, new) - allowance(old.rows, new.rows)
