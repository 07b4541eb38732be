"""Puts each row in `train` (0), `eval` (1) or `test` (2)."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from ..errors import InputError
from ..reading.limits import MAX_NUMBER
from ..settings.rows import SplitSettings
from .auto_split import choose_split
from .canonical import floats, mix, row_hashes
from .roles import ID_LIKE
from .sketches import DistinctSketch, QuantileSketch
from .table import SPLITS, SplitRule, Table

EVAL_PERIODS = 10
GOLDEN_STEP = np.uint64(0x9E3779B97F4A7C15)


def choose_rule(
    table: Table,
    settings: SplitSettings,
    sketches: Mapping[str, QuantileSketch],
    sample: pa.RecordBatch,
    own_test: bool,
) -> SplitRule:
    """The workspace's rule keeps its columns for as long as they all exist.

    With `own_test`, the user's files are `test`, and the rule divides the others in two.
    """
    fixed = (
        table.contract.split
        if table.contract.split and _applies(table.contract.split, table)
        else None
    )
    by, name, measured = settings.by, settings.column, False
    if by == "auto" and fixed and fixed.column:
        by, name, measured = fixed.by, fixed.column, fixed.measured  # type: ignore[assignment]
    elif (
        by == "auto"
        and not (table.contract.split or own_test)
        and (choice := choose_split(table, sample))
    ):
        by, name, measured = choice.by, choice.column, True  # type: ignore[assignment]
        table.notes.append(
            f'Split by {by} on "{name}", since a random split would hide about '
            f"{choice.optimism:.0%} of the error on new data. To override, set split.by to hash."
        )
    shares = np.cumsum([settings.train, settings.eval, settings.test * (not own_test)])
    cuts = tuple((shares[:2] / shares[2]).round(12) + [0, own_test])
    if name is None:
        if fixed and not fixed.column:
            return SplitRule(by=fixed.by, columns=fixed.columns, cuts=cuts)
        return SplitRule(
            by="hash", columns={n: table.kinds[n] for n in sorted(table.usable)}, cuts=cuts
        )
    name = table.find(name, "split.column")
    rule = SplitRule(by=by, columns={name: table.kinds[name]}, cuts=cuts, measured=measured)
    if by == "time":
        if name not in sketches:
            raise InputError(f'split.column: "{name}" holds text, but must hold times or numbers.')
        if (missing := table.summaries[name].missing) and not measured:
            raise InputError(
                f'split.column: {missing:,} rows have no "{name}". Fill them in, or leave them out '
                f"with `cleaning.keep_if: {{{name}: {{present: true}}}}`."
            )
        _cut_in_time(rule, sketches[name])
    elif measured and name in table.usable:
        table.left_out[name] = ID_LIKE
    return rule


def _cut_in_time(rule: SplitRule, times: QuantileSketch) -> None:
    """`test` is the latest rows. `eval` is earlier periods, so `train` reaches up to `test`."""
    before_test = min(rule.cuts[1], 1)
    width = before_test - rule.cuts[0]
    count = int(np.clip(len(times.values) * width // 2, 1, EVAL_PERIODS))
    starts = (np.arange(count) + 0.5) * before_test / count - width / count / 2
    rule.eval_periods = times.quantiles(
        np.c_[starts, starts + width / count].ravel() + 1e-9
    ).tolist()
    start = float(times.quantiles(before_test + 1e-9)) if rule.cuts[1] < 1 else 2 * MAX_NUMBER
    rule.cuts = start, start


def _applies(rule: SplitRule, table: Table) -> bool:
    return rule.columns.items() <= table.kinds.items()


def keys(batch: pa.RecordBatch, rule: SplitRule, label: str | None = None) -> np.ndarray:
    """The hash that decides a row's side. For `copies`, the batch must hold all copies of a row."""
    if rule.by != "copies":
        return row_hashes(batch, list(rule.columns))
    hashes = row_hashes(batch, [*rule.columns, *filter(None, [label])])
    order = np.argsort(hashes, kind="stable")
    ranks = np.empty(len(order), np.uint64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(hashes[order], hashes[order])
    # The k-th copy keeps its side as more copies arrive, and any run of copies is dealt evenly.
    return mix(hashes) + ranks * GOLDEN_STEP


def sides(batch: pa.RecordBatch, rule: SplitRule, hashes: np.ndarray) -> np.ndarray:
    if rule.by != "time":
        return np.searchsorted(rule.cuts, hashes / 2.0**64, side="right")
    times = np.nan_to_num(floats(batch[rule.column]), nan=-np.inf)  # A row without one is `train`.
    in_eval = np.searchsorted(rule.eval_periods, times, side="right") % 2
    return np.maximum(np.searchsorted(rule.cuts, times, side="right"), in_eval)


def is_unfair(rule: SplitRule, rows: Mapping[str, int], distinct: DistinctSketch) -> bool:
    """Whether so many rows are equal that whole groups of copies cannot make fair splits."""
    if rule.by != "hash":
        return False
    counts = np.array([rows[split] for split in SPLITS]) * [1, 1, rule.cuts[1] < 1]
    total = counts.sum()
    wanted = np.diff(np.minimum([0, *rule.cuts, 1], 1)) * total
    off = np.abs(counts - wanted)
    lopsided = (off > 0.3 * wanted + 4 * np.sqrt(wanted)).any()
    return bool(lopsided or distinct.estimate < min(300, sum(rows.values()) / 3))


def held_out_by(earlier: SplitRule, batch: pa.RecordBatch, table: Table) -> np.ndarray:
    """Which of the table's `test` rows were in `test` under the `earlier` rule too."""
    if earlier.by == "copies":
        return np.full(batch.num_rows, earlier == table.split)
    return sides(batch, earlier, keys(batch, earlier)) == 2
