"""The loss by file and by time."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..dataset.canonical import as_floats, format_value
from ..dataset.file_sample import get_file_numbers
from ..dataset.table import Label, Table
from .result import Part

MOST_PERIODS = 24


def sum_losses(
    batch: pa.RecordBatch, loss: np.ndarray, weights: np.ndarray, time: str | None
) -> dict[str, Any]:
    """Returns the rows, their weight and their weighted loss: by file number, and by hour."""

    def total_by(keys: np.ndarray, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        distinct, places = np.unique(keys[rows], return_inverse=True)
        terms = None, weights[rows], (weights * loss)[rows]
        return distinct, np.stack([np.bincount(places, term) for term in terms], axis=1)

    numbers, totals = total_by(get_file_numbers(batch), slice(None))
    found: dict[str, Any] = {"files": dict(zip(numbers.tolist(), totals, strict=True))}
    if time:
        hours = as_floats(batch[time]) // 3600
        found["hours"] = [np.column_stack(total_by(hours, np.isfinite(hours)))]
    return found


def list_losses_by_file(total: dict[str, Any], table: Table, label: Label) -> list[Part]:
    if len(table.sources) < 2:
        return []
    folder = table.folder
    return [
        _make_part(table.sources[number].path.removeprefix(folder), sums, label)
        for number, sums in sorted(total["files"].items())
    ]


def list_losses_by_time(total: dict[str, Any], label: Label) -> list[Part]:
    """Returns the loss in periods of whole hours or days, each named by its start."""
    hours, *terms = np.concatenate([np.zeros((0, 4)), *total.get("hours", [])]).T
    if len(np.unique(hours)) < 2:
        return []
    unit = 24 if np.ptp(hours) >= 72 else 1
    first, length = hours.min() // unit * unit, unit * ((np.ptp(hours // unit)) // MOST_PERIODS + 1)
    periods = ((hours - first) // length).astype(int)
    sums = np.stack([np.bincount(periods, term) for term in terms], axis=1)
    return [
        _make_part(format_value((first + place * length) * 3600, "datetime"), own, label)
        for place, own in enumerate(sums)
        if own[0]
    ]


def _make_part(name: str, sums: np.ndarray, label: Label) -> Part:
    rows, weight, loss = sums
    mean = loss / (weight or 1)
    return Part(name=name, rows=int(rows), loss=label.report_loss(mean))
