"""The rows that a release was made from, at about five bytes each.

A fingerprint is 43 bits of the hash of a row's `Table.identity`, a bit that says whether the model
was fitted on the row, and 8 bits of the hash of its label. Parquet stores them sorted, as deltas.
"""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..support import files
from .canonical import hashes, row_hashes
from .table import Table

FINGERPRINTS = "fingerprints"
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


class RowRecord:
    def __init__(self, folder: str) -> None:
        parts = [
            pq.ParquetFile(files.open_arrow(path)).read() for path in files.Path(folder).iterdir()
        ]
        self._sorted = np.sort(pa.concat_tables(parts)[0].to_numpy())

    def fitted_on(self, prints: np.ndarray) -> np.ndarray:
        """Whether each row was in `train` or `eval`, whatever its label is now."""
        return self._holds(prints & ~255 | _FITTED, 256)

    def _holds(self, starts: np.ndarray, width: int) -> np.ndarray:
        return self._sorted.searchsorted(starts + width) > self._sorted.searchsorted(starts)
