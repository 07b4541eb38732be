"""What the cells of each column look like, counted by chunk and merged over all of them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..settings.reading import InputSettings
from ..support import files, spool
from .arrays import from_numpy, pick, to_numpy
from .chunks import Chunk, parse_chunk
from .columns import Column, Rules, build_rules, match_known_columns, pin_settings
from .delimited import TextPiece
from .shapes import Shape, group_by_shape
from .text import encode_distinct_cells, is_number_type

EXAMPLES = 12
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|summe|gesamt", re.IGNORECASE)


class Example(NamedTuple):
    chunk: int
    batch: int
    position: int
    value: str


class Note(NamedTuple):
    chunk: int
    piece: int
    path: str
    text: str


class Count(NamedTuple):
    cells: int
    examples: tuple[Example, ...]
    """The first few distinct values."""


@dataclass(frozen=True)
class Survey:
    rows: int = 0
    columns: dict[str, dict[Shape, Count]] = field(default_factory=dict)
    chunks: dict[int, Chunk] = field(default_factory=dict, compare=False)
    """To look up the line of a value when a message needs it."""
    notes: frozenset[Note] = frozenset()


def survey(chunk: Chunk, settings: InputSettings, known: Sequence[Column] = ()) -> Survey:
    saved = match_known_columns(chunk.names, known)
    settings = pin_settings(settings, chunk.names)
    surveyed, notes = Survey(chunks={chunk.index: chunk}), set[Note]()

    def after_piece(place: int, last: pa.RecordBatch | None) -> None:
        piece = chunk.pieces[place]
        notes.update(Note(chunk.index, place, piece.path, n) for n in _list_notes(piece, last))

    with files.create(chunk.spool) if chunk.spool else nullcontext() as file:
        for number, (batch, pieces) in enumerate(parse_chunk(chunk, after_piece)):
            arrays = [a.dictionary_encode() if a.type == pa.string() else a for a in batch.columns]
            columns = {}
            for name, array in zip(chunk.names, arrays, strict=True):
                typed = is_number_type(array.type)
                rules = build_rules(name, settings, saved.get(name), typed=typed)
                columns[name] = _count_shapes(array, rules, chunk.index, number)
            surveyed = merge([surveyed, Survey(len(batch), columns)])
            if file:
                kept = pa.RecordBatch.from_arrays([*arrays, from_numpy(pieces)], [*chunk.names, ""])
                spool.append(file, kept)
    return replace(surveyed, notes=frozenset(notes))


def merge(surveys: Iterable[Survey]) -> Survey:
    """The same result in any order and grouping."""
    parts = list(surveys)
    counts: dict[str, dict[Shape, list[Count]]] = {}
    for part in parts:
        for name, shapes in part.columns.items():
            for shape, count in shapes.items():
                counts.setdefault(name, {}).setdefault(shape, []).append(count)
    return Survey(
        sum(part.rows for part in parts),
        {
            name: {shape: add(found) for shape, found in shapes.items()}
            for name, shapes in counts.items()
        },
        {index: chunk for part in parts for index, chunk in part.chunks.items()},
        frozenset().union(*(part.notes for part in parts)),
    )


def add(counts: Sequence[Count]) -> Count:
    if len(counts) == 1:
        return counts[0]
    first: dict[str, Example] = {}
    for example in sorted(example for count in counts for example in count.examples):
        first.setdefault(example.value, example)
    return Count(sum(count.cells for count in counts), tuple(first.values())[:EXAMPLES])


def _count_shapes(array: pa.Array, rules: Rules, chunk: int, batch: int) -> dict[Shape, Count]:
    texts, positions = encode_distinct_cells(array)
    rows = np.bincount(to_numpy(positions.drop_null()), minlength=len(texts))
    counts: dict[Shape, Count] = {}
    for shape, members in group_by_shape(texts, rules).items():
        first = members[:EXAMPLES]
        values = dict(zip(pick(texts, first).to_pylist(), first.tolist(), strict=True))
        examples = sorted(Example(chunk, batch, at, value) for value, at in values.items())
        if is_number_type(array.type):  # says nothing about how spelled numbers are written
            shape = shape._replace(fits=(), fractional=(".", ",") if shape.fractional else ())
        count = Count(int(rows[members].sum()), tuple(examples))
        counts[shape] = add([counts[shape], count]) if shape in counts else count
    blank = counts.get(Shape("blank"), Count(0, ()))
    return counts | {Shape("blank"): Count(blank.cells + array.null_count, ())}


def _list_notes(piece: object, last: pa.RecordBatch | None) -> Iterator[str]:
    if last is None:
        yield "no rows."
    if not isinstance(piece, TextPiece):
        return
    if not piece.start:
        yield from piece.dialect.notes
    yield from piece.left_out
    if last is not None and piece.stop is None:
        cells = (column[-1].as_py() or "" for column in last.columns)
        if any(_TOTAL.fullmatch(cell.strip()) for cell in cells):
            yield "the last row looks like a row of totals. If it is, remove it."
