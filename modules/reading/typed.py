"""Pieces of Parquet files, Feather files and tables in memory."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..support.files import open_arrow
from .arrays import from_numpy
from .delimited import has_long_cell, make_long_cell_error
from .limits import BATCH_BYTES, BATCH_ROWS
from .text import encode_distinct_cells

_PANDAS_INDEX = "__index_level_"


@dataclass(frozen=True, eq=False)
class TypedPiece:
    path: str
    schema: pa.Schema
    first_row: int
    size: int
    source: pa.Buffer | range
    """An Arrow stream, or positions of row groups (Parquet) or batches (Feather) in the file."""
    parquet: bool = False
    separator = ","  # Numbers in its text columns are read as in a file with commas.

    @cached_property
    def names(self) -> list[str]:
        return [name for name in self.schema.names if not name.startswith(_PANDAS_INDEX)]

    @property
    def nested(self) -> dict[str, str]:
        """The columns of lists or records, each with its place. They are given as JSON text."""
        return {item.name: self.path for item in self.schema if pa.types.is_nested(item.type)}

    def batches(self) -> Iterator[pa.RecordBatch]:
        for batch in self._read():
            columns = [self._simplify_column(name, batch[name]) for name in self.names]
            yield pa.RecordBatch.from_arrays(columns, self.names)

    def place(self, column: int, value: str) -> str | None:
        """Where a column first holds a value. Reads the piece again, so it is for messages."""
        before = self.first_row
        for batch in self.batches():
            texts, positions = encode_distinct_cells(batch[column])
            if value in (found := texts.take(positions).to_pylist()):
                return f"{self.path}, row {before + found.index(value) + 1}"
            before += len(batch)
        return None

    def _read(self) -> Iterator[pa.RecordBatch]:
        if isinstance(self.source, pa.Buffer):
            yield from pa.ipc.open_stream(self.source)
            return
        with open_arrow(self.path) as file:
            if self.parquet:
                reader = _open_parquet(file)
                stored = sum(reader.metadata.row_group(i).total_byte_size for i in self.source)
                count = sum(reader.metadata.row_group(i).num_rows for i in self.source)
                rows = min(count * BATCH_BYTES // (stored + 1) + 1, BATCH_ROWS)
                yield from reader.iter_batches(rows, self.source, use_threads=False)
            else:
                yield from map(pa.ipc.open_file(file).get_batch, self.source)

    def _simplify_column(self, name: str, column: pa.Array) -> pa.Array:
        if pa.types.is_nested(column.type):
            spell = partial(json.dumps, ensure_ascii=False, default=str)
            return pa.array([None if c is None else spell(c) for c in column.to_pylist()], "string")
        try:
            column = simplify_type(column)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise InputError(
                f'{self.path}: column "{name}" holds {column.type}, not numbers, text or dates. '
                "Flatten it, or remove it."
            ) from None
        if column.type == pa.string() and has_long_cell(column):
            raise make_long_cell_error(self.path, name)
        return column


def simplify_type(column: pa.Array) -> pa.Array:
    """Keeps numbers, booleans and timestamps, with NaN as null. The rest becomes text."""
    if pa.types.is_dictionary(column.type):
        column = simplify_type(column.dictionary).take(column.indices)
    kind = column.type
    if pa.types.is_floating(kind):
        column = column.cast(pa.float32()) if pa.types.is_float16(kind) else column
        return pc.if_else(pc.is_nan(column), pa.nulls(len(column), column.type), column)
    if pa.types.is_duration(kind):
        per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.divide(ticks, from_numpy(np.array([per_second], float))[0])
    kept = (pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_timestamp)
    return column if any(test(kind) for test in kept) else column.cast(pa.string())


def cut_parquet(path: str, file: pa.NativeFile, piece_bytes: int) -> list[TypedPiece]:
    reader = _open_parquet(file)
    groups = [reader.metadata.row_group(i) for i in range(reader.num_row_groups)]
    schema, pieces, start, first_row, size = reader.schema_arrow, [], 0, 0, 0
    for stop, group in enumerate(groups, 1):
        size += group.total_byte_size
        if size >= piece_bytes and stop < len(groups):
            pieces.append(
                TypedPiece(path, schema, first_row, size, range(start, stop), parquet=True)
            )
            first_row += sum(group.num_rows for group in groups[start:stop])
            start, size = stop, 0
    last = TypedPiece(path, schema, first_row, size, range(start, len(groups)), parquet=True)
    return [*pieces, last]


def open_feather(path: str, file: pa.NativeFile) -> TypedPiece:
    reader = pa.ipc.open_file(file)
    return TypedPiece(path, reader.schema, 0, file.size(), range(reader.num_record_batches))


def cut_table(data: Any, piece_bytes: int) -> list[TypedPiece]:
    table = _from_pandas(data) if hasattr(data, "iloc") else pa.table(data)
    for place, field in enumerate(table.schema):
        if str(field.type).startswith(("string_view", "dictionary<values=string_view")):
            texts = pa.chunked_array(
                map(simplify_type, table[place].chunks), pa.string()
            )  # As Polars has.
            table = table.set_column(place, field.name, texts)
    rows = len(table) * piece_bytes // (table.nbytes + 1) + 1
    pieces = []
    for start in range(0, max(len(table), 1), rows):
        # A pickled slice would carry the whole table with it; a stream holds only its rows.
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table.slice(start, rows).combine_chunks())
        pieces.append(TypedPiece("the table", table.schema, start, piece_bytes, sink.getvalue()))
    return pieces


def _from_pandas(frame: Any) -> pa.Table:
    """A named index counts as columns. A column of mixed objects is read as it would be saved."""
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    columns = []
    for _, series in frame.items():
        try:
            columns.append(pa.array(series, from_pandas=True))
        except (pa.ArrowException, OverflowError):
            columns.append(pa.array(series.astype(str), mask=series.isna().to_numpy()))
    return pa.table(columns, names=[str(name) for name in frame.columns])


def _open_parquet(file: pa.NativeFile) -> Any:
    from pyarrow import parquet  # slow to import, and most input is CSV

    return parquet.ParquetFile(file)
