"""Tells which rows of a changed file the data gate must judge as new."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from .fingerprints import RowRecord
from .rereading import as_read_for, list_unreadable_columns
from .table import Table

MOST_CORRECTIONS = 0.25  # Of the labels that a shuffle would change.


def mark_new_rows(
    record: RowRecord,
    rows: pa.RecordBatch,
    files: np.ndarray,
    kinds: Mapping[str, str],
    reread: Sequence[str],
) -> np.ndarray:
    """Marks the rows whose cells the release has not seen, and all rows of a relabelled file.

    Rows with corrected labels are no sample of anything: they are the ones whose labels were
    wrong. So a few corrections make no row new, and many make their whole file new.
    """
    old = record.table
    if list_unreadable_columns(old, kinds, reread, old.identity):
        return np.ones(len(rows), bool)
    seen = record.recognise(as_read_for(old, rows))
    known, relabelled = (np.bincount(files, marks) for marks in (seen.cells, seen.relabelled))
    return (
        ~seen.cells | (relabelled > MOST_CORRECTIONS * _estimate_shuffle_change(old) * known)[files]
    )


def _estimate_shuffle_change(table: Table) -> float:
    """Estimates the share of the labels that would change if they were shuffled."""
    label = table.target
    shares = label.class_shares or [table.summaries[label.name].top_share]
    return 1 - float(np.square(shares).sum())
