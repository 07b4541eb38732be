"""Finds days on which every label is zero, as when a shop was closed or a feed had failed."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ..dataset.canonical import as_floats, format_value, number_days
from ..dataset.file_sample import OF_FILE
from ..dataset.table import Table
from .described import Described
from .findings import ACCEPT, Finding

CHANCE = 1e-6


def mark_zero_days(rows: pa.RecordBatch, table: Table) -> np.ndarray:
    """Marks the rows of days that hold only zeros, and more of them than chance allows."""
    label, time = table.label, table.date_column
    if not (label and time and len(rows)) or label.task == "binary":
        return np.zeros(len(rows), bool)
    if pa.types.is_string(rows[label.name].type):
        return np.zeros(len(rows), bool)
    days = np.unique(number_days(rows[time]), return_inverse=True)[1]
    sizes, zeros = np.bincount(days), np.bincount(days, as_floats(rows[label.name]) == 0)
    others = zeros < sizes
    share = (zeros[others].sum() + 1) / (sizes[others].sum() + 2)
    return (~others & (share**sizes < CHANCE) & others.any())[days]


def find_zero_days(
    parts: list[tuple[list[str], pa.RecordBatch]], table: Table, reference: Described
) -> Iterator[Finding]:
    """Names such days among the new rows, unless the earlier data had some too."""
    time = table.date_column
    if not (time and table.label and parts):
        return
    found = {
        paths[0]: rows.filter(mark_zero_days(rows, table)) for paths, rows in parts[1:] or parts
    }
    found = {path: rows for path, rows in found.items() if len(rows)}
    if not found or _has_had_zero_days(reference):
        return
    days = np.unique(np.concatenate([number_days(rows[time]) for rows in found.values()]))
    yield Finding(
        check="zero_days",
        column=table.label.name,
        expected="labels other than 0 on every day, as before",
        found=f"only zeros on {len(days)} of the new days",
        examples=[format_value(day * 86_400.0, "datetime") for day in days[:5]],
        next_step=f"If those days' labels are missing, mend them or leave them empty. {ACCEPT}",
        files=list(found),
    )


def _has_had_zero_days(reference: Described) -> bool:
    sample = reference.sample
    return bool(sample and mark_zero_days(sample.part(OF_FILE), reference.table).any())
