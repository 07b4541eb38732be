"""Decides what makes two rows the same row: a key, or equal cells."""

import math

import numpy as np
import pyarrow as pa

from .canonical import hash_rows
from .file_sample import OF_FILE, FileSample
from .profile import Profile
from .roles import DROPPED, ID_LIKE, find_reason_to_leave_out
from .table import Table

FEW = 0.02  # A smaller share of copies whose labels differ may be corrections.


def choose_key(table: Table, asked: list[str], sample: FileSample) -> list[str]:
    """Returns the columns that were asked for, or else an id that is unique in each file."""
    if asked:
        return [table.find(name, "key") for name in asked]
    files = [rows for _, rows in sample.by_file(OF_FILE)]
    largest, found = max(files, key=len), []
    for column in table.columns:
        name, summary = column.name, table.summaries[column.name]
        if table.label and name == table.label.name or summary.missing or summary.distinct < 20:
            continue
        if not (column.kind == "text" or column.integer) or not _is_unique(largest[name]):
            continue
        # Over several snapshots an id repeats, so it may look like one only within a file.
        alone = Profile.of(largest[name]).summary()
        is_id = ID_LIKE in (table.left_out.get(name), find_reason_to_leave_out(column, alone))
        if is_id and all(_is_unique(rows[name]) for rows in files):
            found.append(name)
    return sorted(found, key=lambda name: _is_a_counter(table, name))[:1]


def splits_by_key(table: Table, sample: FileSample) -> bool:
    """Whether a key that was not asked for can decide the rows' sides, whatever their cells become.

    A row number cannot, as it changes with the rows' order. Nor can a key under which copies of a
    row would land on both sides.
    """
    if not table.key or table.key[0] in table.usable or _is_a_counter(table, table.key[0]):
        return False
    rows = sample.part(OF_FILE)
    cells, with_key = (
        len(np.unique(hash_rows(rows, names)))
        for names in (table.usable, [*table.usable, *table.key])
    )
    return with_key == cells


def repeats_by_chance(table: Table, sample: FileSample) -> bool:
    """Whether equal rows are different cases: their columns allow few rows, or labels differ."""
    rows, names = sample.part(OF_FILE), table.usable
    distinct = len(np.unique(hash_rows(rows, names)))
    summaries = [table.summaries[name] for name in names]
    if math.prod(item.distinct + bool(item.missing) for item in summaries) <= 10 * distinct:
        return True
    label = [table.label.name] if table.label else []
    return len(np.unique(hash_rows(rows, [*names, *label]))) > (1 + FEW) * distinct


def _is_unique(cells: pa.Array) -> bool:
    return len(cells.unique()) == len(cells)


def _is_a_counter(table: Table, name: str) -> bool:
    """Whether a column counts up from 0 or 1. A dropped column is text, so it may well be."""
    summary = table.summaries[name]
    if not summary.percentiles:
        return table.left_out.get(name) == DROPPED
    return summary.percentiles[0] <= 1
