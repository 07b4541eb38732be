"""A bounded sample of each file's rows, and of the rows that the served model has not seen."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from ..support.files import Path
from . import storage

FILE_SAMPLE = "files.parquet"
CELLS = 1_500_000
MOST_ROWS = 30_000
# What a row is, and the three samples that it may be in.
FILE, NEW, RANK = "sample: file", "sample: new", "sample: rank"
PLACE = "sample: place"
OF_FILE, NEW_IN_FILE, OF_NEW = "sample: of its file", "sample: new in file", "sample: of new rows"


@dataclass(frozen=True)
class Sizes:
    of_file: int
    new_in_file: int
    of_new: int

    @classmethod
    def within_budget(cls, columns: int, files: int, changed_files: int) -> Self:
        def rows(parts: int, least: int) -> int:
            return int(np.clip(CELLS // (columns * max(parts, 1)), least, MOST_ROWS))

        return cls(rows(files, 100), rows(changed_files, 100), rows(1, 2000))


@dataclass
class FileSample:
    """Each sample is the rows of the lowest random rank, so that parts merge in any order."""

    rows: pa.RecordBatch
    sizes: Sizes | None = None

    @classmethod
    def of(
        cls, rows: pa.RecordBatch, file: np.ndarray, new: np.ndarray, rank: np.ndarray, sizes: Sizes
    ) -> Self:
        samples = {
            OF_FILE: _mark_lowest(rank, file, sizes.of_file),
            NEW_IN_FILE: new & _mark_lowest(rank, 2 * file + new, sizes.new_in_file),
            OF_NEW: new & _mark_lowest(rank, new, sizes.of_new),
        }
        columns = dict(zip(rows.schema.names, rows.columns, strict=True))
        marked = pa.record_batch(columns | {FILE: file, NEW: new, RANK: rank} | samples)
        return cls(marked.filter(np.any(list(samples.values()), axis=0)), sizes)

    def __add__(self, other: Self) -> Self:
        both = storage.join_batches([self.rows, other.rows])
        assert self.sizes
        return self.of(
            both, np.array(both[FILE]), np.array(both[NEW]), np.array(both[RANK]), self.sizes
        )

    def part(self, sample: str) -> pa.RecordBatch:
        return self.rows.filter(self.rows[sample])

    def by_file(self, sample: str) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Yields each file's rows in random order. `PLACE` has their order in the file."""
        rows = self.part(sample)
        rows = rows.append_column(PLACE, pa.array(np.arange(len(rows))))
        rows = rows.sort_by([(FILE, "ascending"), (RANK, "ascending")])
        for file, start, count in zip(
            *np.unique(rows[FILE], return_index=True, return_counts=True), strict=True
        ):
            yield int(file), rows.slice(start, count)


def get_file_numbers(rows: pa.RecordBatch) -> np.ndarray:
    """Returns the number of each row's file, or 0 if the rows do not name their files."""
    return np.array(rows[FILE]) if FILE in rows.schema.names else np.zeros(len(rows), int)


def load_sample(path: Path) -> FileSample | None:
    return FileSample(storage.load([str(path)])) if path.exists() else None


def _mark_lowest(rank: np.ndarray, groups: np.ndarray, most: int) -> np.ndarray:
    """Which rows are among the `most` lowest of their group."""
    kept, groups = np.ones(len(rank), bool), groups.astype(int)
    for group in np.flatnonzero(np.bincount(groups) > most):
        inside = np.flatnonzero(groups == group)
        kept[inside[np.argpartition(rank[inside], most)[most:]]] = False
    return kept
