"""Cuts the input into chunks that workers can read on their own."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError, match_names, normalise_name, quote_values
from ..settings.reading import InputSettings
from ..support import spool
from ..support.files import open_arrow
from .arrays import from_strings, to_numpy
from .containers import Container
from .cutting import find_cuts
from .delimited import TextPiece
from .dialect import SAMPLE_BYTES, sniff
from .limits import BATCH_BYTES, BATCH_ROWS, MAX_COLUMNS, PIECE_BYTES
from .listing import explain_read_errors, find_files
from .partitions import read_partition
from .text import SPACE, tidy
from .typed import TypedPiece, cut_parquet, cut_table, open_feather

_USUAL_PACKING = 8
_Piece = TextPiece | TypedPiece


@dataclass(frozen=True, eq=False)
class Chunk:
    index: int
    """The position among all chunks, in row order."""
    names: list[str]
    """The columns, in the first file's order and spelling."""
    pieces: list[_Piece]
    """A part of a large file, or several small files with one separator and order of columns."""
    positions: list[int]
    """Where the pieces have each of `names`."""
    keep_empty_rows: bool = False
    """Whether a row of empty cells counts, as it must where each row needs an answer."""
    spool: str | None = None
    """A scratch file in which `survey` leaves the cells, so that they are parsed only once."""

    @property
    def path(self) -> str:
        return self.pieces[0].path

    @property
    def row_index(self) -> str | None:
        """The column that holds an index without a name, as pandas and R save it."""
        first = self.pieces[0]
        unnamed = isinstance(first, TextPiece) and first.dialect.has_index
        return self.names[0] if unnamed or self.names[0] == "Unnamed: 0" else None

    def place(self, name: str, value: str) -> str:
        """The file and line at which a column first holds a value."""
        column = self.names.index(match_names([name], self.names)[name])
        for piece in self.pieces:
            with explain_read_errors(piece.path):
                if self.positions[column] >= len(piece.names):
                    if value in find_partition_columns(piece).values():
                        return piece.path
                elif found := piece.place(self.positions[column], value):
                    return found
        return self.path


def plan_data(data: Any, settings: InputSettings) -> list[Chunk]:
    """Cuts a file, a folder, a glob, a list of files or a table in memory into chunks."""
    if isinstance(data, list) and all(isinstance(path, str) for path in data):
        return plan(data, settings)
    if data is not None and not isinstance(data, str | os.PathLike):
        return plan_table(data, settings)
    return plan(find_files(os.fspath(data or ""), settings).files, settings)


def plan(
    files: Sequence[str], settings: InputSettings, *, piece_bytes: int = PIECE_BYTES
) -> list[Chunk]:
    """Cuts files into chunks, in row order. It reads only a little at each start and cut."""
    pieces = (piece for path in files for piece in _cut_file(str(path), settings, piece_bytes))
    return _group_pieces(pieces, piece_bytes)


def plan_table(
    table: Any, settings: InputSettings, *, piece_bytes: int = PIECE_BYTES
) -> list[Chunk]:
    """Cuts a DataFrame, or anything that `pyarrow.table` takes, into chunks."""
    return _group_pieces(cut_table(table, piece_bytes), piece_bytes)


def read_cells(chunk: Chunk) -> Iterator[pa.RecordBatch]:
    """The rows as the file spells them. An empty cell may be null."""
    return (batch for batch, _ in read_cells_and_pieces(chunk))


def read_cells_and_pieces(chunk: Chunk) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
    """Yields batches of cells, with the place in `chunk.pieces` that each row comes from.

    Text that comes from a spool is dictionary-encoded.
    """
    if not chunk.spool:
        return parse_chunk(chunk, lambda *_: None)
    last = len(chunk.names)
    return ((b.remove_column(last), to_numpy(b[last])) for b in spool.read(chunk.spool))


def parse_chunk(
    chunk: Chunk, after_piece: Callable[[int, pa.RecordBatch | None], None]
) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
    """Parses the chunk's files. `after_piece` gets each one's place and last batch."""
    places: list[np.ndarray] = []

    def batches() -> Iterator[pa.RecordBatch]:
        for place, piece in enumerate(chunk.pieces):
            batch = None
            for batch in _read_piece(chunk, piece):
                places.append(np.full(len(batch), place, np.int32))
                yield batch
            after_piece(place, batch)

    for batch in _join_short_batches(batches()):
        own, places[0] = np.split(np.concatenate(places), [len(batch)])
        del places[1:]
        yield batch, own


