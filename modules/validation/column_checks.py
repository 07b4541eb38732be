"""Tells broken columns from ordinary change, by comparing two tables' summaries."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from itertools import combinations

from ..dataset.canonical import format_value
from ..dataset.roles import DROPPED
from ..dataset.table import Summary, Table
from ..settings.gates import CheckSettings, ValidationSettings
from . import measures
from .findings import Finding, resolve_check_settings
from .history import Usual
from .measures import allow_for_chance, measure_distance

MOST_PAIRED = 200  # Columns: each pair of them is compared.
SEASONAL = 1.25  # Earlier files have been this many times larger or smaller than the whole.


def list_watched_columns(old: Table, new: Table) -> list[str]:
    """The columns that the model may use, and a numeric label. New groups are always unknown,
    and a new partition has one value."""
    names = [*old.usable, old.target.name] if old.target.task == "regression" else old.usable
    group = old.split and old.split.by == "group" and old.split.column
    kept = [name for name in names if new.left_out.get(name) != DROPPED and name != group]
    kept = [name for name in kept if name not in new.partition_keys]
    return [name for name in kept if new.kinds.get(name) == old.kinds[name]]


def find_column_faults(
    old: Table,
    new: Table,
    domains: Mapping[str, Collection[str]],
    settings: ValidationSettings,
    usual: Callable[[str], Usual],
) -> Iterator[Finding]:
    """Yields at most one finding on the gaps, and one on the values, of each watched column.

    `usual` is asked only about suspect ones."""
    names = list_watched_columns(old, new)
    yield from (swapped := list(_find_swaps(old, new, names, settings, usual)))
    whole = {column.name for column in new.columns if column.integer}
    for name in (name for name in names if name not in [swap.column for swap in swapped]):
        before, after, kind = old.summaries[name], new.summaries[name], old.kinds[name]
        checks: list[Callable[..., Finding | None]] = []
        # One day's file has one date, but not on many more rows than any day had before.
        if kind != "datetime" or after.present > 5 * before.top_share * before.present:
            checks.append(_check_constant)
        if kind == "number" and not (name in whole and _counts_on(before, after)):
            checks += [_check_unit, _check_mixed_units]
        if kind == "text" and before.values:
            checks.append(partial(_check_categories, domain=domains.get(name)))
        given = name, before, after, resolve_check_settings(name, settings)
        for group in [_check_missing_jump], checks:
            found = (check(*given, Usual()) and check(*given, usual(name)) for check in group)
            if finding := next(filter(None, found), None):
                yield finding


def find_zone_faults(old: Table, new: Table) -> Iterator[Finding]:
    """Finds times that have lost or gained their offset, so that their hours have moved."""
    names = set(list_watched_columns(old, new))
    before = {column.name: column for column in old.columns if column.name in names}
    for column in (column for column in new.columns if column.name in before):
        was, now = set(before[column.name].zones), set(column.zones)
        lost, gained = "offset" in was, was == {"none"} and "offset" in now
        if now and not was & now and (lost or gained):
            yield Finding(
                check="changed_zone",
                column=column.name,
                expected=f"times {'with' if lost else 'without'} an offset, such as +02:00",
                found="times in UTC"
                if now == {"utc"}
                else f"them {'without' if lost else 'with'} one",
            )


def list_examples(summary: Summary, kind: str = "number") -> list[str]:
    typical = dict.fromkeys(summary.percentiles[10::20])
    return [format_value(value, kind) for value in typical] or list(summary.values)[:5]


def _check_missing_jump(
    name: str, old: Summary, new: Summary, limits: CheckSettings, usual: Usual
) -> Finding | None:
    share, noise = old.missing_share, measures.estimate_missing_noise(old, new)
    emptied = not (new.present or usual.emptied) and 1 - share > max(
        noise, 1 - limits.gone_constant
    )
    if new.missing_share - share <= limits.missing_jump + noise + usual.missing and not emptied:
        return None
    expected, found = f"{share:.0%} missing cells", f"{new.missing_share:.0%}"
    return Finding(check="missing_jump", column=name, expected=expected, found=found)


def _check_constant(
    name: str, old: Summary, new: Summary, limits: CheckSettings, usual: Usual
) -> Finding | None:
    if new.distinct != 1 or usual.constant or not 0 < old.top_share < limits.gone_constant:
        return None
    if old.top_share ** (new.present - 1) > 1e-6 or new.present < 20:
        return None
    expected, found = f"{old.distinct:,} different values", f"one value in {new.present:,} rows"
    return Finding(
        check="gone_constant",
        column=name,
        expected=expected,
        found=found,
        examples=list_examples(new),
    )


def _counts_on(old: Summary, new: Summary) -> bool:
    """Whether distinct whole numbers go on from where the old ones ended, as new ids do."""
    if not (old.present and new.present) or max(old.repeats, new.repeats) > 0.01:
        return False
    return old.percentiles[-1] <= new.percentiles[0] < 2 * old.percentiles[-1]


def _check_unit(
    name: str, old: Summary, new: Summary, limits: CheckSettings, usual: Usual
) -> Finding | None:
    """Finds a column whose unit has changed.

    A unit moves every quartile of the values' sizes the same way, or flips their sign.
    """
    flipped = measures.is_flipped(old, new) and not usual.flipped
    moved = (
        measures.measure_unit_factor(old, new, limits.changed_unit**0.25)
        >= limits.changed_unit * usual.factor
    )
    if usual.factor > SEASONAL:  # A season moves the bulk of the values, and a unit the tail too.
        moved &= measures.measure_tail_factor(old, new) >= limits.changed_unit * usual.factor
    if not (flipped or moved and not measures.is_only_shifted(old, new)):
        return None
    factor = new.magnitudes[50] / old.magnitudes[50] * (-1 if flipped else 1)
    return Finding(
        check="changed_unit",
        column=name,
        expected=f"values around {old.magnitudes[50] * (-1 if old.percentiles[95] < 0 else 1):.6g}",
        found=f"values {factor:.3g} times that, as if the unit had changed",
        examples=list_examples(new),
    )


def _check_mixed_units(
    name: str, old: Summary, new: Summary, limits: CheckSettings, usual: Usual
) -> Finding | None:
    """Finds a column in which a part of the rows has another unit.

    A part of the rows has a new unit if the values are a mix of the old ones and a multiple.
    """
    mix = measures.find_mix(old, new, usual.distance)
    if not mix or abs(math.log(mix.factor)) < math.log(limits.changed_unit * usual.factor):
        return None
    moved = new.magnitudes[-6::2] if mix.factor > 1 else new.magnitudes[1:6:2]
    return Finding(
        check="changed_unit",
        column=name,
        expected=f"values around {old.magnitudes[50]:.6g}",
        found=f"about {mix.share:.0%} of them {mix.factor:.2g} times as large, as in another unit",
        examples=[format_value(value, "number") for value in dict.fromkeys(moved)],
    )


def _check_categories(
    name: str,
    old: Summary,
    new: Summary,
    limits: CheckSettings,
    usual: Usual,
    domain: Collection[str] | None,
) -> Finding | None:
    unknown = [
        value for value in new.values if value not in old.values and value not in (domain or ())
    ]
    excess = measures.measure_unknown_excess(old, new, domain)
    broken = excess > limits.unknown_categories + usual.unknown
    if not (unknown and (broken or old.distinct <= len(old.values) and usual.unknown <= 0)):
        return None
    cells = measures.count_unknown_cells(old, new, domain)
    return Finding(
        check="unknown_categories" if broken else "new_categories",
        column=name,
        expected="known categories",
        found=f"unknown ones in {cells:,} of {new.present:,} cells",
        examples=unknown[:5],
        cells=cells - measures.estimate_unknown_cells(old, new),
        next_step="Map them with `replace` in the config, or run `tabrail schema accept`."
        if broken
        else "The next model learns them.",
    )


def _find_swaps(
    old: Table,
    new: Table,
    names: list[str],
    settings: ValidationSettings,
    usual: Callable[[str], Usual],
) -> Iterator[Finding]:
    """Finds pairs of columns that have each moved, and to where the other was."""
    moved, excess = {}, {}
    for name in names:
        before, after = old.summaries[name], new.summaries[name]
        limit = resolve_check_settings(name, settings).swapped_columns + allow_for_chance(
            before.rows, after.rows
        )
        if (own := measure_distance(before, after)) > limit:
            moved[name], excess[name] = own, own - limit
    furthest = set(sorted(moved, key=moved.__getitem__)[-MOST_PAIRED:])
    for pair in combinations(filter(furthest.__contains__, moved), 2):
        ways = pair, pair[::-1]
        crossed = old.kinds[pair[0]] == old.kinds[pair[1]] and all(
            measure_distance(new.summaries[name], old.summaries[other]) < moved[name] / 2
            for name, other in ways
        )
        if crossed and any(excess[name] > usual(name).distance for name in pair):
            for name, other in ways:
                yield Finding(
                    check="swapped_columns",
                    column=name,
                    expected="its own values",
                    found=f'those of "{other}", as if the two were swapped',
                    examples=list_examples(new.summaries[name], old.kinds[name]),
                )
