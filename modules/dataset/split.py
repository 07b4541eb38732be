"""Puts each row in `train` (0), `eval` (1) or `test` (2)."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from ..errors import InputError
from ..settings.rows import SplitSettings
from .canonical import floats, mix, row_hashes
from .sketches import DistinctSketch, QuantileSketch
from .table import SPLITS, SplitRule, Table

GOLDEN_STEP = np.uint64(0x9E3779B97F4A7C15)


def choose_rule(
    table: Table,
    settings: SplitSettings,
    fixed: SplitRule | None,
    sketches: Mapping[str, QuantileSketch],
) -> SplitRule:
    """`fixed` is the workspace's rule, whose columns are kept for as long as they all exist."""
    shares = np.cumsum([settings.train, settings.eval, settings.test])
    cuts = tuple((shares[:2] / shares[2]).round(12))
    if settings.column is None:
        columns = {name: table.kinds[name] for name in sorted(table.usable)}
        if fixed and fixed.by in ("hash", "copies") and _applies(fixed, table):
            return SplitRule(by=fixed.by, columns=fixed.columns, cuts=cuts)
        return SplitRule(by="hash", columns=columns, cuts=cuts)
    name = table.find(settings.column, "split.column")
    if settings.by == "time":
        if name not in sketches:
            raise InputError(f'split.column: "{name}" holds text, but must hold times or numbers.')
        if missing := table.summaries[name].missing:
            raise InputError(
                f'split.column: {missing:,} rows have no "{name}". Fill them in, or leave them out '
                f"with `cleaning.keep_if: {{{name}: {{present: true}}}}`."
            )
        cuts = tuple(sketches[name].quantiles(np.array(cuts) + 1e-9))
    return SplitRule(by=settings.by, columns={name: table.kinds[name]}, cuts=cuts)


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
    places = floats(batch[next(iter(rule.columns))]) if rule.by == "time" else hashes / 2.0**64
    return np.searchsorted(rule.cuts, places, side="right")


def is_unfair(rule: SplitRule, rows: Mapping[str, int], distinct: DistinctSketch) -> bool:
    """Whether so many rows are equal that whole groups of copies cannot make fair splits."""
    if rule.by != "hash":
        return False
    total = sum(rows.values())
    wanted = np.diff([0, *rule.cuts, 1]) * total
    off = np.abs([rows.get(split, 0) for split in SPLITS] - wanted)
    lopsided = (off > 0.3 * wanted + 4 * np.sqrt(wanted)).any()
    return bool(lopsided or distinct.estimate < min(300, total / 3))


def held_out_by(earlier: SplitRule, batch: pa.RecordBatch, table: Table) -> np.ndarray:
    """Which of the table's `test` rows were in `test` under the `earlier` rule too."""
    if earlier.by == "copies":
        return np.full(batch.num_rows, earlier == table.split)
    return sides(batch, earlier, keys(batch, earlier)) == 2
