"""How far a column has moved between two summaries, beyond what chance would give."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ..dataset.table import Summary

LEAST_MIX_GAP = 0.12
COMMON_FACTORS = np.array([2.2046, 2.54, 3.2808, 10, 12, 24, 60, 100, 1000, 1024, 3600, 1e6])
QUARTILES = np.array([25, 50, 75])


def allow_for_chance(old_rows: int, new_rows: int) -> float:
    """A distance between two samples of one distribution that is passed 1 time in 10,000."""
    return 2.2 * math.sqrt(1 / max(old_rows, 1) + 1 / max(new_rows, 1))


def estimate_missing_noise(old: Summary, new: Summary) -> float:
    share = old.missing_share
    return 4 * math.sqrt(max(share * (1 - share), 1 / new.rows) * (1 / old.rows + 1 / new.rows))


def is_flipped(old: Summary, new: Summary) -> bool:
    """Whether nearly all values have changed their sign."""
    if allow_for_chance(old.nonzero, new.nonzero) > 0.49:
        return False
    signs = np.sign([*old.percentiles[5:96:90], *new.percentiles[5:96:90]])
    return bool(signs[0] == signs[1] == -signs[2] == -signs[3] != 0)


def measure_unit_factor(old: Summary, new: Summary, surely: float) -> float:
    """The least factor, up or down, by which every quartile of the values' sizes has moved.

    It is 1 unless some quartile has moved by the factor `surely` even at the edge of chance.
    """
    margin = math.ceil(100 * allow_for_chance(old.nonzero, new.nonzero))
    if margin >= 50:
        return 1.0
    before, after = np.array(old.magnitudes)[QUARTILES], np.array(new.magnitudes)
    ratios = after[QUARTILES] / before
    # Chance can put a quartile anywhere within the margin of its rank.
    least, most = (after[np.clip(QUARTILES + step, 0, 100)] / before for step in (-margin, margin))
    grew = ratios.min() if (least[margin < QUARTILES] > surely).any() else 1
    shrank = 1 / ratios.max() if (most[100 - margin > QUARTILES] < 1 / surely).any() else 1
    return float(max(grew, shrank, 1))


class Mix(NamedTuple):
    share: float
    factor: float


def find_mix(old: Summary, new: Summary, usual_gap: float) -> Mix | None:
    """Finds a share of the values that is scaled by one factor, if that explains a clear change.

    It must also explain it much better than a shift of all values, as in a season, would.
    """
    if not (old.magnitudes and new.magnitudes):
        return None
    before, after = np.log(old.magnitudes), np.log(new.magnitudes)
    points = np.r_[before, after, after - 1e-6] + 1e-9
    found = after.searchsorted(points) / len(after)
    kept = before.searchsorted(points) / len(before)
    gap, chance = np.abs(found - kept).max(), allow_for_chance(old.nonzero, new.nonzero)
    if gap < max(LEAST_MIX_GAP, chance + 1.25 * usual_gap):
        return None
    reach = np.linspace(after[0] - before[-1], after[-1] - before[0], 300)
    shifts = np.r_[reach, np.log(COMMON_FACTORS), -np.log(COMMON_FACTORS)]
    moved = before.searchsorted(points - shifts[:, None]) / len(before)
    shares = np.arange(0.15, 0.86, 0.05)[:, None, None]
    gaps = np.abs((1 - shares) * kept + shares * moved - found).max(axis=2)
    gaps[:, np.abs(shifts) < math.log(2)] = 1
    share, shift = np.unravel_index(gaps.argmin(), gaps.shape)
    rival = min(gap, np.abs(moved - found).max(axis=1).min())
    if gaps.min() > min(chance / 2 + 0.04, rival / 2):
        return None
    return Mix(float(shares[share, 0, 0]), math.exp(shifts[shift]))


def measure_tail_factor(old: Summary, new: Summary) -> float:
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


def count_unknown_cells(old: Summary, new: Summary, domain: Collection[str] | None = None) -> int:
    known = {*(domain or ()), *old.values}
    return new.present - sum(count for value, count in new.values.items() if value in known)


def _estimate_unknown_share(old: Summary) -> float:
    """Estimates the share of new values from those seen once, as Good and Turing do."""
    return 1 - sum(count for count in old.values.values() if count > 1) / max(old.present, 1)


def estimate_unknown_cells(old: Summary, new: Summary) -> int:
    """The most cells with an unknown category that rows like the old ones would have."""
    expected = _estimate_unknown_share(old) * new.present
    return round(expected + 4 * math.sqrt(expected * (1 + new.present / max(old.present, 1))))


def measure_unknown_excess(
    old: Summary, new: Summary, domain: Collection[str] | None = None
) -> float:
    """The share of cells with an unknown category, beyond the column's usual share."""
    if not (old.present and new.present):
        return 0.0
    return (
        count_unknown_cells(old, new, domain) / new.present
        - _estimate_unknown_share(old)
        - allow_for_chance(old.present, new.present) / 2
    )


def measure_rank_gap(one: Summary, other: Summary) -> float:
    """The largest gap in the share of the present numbers that lie under some value."""
    points = one.percentiles + other.percentiles
    ranks = [np.searchsorted(item.percentiles, points, side="right") for item in (one, other)]
    return np.abs(ranks[0] - ranks[1]).max() / 101


def measure_distance(one: Summary, other: Summary) -> float:
    """The largest gap in the share of a range of numbers, of common texts, or of missing cells."""
    gaps = [abs(one.missing_share - other.missing_share)]
    if one.percentiles and other.percentiles:
        present = math.sqrt(1 - max(one.missing_share, other.missing_share))
        gaps.append(present * measure_rank_gap(one, other))
    common = {*list(one.values)[:10], *list(other.values)[:10]}
    apart = [
        abs(one.values.get(v, 0) / one.rows - other.values.get(v, 0) / other.rows) for v in common
    ]
    return max(*gaps, *apart, sum(apart) / 2)


def measure_excess_distance(old: Summary, new: Summary) -> float:
    """Returns the distance less what chance allows. For numbers, gaps do not count."""
    if old.percentiles and new.percentiles:
        return measure_rank_gap(old, new) - allow_for_chance(old.present, new.present)
    return measure_distance(old, new) - allow_for_chance(old.rows, new.rows)
