"""The rows that a release was made from, at about five bytes each.

A fingerprint is 43 bits of the hash of a row's `Table.identity`, a bit that says whether the model
was fitted on the row, and 8 bits of the hash of its label. Parquet stores them sorted, as deltas.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..support import files
from ..support.merging import once_per_process
from .canonical import hashes, row_hashes
from .table import Table

MOST_REPEATS = 0.25
_FITTED = 1 << 8


def fingerprints(rows: pa.RecordBatch, table: Table, keys: np.ndarray | None = None) -> np.ndarray:
    """Of canonical rows, without the fitted bit. `keys` are their hashes, if already computed."""
    keys = row_hashes(rows, table.identity) if keys is None else keys
    label = table.label and table.label.name
    low = hashes(rows[label]) >> np.uint64(56) if label in rows.schema.names else np.uint64(0)
    return (keys >> np.uint64(21) << np.uint64(9) | low).view(np.int64)


def write_fingerprints(path: str, prints: np.ndarray, fitted: np.ndarray) -> None:
    column = pa.table({"fingerprint": np.sort(prints | fitted * _FITTED)})
    with files.create(path) as file:
        pq.write_table(column, file, use_dictionary=False, column_encoding="DELTA_BINARY_PACKED")


@dataclass(frozen=True)
class RowRecord:
    """Workers get only its folder, and load the fingerprints once in each process."""

    table: Table
    folder: str

    def fitted_on(self, rows: pa.RecordBatch) -> np.ndarray:
        """Whether each row was in `train` or `eval`, whatever its label is now."""
        return self._holds(fingerprints(rows, self.table) & ~255 | _FITTED, 256)

    def tells_rows_apart(self) -> bool:
        """Where rows often repeat, a new one cannot be told from an old one."""
        return _load(self.folder, self.table.origin)[1] <= MOST_REPEATS

    def has_seen(self, rows: pa.RecordBatch) -> np.ndarray:
        """Whether each row was in the data with this label, if that can be told."""
        if not self.tells_rows_apart():
            return np.zeros(len(rows), bool)
        prints = fingerprints(rows, self.table)
        return self._holds(prints, 1) | self._holds(prints | _FITTED, 1)

    def _holds(self, starts: np.ndarray, width: int) -> np.ndarray:
        known, order = _load(self.folder, self.table.origin)[0], np.argsort(starts)
        found = np.empty(len(starts), bool)  # A search in order stays in the processor's cache.
        found[order] = known.searchsorted(starts[order] + width) > known.searchsorted(starts[order])
        return found


@once_per_process
def _load(folder: str, origin: str) -> tuple[np.ndarray, float]:
    """The fingerprints in order, and the share of the rows that repeat another."""
    parts = [pq.ParquetFile(files.open_arrow(path)).read() for path in files.Path(folder).iterdir()]
    known = np.sort(pa.concat_tables(parts)[0].to_numpy())
    return known, float(np.mean(np.diff(known >> 9, prepend=-1) == 0))