def find_partition_columns(piece: _Piece) -> dict[str, str]:
    """Returns the columns that a piece's folders add to its own, with their values."""
    found = read_partition(piece.path)
    own = set(map(normalise_name, piece.names)) if found else set()
    return {key: value for key, value in found.items() if normalise_name(key) not in own}


def _read_piece(chunk: Chunk, piece: _Piece) -> Iterator[pa.RecordBatch]:
    values = [from_strings([value]) for value in find_partition_columns(piece).values()]
    with explain_read_errors(piece.path):
        for batch in piece.batches():
            batch = batch if chunk.keep_empty_rows else _without_empty_rows(batch)
            columns = [*batch.columns, *(pa.repeat(value[0], len(batch)) for value in values)]
            batch = pa.RecordBatch.from_arrays([columns[i] for i in chunk.positions], chunk.names)
            parts = 1 + max(len(batch) // BATCH_ROWS, batch.nbytes // (2 * BATCH_BYTES))
            rows = len(batch) // parts + 1
            yield from (batch.slice(start, rows) for start in range(0, len(batch), rows))


def _join_short_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Joins short batches, since each column of each batch has a fixed cost."""
    for _, alike in groupby(batches, lambda batch: batch.schema):
        for first in alike:
            parts, rows, size = [first], len(first), first.nbytes
            while rows < BATCH_ROWS // 4 and size < 2 * PIECE_BYTES and (more := next(alike, None)):
                parts.append(more)
                rows, size = rows + len(more), size + more.nbytes
            yield from pa.Table.from_batches(parts).combine_chunks().to_batches()


def _cut_file(path: str, settings: InputSettings, piece_bytes: int) -> Sequence[_Piece]:
    with explain_read_errors(path), open_arrow(path) as file:
        magic = file.read_at(8, 0)
        if magic.startswith(b"PAR1\x15"):
            return cut_parquet(path, file, piece_bytes)
        if magic == b"ARROW1\0\0":
            return [open_feather(path, file)]
        container = Container.of(path, file, settings)
        with container.open() as stream:
            dialect = sniff(path, stream.read(SAMPLE_BYTES), container.settings(settings))
        cuts = find_cuts(file, dialect, piece_bytes) if container.is_plain else []
        size = file.size() * (_USUAL_PACKING if container.packing else 1)
    return [
        TextPiece(container, dialect, (stop or size) - start, start, stop)
        for start, stop in zip([0, *cuts], [*cuts, None], strict=True)
    ]


def _group_pieces(pieces: Iterable[_Piece], piece_bytes: int) -> list[Chunk]:
    chunks: list[Chunk] = []
    room, layout = 0, None
    for piece in pieces:
        own = [
            " ".join(tidy(name).split()) for name in [*piece.names, *find_partition_columns(piece)]
        ]
        _check_names(piece.path, own)
        names = chunks[0].names if chunks else own
        found, places = match_names(names, own), {name: i for i, name in enumerate(own)}
        if not len(found) == len(names) == len(own):
            lacks = [name for name in names if name not in found]
            adds = [name for name in own if name not in found.values()]
            faults = [f"{v} {quote_values(x)}" for v, x in (("lacks", lacks), ("adds", adds)) if x]
            raise InputError(
                f"{piece.path} has other columns than {chunks[0].path}: it {' and '.join(faults)}. "
                "Give all files the same columns, or select those that match with a glob."
            )
        positions = [places[found[name]] for name in names]
        if piece.size > room or layout != (piece.separator, positions):
            chunks.append(Chunk(len(chunks), names, [], positions))
            room, layout = piece_bytes, (piece.separator, positions)
        chunks[-1].pieces.append(piece)
        room -= piece.size
    return chunks


def _check_names(path: str, names: list[str]) -> None:
    if not 0 < len(names) <= MAX_COLUMNS:
        raise InputError(f"{path} has {len(names):,} columns; 1 to {MAX_COLUMNS:,} are supported.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{path}: the header repeats {quote_values(repeated)}. Give each column its own name."
        )


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    empty = None
    for column in sorted(batch.columns, key=lambda column: column.null_count):
        blank = column.is_null()
        if column.type == pa.string():
            spaces = pc.equal(pc.utf8_ltrim(column, SPACE), from_strings([""])[0])
            blank = pc.or_kleene(blank, spaces)
        empty = blank if empty is None else pc.and_(empty, blank)
        if not empty.true_count:
            return batch
    return batch.filter(pc.invert(empty))
