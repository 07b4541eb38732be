"""Tells broken columns from ordinary change, by comparing two tables' summaries."""

import math
from collections.abc import Collection, Iterator, Mapping
from itertools import combinations

import numpy as np

from ..dataset.canonical import shown
from ..dataset.table import Summary, Table
from ..settings.gates import CheckSettings, ValidationSettings
from .findings import Finding, settings_for


def allowance(old_rows: int, new_rows: int) -> float:
    """A distance between two samples of one distribution that is passed 1 time in 10,000."""
    return 2.2 * math.sqrt(1 / max(old_rows, 1) + 1 / max(new_rows, 1))


def column_faults(
    old: Table, new: Table, domains: Mapping[str, Collection[str]], settings: ValidationSettings
) -> Iterator[Finding]:
    """At most one finding for each column that the model may use, and for a numeric label."""
    watched = [*old.usable, *[old.target.name] * (old.target.task == "regression")]
    shared = [name for name in watched if new.kinds.get(name) == old.kinds[name]]
    shared = [name for name in shared if new.left_out.get(name) != "dropped"]
    swapped = list(_swaps(old, new, shared, settings))
    yield from swapped
    whole = {column.name for column in new.columns if column.integer}
    for name in shared:
        before, after = old.summaries[name], new.summaries[name]
        limits, kind = settings_for(name, settings), old.kinds[name]
        finding = _missing_jump(name, before, after, limits)
        # One day's file has one date, but not on many more rows than any day had before.
        if kind != "datetime" or after.present > 5 * before.top_share * before.present:
            finding = finding or _gone_constant(name, before, after, limits)
        if kind == "number" and not (name in whole and _counts_on(before, after)):
            finding = finding or _changed_unit(name, before, after, limits)
        if kind == "text" and before.values:
            finding = finding or _categories(name, before, after, domains.get(name), limits)
        if finding and name not in [swap.column for swap in swapped]:
            yield finding


def examples(summary: Summary, kind: str = "number") -> list[str]:
    typical = dict.fromkeys(summary.percentiles[10::20])
    return [shown(value, kind) for value in typical] or list(summary.values)[:5]


def _missing_jump(name: str, old: Summary, new: Summary, limits: CheckSettings) -> Finding | None:
    rise, share = new.missing_share - old.missing_share, old.missing_share
    noise = 4 * math.sqrt(max(share * (1 - share), 1 / new.rows) * (1 / old.rows + 1 / new.rows))
    emptied = not new.present and 1 - share > max(noise, 1 - limits.gone_constant)
    if rise <= limits.missing_jump + noise and not emptied:
        return None
    expected, found = f"{share:.0%} missing cells", f"{new.missing_share:.0%}"
    return Finding(check="missing_jump", column=name, expected=expected, found=found)


def _gone_constant(name: str, old: Summary, new: Summary, limits: CheckSettings) -> Finding | None:
    if new.distinct != 1 or not 0 < old.top_share < limits.gone_constant:
        return None
    if old.top_share ** (new.present - 1) > 1e-6 or new.present < 20:
        return None
    expected, found = f"{old.distinct:,} different values", f"one value in {new.present:,} rows"
    return Finding(
        check="gone_constant", column=name, expected=expected, found=found, examples=examples(new)
    )


def _counts_on(old: Summary, new: Summary) -> bool:
    """Whether distinct whole numbers go on from where the old ones ended, as new ids do."""
    if not (old.present and new.present) or max(old.repeats, new.repeats) > 0.01:
        return False
    return old.percentiles[-1] <= new.percentiles[0] < 2 * old.percentiles[-1]


def _changed_unit(name: str, old: Summary, new: Summary, limits: CheckSettings) -> Finding | None:
    """A unit moves every quartile of the values' sizes the same way, or flips their sign."""
    margin = math.ceil(100 * allowance(old.nonzero, new.nonzero))
    if margin >= 50:
        return None
    before, after = np.array(old.magnitudes), np.array(new.magnitudes)
    quartiles = np.array([25, 50, 75])
    ratios = after[quartiles] / before[quartiles]
    # Chance can put a quartile anywhere within the margin of its rank.
    least, most = (
        after[np.clip(quartiles + step, 0, 100)] / before[quartiles] for step in (-margin, margin)
    )
    inside = (quartiles > margin), (quartiles < 100 - margin)
    surely = limits.changed_unit**0.25
    grew = ratios.min() >= limits.changed_unit and (least[inside[0]] > surely).any()
    shrank = ratios.max() <= 1 / limits.changed_unit and (most[inside[1]] < 1 / surely).any()
    signs = np.sign([old.percentiles[5], old.percentiles[95], *new.percentiles[5:96:90]])
    flipped = signs[0] == signs[1] == -signs[2] == -signs[3] != 0
    if not (flipped or grew or shrank):
        return None
    factor = np.median(ratios) * (-1 if flipped else 1)
    return Finding(
        check="changed_unit",
        column=name,
        expected=f"values around {-before[50] if signs[1] < 0 else before[50]:.6g}",
        found=f"values {factor:.3g} times that, as if the unit had changed",
        examples=examples(new),
    )


def _categories(
    name: str, old: Summary, new: Summary, domain: Collection[str] | None, limits: CheckSettings
) -> Finding | None:
    unknown = {v: n for v, n in new.values.items() if v not in (domain or old.values)}
    if not new.present or (new.values and not unknown):
        return None
    cells = new.present - sum(new.values.values()) + sum(unknown.values())
    share = cells / new.present
    # Good-Turing: values seen once, or not kept, foretell the share of new ones.
    usual = 1 - sum(count for count in old.values.values() if count > 1) / old.present
    limit = usual + limits.unknown_categories + allowance(old.present, new.present) / 2
    if share <= limit and old.distinct > len(old.values):
        return None
    finding = Finding(
        check="unknown_categories",
        column=name,
        expected="known categories",
        found=f"unknown ones in {cells:,} of {new.present:,} cells",
        examples=list(unknown)[:5],
        next_step="Map them with `replace` in the config, or run `tabrail schema accept`.",
    )
    if share <= limit:
        finding.check, finding.next_step = "new_categories", "The next model learns them."
    return finding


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


def _swaps(
    old: Table, new: Table, names: list[str], settings: ValidationSettings
) -> Iterator[Finding]:
    """Pairs of columns that have each moved, and to where the other was."""
    moved = {}
    for name in names:
        before, after = old.summaries[name], new.summaries[name]
        limit = settings_for(name, settings).swapped_columns + allowance(before.rows, after.rows)
        if (own := distance(before, after)) > limit:
            moved[name] = own
    for pair in combinations(moved, 2):
        ways = pair, pair[::-1]
        if old.kinds[pair[0]] == old.kinds[pair[1]] and all(
            distance(new.summaries[name], old.summaries[other]) < moved[name] / 2
            for name, other in ways
        ):
            for name, other in ways:
                yield Finding(
                    check="swapped_columns",
                    column=name,
                    expected="its own values",
                    found=f'those of "{other}", as if the two were swapped',
                    examples=examples(new.summaries[name], old.kinds[name]),
                )
