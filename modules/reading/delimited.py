"""Streams a piece of a CSV file as batches of text."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ..errors import InputError, quoted
from ..support.files import open_arrow
from .arrays import from_strings, matches
from .dialect import Dialect, Row, split_rows
from .limits import BATCH_BYTES, MAX_CELL_BYTES, MAX_LINE_BYTES
from .text import tidy


@dataclass(frozen=True)
class TextPiece:
    """Whole rows, from byte `start` to byte `stop` (None for the end of the file)."""

    path: str
    dialect: Dialect
    size: int
    """About how many bytes of text it holds."""
    compression: str | None = None
    start: int = 0
    stop: int | None = None

    @property
    def names(self) -> list[str]:
        return [name for name in self.dialect.header if name]

    @property
    def separator(self) -> str:
        return self.dialect.separator

    def batches(self) -> Iterator[pa.RecordBatch]:
        for before, text, regular in self._blocks():
            columns = (self._parse(text) if regular else None) or self._parse_slowly(before, text)
            yield pa.RecordBatch.from_arrays(columns, self.names)

    def place(self, column: int, value: str) -> str | None:
        """Where a column first holds a value. Reads the piece again, so it is for messages."""
        at = self.dialect.header.index(self.names[column])
        for before, text, _ in self._blocks():
            for row in self._rows(before, text):
                if tidy(row.cells[at]) == value:
                    return self._line(before + row.first_line)
        return None

    @contextmanager
    def _open(self) -> Iterator[io.TextIOWrapper]:
        with open_arrow(self.path) as file:
            stream = file.get_stream(self.start, (self.stop or file.size()) - self.start)
            if self.compression:
                stream = pa.CompressedInputStream(stream, self.compression)
            yield io.TextIOWrapper(stream, self.dialect.encoding, "surrogateescape")

    def _blocks(self) -> Iterator[tuple[int, str, bool]]:
        """Whole rows, the lines before them, and whether Arrow's parser can take their quotes.

        Arrow lets an unclosed quote swallow the rows after it, so quotes are checked here.
        """
        quote = self.dialect.quote
        with self._open() as stream:
            before = 0 if self.start else self.dialect.skip
            for _ in range(before):
                stream.readline()
            rest = ""
            while text := rest + (more := stream.read(BATCH_BYTES) + stream.readline(BATCH_BYTES)):
                text = text.removeprefix("\ufeff") + "\n" * (text[-1] != "\n")
                self._check_encoding(before, text)
                if len(text) - text.rfind("\n", 0, -1) > MAX_LINE_BYTES:
                    line = self._line(before + text.count("\n"))
                    raise InputError(f"{line} is over the limit of {MAX_LINE_BYTES:,} characters.")
                regular = not (quote and quote in text) or bool(
                    matches(from_strings([text]), self._grammar(strict=True))[0]
                )
                good = None if regular else re.match(self._grammar(strict=False), text)
                text, rest = (text[: good.end()], text[good.end() :]) if good else (text, "")
                if text:
                    yield before, text, regular
                before += text.count("\n")
                if rest and (not more or len(rest) > 2 * BATCH_BYTES + MAX_CELL_BYTES):
                    row = rest.partition("\n")[0]
                    raise InputError(
                        f"{self._line(before + 1)}: a quote in {quoted([row])} "
                        "is not closed at the end of its cell. Close it and double the quotes "
                        'inside, or set input.quote to "" if cells are never quoted.'
                    )

    def _grammar(self, *, strict: bool) -> str:
        """Rows with sound quotes: for RE2 if strict, else for `re`, allowing spaces around them."""
        q, s = self.dialect.quote, f"\\x{ord(self.dialect.separator):02x}"
        if strict:
            cell = rf"(?:{q}(?:[^{q}]|{q}{q})*{q}| *(?:[^ {q}{s}\n][^{s}\n]*)?)"
            return rf"(?:{cell}[{s}\n])*"
        cell = rf" *+(?:{q}(?:[^{q}]++|{q}{q})*+{q} *|(?!{q})[^{s}\n]*+)"
        return rf"(?:(?>(?:{cell}{s})*{cell}\n))*+"

    def _check_encoding(self, before: int, text: str) -> None:
        try:
            text.encode()  # fails on the surrogates that stand for undecodable bytes
        except UnicodeEncodeError as error:
            line = self._line(before + text.count("\n", 0, error.start) + 1)
            raise InputError(
                f"{line}: the text is not valid {self.dialect.encoding.replace('_', '-')}. "
                "Save the file as UTF-8, or set input.encoding (cp1252 for Western Windows files)."
            ) from None

    def _parse(self, text: str) -> list[pa.Array] | None:
        """The named columns, or None if some row needs a closer look."""
        header, data = self.dialect.header, text.encode()
        keys = [str(i) for i in range(len(header))]
        if self._may_have_a_long_row(data):
            return None
        with suppress(pa.ArrowInvalid):
            table = csv.read_csv(
                pa.BufferReader(data),
                csv.ReadOptions(column_names=keys, use_threads=False, block_size=len(data) + 1),
                csv.ParseOptions(
                    delimiter=self.dialect.separator,
                    quote_char=self.dialect.quote or False,
                    newlines_in_values=True,
                ),
                csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(keys, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
            columns = table.combine_chunks().to_batches()[0].columns if len(table) else []
            if all(map(_within_limits, header, columns)):
                return [column for name, column in zip(header, columns, strict=False) if name]
        return None

    def _may_have_a_long_row(self, data: bytes) -> bool:
        """Arrow before version 20 writes past its buffer on a row with too many cells."""
        separator, quote = self.separator.encode(), self.dialect.quote.encode()
        marks = data.translate(None, bytes(set(range(256)) - {*separator, *quote, *b"\n"}))
        unquoted = b"".join(marks.split(quote)[::2]) if quote else marks
        too_many = separator * len(self.dialect.header)
        return too_many in unquoted and too_many in marks.translate(None, quote)

    def _parse_slowly(self, before: int, text: str) -> list[pa.Array]:
        rows = [row.cells for row in self._rows(before, text)]
        named = [i for i, name in enumerate(self.dialect.header) if name]
        return [from_strings([cells[i] for cells in rows]) for i in named]

    def _rows(self, before: int, text: str) -> Iterator[Row]:
        header = self.dialect.header
        unnamed = [i for i, name in enumerate(header) if not name]
        width = max(i for i, name in enumerate(header) if name) + 1
        for row in split_rows(text, self.dialect.separator, self.dialect.quote):
            cells = row.cells
            if not width <= len(cells) <= len(header) and row.is_empty:
                continue
            if not width <= len(cells) <= len(header) or any(
                tidy(cells[i]) for i in unnamed if i < len(cells)
            ):
                raise InputError(
                    f"{self._line(before + row.first_line)}: the row {quoted(cells)} has "
                    f"{len(cells)} cell{'s' * (len(cells) > 1)}, "
                    f"but the header names {len(self.names)} columns. Fix or remove the row; "
                    f'a cell that holds "{self.dialect.separator}" needs quotes.'
                )
            if len("".join(cells).encode()) > MAX_CELL_BYTES:
                for name, cell in zip(header, cells, strict=False):
                    if len(cell.encode()) > MAX_CELL_BYTES:
                        raise too_long(self._line(before + row.first_line), name)
            yield row

    def _line(self, line: int) -> str:
        """Names a line that was counted from the start of the piece."""
        if self.start:
            with replace(self, start=0, stop=self.start)._open() as stream:
                line += sum(1 for _ in stream)
        return f"{self.path}, line {line}"


def too_long(place: str, name: str) -> InputError:
    return InputError(
        f'{place}: a cell of column "{name}" is over the limit of {MAX_CELL_BYTES:,} bytes. '
        "Shorten it, or remove the column."
    )


def has_long_cell(column: pa.Array) -> bool:
    return (
        column.nbytes > MAX_CELL_BYTES
        and (pc.max(pc.binary_length(column)).as_py() or 0) > MAX_CELL_BYTES
    )


def _within_limits(name: str, column: pa.Array) -> bool:
    return not has_long_cell(column) if name else column.null_count == len(column)
