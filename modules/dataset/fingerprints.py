"""The one rule for which rows a release has seen, and the record that it rests on.

A fingerprint is 43 bits of the hash of a row's `Table.identity`, a bit that says whether the row
is in `train` or `eval`, and 8 bits of the hash of its label. Where the table has a key, a second
number holds 42 bits of the key's hash, the same bit, and one bit for each of 16 columns.
Parquet stores each kind sorted, as deltas, at about five or six bytes a row.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..support import files
from ..support.merging import once_per_process
from . import split
from .canonical import as_floats, hash_cells, hash_rows
from .file_sample import get_file_numbers
from .table import Table

MOST_REPEATS = 0.25
LABEL_BITS, CELL_BITS = 8, 16


class Seen(NamedTuple):
    """What a release knows of each of some rows."""

    cells: np.ndarray  # A row with these very cells was in its data.
    relabelled: np.ndarray  # That row had another label.
    learned: np.ndarray  # The model has learned this row, whatever its label and cells are now.


def write_fingerprints(path: str, rows: pa.RecordBatch, table: Table, learned: np.ndarray) -> None:
    columns = {"fingerprint": np.sort(_fingerprint_cells(rows, table) | learned * 1 << LABEL_BITS)}
    if table.key:
        columns["key"] = np.sort(_fingerprint_key(rows, table) | learned * 1 << CELL_BITS)
    with files.create(path) as file:
        encoding = {"use_dictionary": False, "column_encoding": "DELTA_BINARY_PACKED"}
        pq.write_table(pa.table(columns), file, **encoding)


@dataclass(frozen=True)
class RowRecord:
    """The rows that a release has seen. Each worker loads the fingerprints once."""

    table: Table
    folder: str | None  # A release of tabrail 0.1 has none, and nor has a copied model.

    def can_recognise(self, names: list[str]) -> bool:
        """Whether a new row can be told from an old one, given these of its columns."""
        if not (self.folder and set(self.table.identity) <= set(names)):
            return False
        return self._has_key(names) or _load(self.folder, self.table.origin).repeats <= MOST_REPEATS

    def recognise(
        self, rows: pa.RecordBatch, may_be_old: np.ndarray | bool = False, judged: bool = False
    ) -> Seen:
        """Looks up rows, which are read by the release's own settings.

        If rows cannot be recognised, those that `may_be_old` count as learned where the release's
        split rule would have had them learned. With `judged`, the model that is meant is the one
        from before it learned `test`.
        """
        with_test = "test" in self.table.learned_splits and not judged
        names, nothing = rows.schema.names, np.zeros(len(rows), bool)
        if not (self.folder and self.can_recognise(names)):
            return Seen(nothing, nothing, self._learned_by_rule(rows, with_test) & may_be_old)
        known, prints = _load(self.folder, self.table.origin), _fingerprint_cells(rows, self.table)
        unlabelled, mark = prints >> LABEL_BITS << LABEL_BITS, 1 << LABEL_BITS
        cells = _find(known.cells, unlabelled, 2 * mark) >= 0
        labelled = (_find(known.cells, prints, 1) >= 0) | (
            _find(known.cells, prints | mark, 1) >= 0
        )
        learned = cells if with_test else _find(known.cells, unlabelled | mark, mark) >= 0
        if self._has_key(names):
            learned = learned | self._learned_by_key(rows, known.keys, ~cells, with_test)
        if known.repeats > MOST_REPEATS:  # A new row may well have the cells of an old one.
            cells = nothing
        return Seen(cells, cells & ~labelled, learned)

    def _has_key(self, names: list[str]) -> bool:
        return bool(self.table.key) and set(self.table.key) <= set(names)

    def _learned_by_rule(self, rows: pa.RecordBatch, with_test: bool) -> np.ndarray:
        rule = self.table.split
        if rule and with_test and not rule.tests_latest:
            return np.ones(len(rows), bool)
        if not rule or rule.by == "copies" or not set(rule.columns) <= set(rows.schema.names):
            return np.zeros(len(rows), bool)
        if rule.column and rule.learned_until is not None:
            return ~(as_floats(rows[rule.column]) > rule.learned_until)
        return split.assign_sides(rows, rule, split.hash_split_keys(rows, rule)) < 2

    def _learned_by_key(
        self, rows: pa.RecordBatch, known: np.ndarray, changed: np.ndarray, with_test: bool
    ) -> np.ndarray:
        """Marks learned keys, except in files where the key now stands for other rows."""
        prints, mark, files = (
            _fingerprint_key(rows, self.table),
            1 << CELL_BITS,
            get_file_numbers(rows),
        )
        starts = prints >> CELL_BITS << CELL_BITS
        places = _find(known, starts, 2 * mark)
        learned = (places if with_test else _find(known, starts | mark, mark)) >= 0
        telling = changed & (places >= 0)
        for file in np.unique(files[telling]):
            own = telling & (files == file)
            if not _are_alike(known[places[own]], prints[own]):
                learned[files == file] = False
        return learned


def _are_alike(old: np.ndarray, new: np.ndarray) -> bool:
    """Whether rows of one key agree in some column far more often than chance would have it."""
    before, after = (side[:, None] >> np.arange(CELL_BITS) & 1 for side in (old, new))
    first, second = before.mean(axis=0), after.mean(axis=0)
    chance = first * second + (1 - first) * (1 - second)
    agreed = (before == after).mean(axis=0)
    luck = 4 * np.sqrt(chance * (1 - chance) / len(old))
    return bool((agreed - chance > np.maximum(luck, (1 - chance) / 2)).any())


def _fingerprint_cells(rows: pa.RecordBatch, table: Table) -> np.ndarray:
    label = table.label and table.label.name
    low = hash_cells(rows[label]) >> np.uint64(56) if label in rows.schema.names else np.uint64(0)
    high = hash_rows(rows, table.identity) >> np.uint64(21)
    return (high << np.uint64(LABEL_BITS + 1) | low).view(np.int64)


def _fingerprint_key(rows: pa.RecordBatch, table: Table) -> np.ndarray:
    """Fingerprints rows by their key and, under a time split, by their time."""
    names = [*table.key, *filter(None, [table.time_axis])]
    prints = hash_rows(rows, names) >> np.uint64(22) << np.uint64(CELL_BITS + 1)
    others = [name for name in table.usable if name not in names]
    varied = sorted(others, key=lambda name: (table.summaries[name].top_share, name))
    for place, name in enumerate(varied[:CELL_BITS]):
        prints |= hash_cells(rows[name]) >> np.uint64(63) << np.uint64(place)
    return prints.view(np.int64)


def _find(known: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    """Returns the place in `known` of a number from each start to under start + width, or -1."""
    order, places = np.argsort(starts), np.empty(len(starts), int)
    places[order] = known.searchsorted(
        starts[order]
    )  # In order, it stays in the processor's cache.
    found = known[np.minimum(places, len(known) - 1)]
    return np.where((starts <= found) & (found < starts + width), places, -1)


class _Known(NamedTuple):
    cells: np.ndarray
    keys: np.ndarray
    repeats: float  # The share of the rows whose cells repeat another's.


@once_per_process
def _load(folder: str, origin: str) -> _Known:
    parts = [pq.ParquetFile(files.open_arrow(path)).read() for path in files.Path(folder).iterdir()]
    cells, *keys = (np.sort(column.to_numpy()) for column in pa.concat_tables(parts))
    repeats = float(np.mean(np.diff(cells >> LABEL_BITS + 1, prepend=-1) == 0))
    return _Known(cells, keys[0] if keys else cells[:0], repeats)
