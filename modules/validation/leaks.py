"""Finds the columns that give the label away, in all rows or in a part of them."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..dataset.association import measure_explained_share
from ..dataset.canonical import as_floats, format_value, hash_cells, hash_rows
from ..dataset.labels import encode_targets
from ..dataset.table import Table
from ..errors import match_names
from ..settings.config import Config
from .findings import Finding, resolve_check_settings

ACCEPTED_TAG = "known_at_prediction"  # In the schema, on a column that only looks like a leak.
LEAST_ROWS = 50
WHOLE = 0.98  # Of a constant's error. No honest measurement is known to remove as much.
NEARLY_WHOLE = 0.85  # Enough for a flag or a status, if no other column comes half as far.
FEW_VALUES = 64
LEAST_TELLING_ROWS = 15
LEAST_COVERED = 0.15  # The share of a class that a partial leak gives away.
MOST_EXCEPTIONS = 0.02  # For each row of another class that chance would put there.


class _Column(NamedTuple):
    name: str
    cells: pa.Array
    groups: np.ndarray  # Numbers the distinct values from 0, in order if they are numbers.


def find_leaks(
    table: Table, sample: pa.RecordBatch, config: Config, accepted: Collection[str]
) -> Iterator[Finding]:
    """Stops for a leak, and only reports a column that is merely a strong predictor."""
    aside = match_names([config.weight or "", *config.protected], table.kinds).values()
    names = [name for name in table.usable if name not in {*aside, *accepted, table.time_axis}]
    label, rows = table.target, _without_copies(sample, table)
    if label.classes:
        rows = rows.filter(encode_targets(rows[label.name], label) >= 0)
    if len(rows) < LEAST_ROWS:
        return
    truth = encode_targets(rows[label.name], label)
    columns = [_Column(name, rows[name], _number_values(rows[name])) for name in names]
    shares = [_measure_strength(own.groups, own.cells, truth, table) for own in columns]
    runner_up = max(sorted(shares)[:-1], default=0)
    for column, share in zip(columns, shares, strict=True):
        is_flag = bool(label.classes) and column.groups.max() < 3 * len(label.classes)
        if share >= WHOLE or (is_flag and share >= max(NEARLY_WHOLE, 2 * runner_up)):
            yield _describe(column, f"alone, it removes {share:.0%} of the error", table)
        elif how := _find_partial_leak(column, truth, table):
            yield _describe(column, how, table)
        elif share >= resolve_check_settings(column.name, config.validation).label_leak:
            yield Finding(
                check="label_leak",
                column=column.name,
                expected="a hint at the label",
                found=f"a very strong one: alone, it removes {share:.0%} of the error",
                next_step="Check that it is known at prediction time.",
                severity="report",
            )


def _describe(column: _Column, how: str, table: Table) -> Finding:
    return Finding(
        check="label_leak",
        column=column.name,
        expected="a hint at the label",
        found=f"that it gives the label away: {how}",
        next_step=f'If it is filled in only after the outcome, add --drop "{column.name}". If it '
        "is known at prediction time, run `tabrail schema accept`.",
    )


def _without_copies(rows: pa.RecordBatch, table: Table) -> pa.RecordBatch:
    """Keeps one of each set of copies, and one row for each label of a group.

    Among the copies of a row, or the rows of a group, any column seems to know the label.
    """
    is_grouped = table.split and table.split.by == "group"
    names = list(table.split.columns) if table.split and is_grouped else table.usable
    keys = hash_rows(rows, [*names, table.target.name])
    distinct = np.unique(keys, return_index=True)[1]  # In an order that says nothing of the label.
    return rows.take(
        distinct if len(distinct) >= LEAST_ROWS else np.random.default_rng(0).permutation(len(keys))
    )


def _number_values(cells: pa.Array) -> np.ndarray:
    values = hash_cells(cells) if pa.types.is_string(cells.type) else as_floats(cells)
    return np.unique(values, return_inverse=True)[1]


def _measure_strength(
    groups: np.ndarray, cells: pa.Array, truth: np.ndarray, table: Table
) -> float:
    """Returns the share of a constant's Brier score, or RMSE, that the column removes.

    Each row is predicted without its own label. A numeric label counts by its ranks, so that a few
    large values neither make nor hide a leak.
    """
    numeric, count = not table.target.classes, groups.max() + 1
    if numeric:
        ordered = np.sort(truth)
        truth = (ordered.searchsorted(truth) + ordered.searchsorted(truth, "right")) / 2
    if count <= max(FEW_VALUES, 3 * len(table.target.classes)):
        share = measure_explained_share(groups, truth, numeric)
    elif pa.types.is_string(cells.type):
        return 0.0  # It names a customer or the like, whose rows may well share their label.
    else:
        share = _explain_by_neighbours(groups, truth, numeric)
    return 1 - max(1 - share, 0) ** 0.5 if numeric else share


def _explain_by_neighbours(groups: np.ndarray, truth: np.ndarray, numeric: bool) -> float:
    """Returns an R², from how much the labels differ between neighbours along the column."""
    labels = truth[np.unique(groups, return_index=True)[1]]  # One row of each value, in order.
    if not np.ptp(labels):
        return 0.0
    if numeric:  # Two labels that differ by noise alone differ by twice its variance.
        return 1 - float(np.mean(np.diff(labels) ** 2) / (2 * labels.var()))
    unlike_by_chance = 1 - np.sum((np.bincount(labels) / len(labels)) ** 2)
    return 1 - float(np.mean(labels[1:] != labels[:-1]) / unlike_by_chance)


def _find_partial_leak(column: _Column, truth: np.ndarray, table: Table) -> str | None:
    """Says in which rows the column settles the label, if it does so in many."""
    label, counts = table.target, np.bincount(column.groups)
    usual, is_missing = counts.argmax(), np.array(column.cells.is_null())
    is_text = pa.types.is_string(column.cells.type)
    parts = {"is missing": is_missing, "is filled in": ~is_missing}
    if not is_text and len(counts) > 5 and counts[usual] > 0.2 * len(truth):
        value = column.cells[int(np.argmax(column.groups == usual))].as_py()
        parts[f"is not {format_value(value, table.kinds[column.name])}"] = column.groups != usual
    for where, part in parts.items():
        for name, is_class in _list_classes(truth, part, table):
            if _is_settled(is_class, part):
                return f"in the {part.sum():,} sampled rows where it {where}, the label is {name}"
        if not label.classes and LEAST_ROWS <= part.sum() < len(part) and where != "is missing":
            groups = np.unique(column.groups[part], return_inverse=True)[1]
            if _measure_strength(groups, column.cells, truth[part], table) >= WHOLE:
                return f"where it {where}, the label follows from it"
    if label.task == "binary" and len(counts) <= FEW_VALUES:
        rarer = np.bincount(truth, minlength=2).argmin()
        purity = np.bincount(column.groups, truth == rarer) / counts
        part = ((purity >= 1 - MOST_EXCEPTIONS) & (counts >= 10))[column.groups]
        if np.mean(truth == rarer) <= 1 / 3 and _is_settled(truth == rarer, part):
            value = format_value(column.cells[int(part.argmax())].as_py(), table.kinds[column.name])
            if is_text or len(counts) <= 3:  # The far end of a measurement may be honestly pure.
                return f'where it is "{value}", the label is "{label.class_names[rarer]}"'
    return None


def _list_classes(
    truth: np.ndarray, part: np.ndarray, table: Table
) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the part's commonest class or, for numbers, the commonest label and all others."""
    if part.sum() < LEAST_TELLING_ROWS:
        return
    if names := table.target.class_names:
        own = np.bincount(truth[part]).argmax()
        yield f'"{names[own]}"', truth == own
        return
    values, counts = np.unique(truth, return_counts=True)
    if counts.max() >= 0.1 * len(truth):
        usual = values[counts.argmax()]
        yield format_value(usual, "number"), truth == usual
        yield f"never {format_value(usual, 'number')}", truth != usual


def _is_settled(is_class: np.ndarray, part: np.ndarray) -> bool:
    """Whether a part holds much of one class, and next to none of the rows that chance would."""
    expected, exceptions = part.sum() * (1 - is_class.mean()), np.sum(part & ~is_class)
    covers = np.sum(part & is_class) >= LEAST_COVERED * is_class.sum()
    return bool(
        expected >= LEAST_TELLING_ROWS and exceptions <= MOST_EXCEPTIONS * expected and covers
    )
