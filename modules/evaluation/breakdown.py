"""The loss by file and by time."""

import os
from typing import Any

import numpy as np
import pyarrow as pa

from ..dataset.canonical import floats, shown
from ..dataset.file_sample import FILE
from ..dataset.table import Label, Table
from ..dataset.trend import trend_of
from .collapse import moments_against_constant
from .result import Part
from .sums import losses

MOST_PERIODS = 24


def time_column(table: Table) -> str | None:
    """The one that the rows were split by, or else the first that holds dates."""
    dated = [name for name, kind in table.kinds.items() if kind == "datetime"]
    return (
        table.split.column
        if table.split and table.split.column in dated
        else next(iter(dated), None)
    )


def partial_sums(
    batch: pa.RecordBatch, truth: np.ndarray, scores: np.ndarray, label: Label, time: str | None
) -> dict[str, Any]:
    """Mergeable: moments by file number, and [hour, rows, loss] for each hour."""
    loss, constant = losses(truth, scores, label), _constant(batch, label)
    constant = losses(truth, constant, label)
    numbers = np.array(batch[FILE]) if FILE in batch.schema.names else np.zeros(len(batch), int)
    order = np.argsort(numbers, kind="stable")
    own = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    found: dict[str, Any] = {
        "files": {int(numbers[r[0]]): moments_against_constant(loss[r], constant[r]) for r in own}
    }
    if time:
        known = np.isfinite(times := floats(batch[time]))
        hours, places = np.unique(times[known] // 3600, return_inverse=True)
        found["hours"] = [np.c_[hours, np.bincount(places), np.bincount(places, loss[known])]]
    return found


def _constant(batch: pa.RecordBatch, label: Label) -> np.ndarray:
    """The scores of a model that knows only the training labels."""
    if not label.classes:
        return (np.zeros(len(batch)) + label.mean + trend_of(batch, label))[:, None]
    return np.broadcast_to(label.class_shares, (len(batch), len(label.classes)))


def by_file(total: dict[str, Any], table: Table, label: Label) -> list[Part]:
    if len(table.sources) < 2:
        return []
    return [
        _part(os.path.basename(table.sources[number].path), sums[0], sums[1], label)
        for number, sums in sorted(total["files"].items())
    ]


def by_time(total: dict[str, Any], label: Label) -> list[Part]:
    """In periods of whole hours or whole days, each named by its start."""
    hours, rows, loss = np.concatenate([np.zeros((0, 3)), *total.get("hours", [])]).T
    if len(np.unique(hours)) < 2:
        return []
    unit = 24 if np.ptp(hours) >= 72 else 1
    first, length = hours.min() // unit * unit, unit * ((np.ptp(hours // unit)) // MOST_PERIODS + 1)
    periods = ((hours - first) // length).astype(int)
    sums = zip(np.bincount(periods, rows), np.bincount(periods, loss), strict=True)
    return [
        _part(shown((first + place * length) * 3600, "datetime"), *pair, label)
        for place, pair in enumerate(sums)
        if pair[0]
    ]


def _part(name: str, rows: float, loss: float, label: Label) -> Part:
    return Part(name=name, rows=int(rows), loss=(loss / rows) ** (1 if label.classes else 0.5))
