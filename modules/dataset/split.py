"""Puts each row in `train` (0), `eval` (1) or `test` (2)."""

import numpy as np
import pyarrow as pa

from ..errors import InputError
from ..settings.config import Config
from ..settings.rows import SplitSettings
from .auto_split import choose_split
from .canonical import as_floats, hash_rows, mix_bits
from .file_sample import FileSample
from .identity import repeats_by_chance, splits_by_key
from .roles import ID_LIKE
from .sketches import DistinctSketch
from .table import SPLITS, SplitRule, Table

GOLDEN_STEP = np.uint64(0x9E3779B97F4A7C15)
# A small table's default shares are raised to give this many rows, up to the second figure.
LEAST_EVAL = 25, 0.15
LEAST_TEST = 50, 0.3


def choose_rule(table: Table, config: Config, sample: FileSample, own_test: bool) -> SplitRule:
    """Returns the rule, with shares as its cuts. `cut_in_time` completes a time split.

    The workspace's rule keeps its columns for as long as they all exist. With `own_test`, the
    user's files are `test`, and the rule divides the others in two.
    """
    settings, kept = config.split, table.contract.split
    fixed = kept if kept and _applies(kept, table) else None
    by, name, measured = settings.by, settings.column, False
    is_open = by == "auto" and not (kept or own_test)
    if by == "auto" and fixed and fixed.column:
        by, name, measured = fixed.by, fixed.column, fixed.measured  # type: ignore[assignment]
    elif is_open and (choice := choose_split(table, sample, config.weight)):
        by, name, measured = choice.by, choice.column, True  # type: ignore[assignment]
        table.notes.append(
            f'Split by {by} on "{name}", since {choice.reason}. To override, set split.by to hash.'
        )
    rows = next(iter(table.summaries.values())).rows
    if name and by == "group":  # A group's rows err together, so a verdict needs many groups.
        rows = min(rows, max(table.summaries[table.find(name, "split.column")].distinct // 2, 1))
    cuts = _cut_shares(settings, rows, own_test)
    if name is None:
        if fixed and not fixed.column and not (config.key and fixed.by == "hash"):
            return SplitRule(by=fixed.by, columns=fixed.columns, cuts=cuts)
        names = table.key if config.key or splits_by_key(table, sample) else table.usable
        return SplitRule(by="hash", columns={n: table.kinds[n] for n in sorted(names)}, cuts=cuts)
    name = table.find(name, "split.column")
    rule = SplitRule(by=by, columns={name: table.kinds[name]}, cuts=cuts, measured=measured)
    if by == "time":
        _require_times(table, name, measured)
        rule.shares = settings.train, settings.eval, settings.test
    elif measured and name in table.usable:
        table.left_out[name] = ID_LIKE
    return rule


def _cut_shares(settings: SplitSettings, rows: int, own_test: bool) -> tuple[float, float]:
    """Returns the shares of the rows before `eval` and before `test`."""
    shares, usual = [settings.train, settings.eval, settings.test], SplitSettings()
    if shares == [usual.train, usual.eval, usual.test]:
        for place, (least, most) in (1, LEAST_EVAL), (2, LEAST_TEST):
            shares[place] = float(np.clip(least / rows, shares[place], most))
        shares[0] = 1 - shares[1] - shares[2]
    if own_test:
        return round(shares[0] / (shares[0] + shares[1]), 12), 2.0
    return round(shares[0] / sum(shares), 12), round(1 - shares[2] / sum(shares), 12)


def _require_times(table: Table, name: str, measured: bool) -> None:
    if table.kinds[name] == "text":
        raise InputError(f'split.column: "{name}" holds text, but must hold times or numbers.')
    summary = table.summaries[name]
    if summary.missing and not (measured and summary.present):
        raise InputError(
            f'split.column: {summary.missing:,} rows have no "{name}". Fill them in, or leave them '
            f"out with `cleaning.keep_if: {{{name}: {{present: true}}}}`."
        )


def _applies(rule: SplitRule, table: Table) -> bool:
    return rule.columns.items() <= table.kinds.items()


def hash_split_keys(batch: pa.RecordBatch, rule: SplitRule, label: str | None = None) -> np.ndarray:
    """The hash that decides a row's side. For `copies`, the batch must hold all copies of a row."""
    if rule.by != "copies":
        return hash_rows(batch, list(rule.columns))
    hashes = hash_rows(batch, [*rule.columns, *filter(None, [label])])
    order = np.argsort(hashes, kind="stable")
    ranks = np.empty(len(order), np.uint64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(hashes[order], hashes[order])
    # The k-th copy keeps its side as more copies arrive, and any run of copies is dealt evenly.
    return mix_bits(hashes) + ranks * GOLDEN_STEP


def assign_sides(batch: pa.RecordBatch, rule: SplitRule, hashes: np.ndarray) -> np.ndarray:
    if rule.by != "time":
        return np.searchsorted(rule.cuts, hashes / 2.0**64, side="right")
    times = np.nan_to_num(
        as_floats(batch[rule.column]), nan=-np.inf
    )  # A row without one is `train`.
    return np.searchsorted(rule.cuts, times, side="right")


def needs_dealing(table: Table, sample: FileSample, distinct: DistinctSketch) -> bool:
    """Whether the copies of each row must be dealt out to all splits, to make those fair.

    That is only for rows that are equal by chance. True copies would give their labels away.
    """
    rule, rows = table.split, table.rows
    if not rule or rule.by != "hash":
        return False
    counts = np.array([rows[split] for split in SPLITS]) * [1, 1, rule.cuts[1] < 1]
    total = counts.sum()
    wanted = np.diff(np.minimum([0, *rule.cuts, 1], 1)) * total
    off = np.abs(counts - wanted)
    lopsided = (off > 0.3 * wanted + 4 * np.sqrt(wanted)).any()
    few = distinct.estimate < min(300, sum(rows.values()) / 3)
    return bool(lopsided or few) and repeats_by_chance(table, sample)
