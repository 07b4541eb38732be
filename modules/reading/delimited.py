"""Streams a piece of a CSV file as batches of text."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ..errors import InputError, quote_values
from .arrays import from_strings, mark_matches
from .containers import Container
from .dialect import Dialect
from .limits import BATCH_BYTES, MAX_CELL_BYTES, MAX_LINE_BYTES
from .margins import split_notes
from .rows import Row, build_grammar, measure_sound_length, split_rows, unescape_quotes
from .text import SPACE, tidy


@dataclass(frozen=True)
class TextPiece:
    """Whole rows, from byte `start` to byte `stop` (None for the end of the file)."""

    container: Container
    dialect: Dialect
    size: int
    """About how many bytes of text it holds."""
    start: int = 0
    stop: int | None = None
    left_out: set[str] = field(default_factory=set, compare=False)
    """A note on each kind of line that `batches` has found to be no row."""

    @property
    def path(self) -> str:
        return self.container.path

    @property
    def names(self) -> list[str]:
        return [name for name in self.dialect.header if name]

    @property
    def separator(self) -> str:
        return self.dialect.separator

    @property
    def nested(self) -> dict[str, str]:
        return {name: self._name_line(line) for name, line in self.container.nested}

    def batches(self) -> Iterator[pa.RecordBatch]:
        for before, text, regular in self._read_blocks():
            columns = (self._parse(text) if regular else None) or self._parse_slowly(before, text)
            yield self._without_headers(pa.RecordBatch.from_arrays(columns, self.names))

    def _without_headers(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Drops the repeats of the header that files have after being joined end to end."""
        repeats = None
        for name in reversed(self.names[self.dialect.has_index :] * (batch.num_columns > 1)):
            same = pc.equal(pc.utf8_trim(batch[name], SPACE), from_strings([name])[0])
            if not (repeats := same if repeats is None else pc.and_(repeats, same)).true_count:
                return batch
        if repeats is None:
            return batch
        self.left_out.add("the header comes again among the rows, and is left out there.")
        return batch.filter(pc.invert(pc.and_kleene(repeats, repeats.is_valid())))

    def place(self, column: int, value: str) -> str | None:
        """Where a column first holds a value. Reads the piece again, so it is for messages."""
        at = self.dialect.header.index(self.names[column])
        for before, text, _ in self._read_blocks():
            for row in self._split_rows(before, text):
                if tidy(row.cells[at]) == value:
                    return self._name_line(before + row.first_line)
        return None

    @contextmanager
    def _open(self) -> Iterator[io.TextIOWrapper]:
        with self.container.open(self.start, self.stop) as stream:
            yield io.TextIOWrapper(stream, self.dialect.encoding, "surrogateescape")

    def _read_blocks(self) -> Iterator[tuple[int, str, bool]]:
        """Yields the number of lines so far, some whole rows, and whether Arrow can parse them.

        Arrow lets an unclosed quote swallow the rows after it, so quotes are checked here.
        """
        quote, separator = self.dialect.quote, self.separator
        with self._open() as stream:
            before = 0 if self.start else self.dialect.skip
            for _ in range(before):
                stream.readline()
            rest = ""
            while rest + (more := stream.read(BATCH_BYTES) + stream.readline(BATCH_BYTES)):
                text = rest + (unescape_quotes(more, quote) if self.dialect.escape else more)
                text = text.removeprefix("\ufeff").removesuffix("\n") + "\n"
                self._check_encoding(before, text)
                if len(text) - text.rfind("\n", 0, -1) > MAX_LINE_BYTES:
                    line = self._name_line(before + text.count("\n"))
                    raise InputError(f"{line} is over the limit of {MAX_LINE_BYTES:,} characters.")
                if self.stop is None and len(more) < BATCH_BYTES and not self.container.keys:
                    text, notes = split_notes(text, separator, quote, len(self.dialect.header))
                    if notes:
                        self.left_out.update([f"skipped {quote_values(notes)} below the table."])
                regular = not (quote and quote in text) or bool(
                    mark_matches(
                        from_strings([text]), build_grammar(separator, quote, strict=True)
                    )[0]
                )
                end = len(text) if regular else measure_sound_length(text, separator, quote)
                text, rest = text[:end], text[end:]
                if text:
                    yield before, text, regular
                before += text.count("\n")
                if rest and (not more or len(rest) > 2 * BATCH_BYTES + MAX_CELL_BYTES):
                    row = rest.partition("\n")[0]
                    raise InputError(
                        f"{self._name_line(before + 1)}: a quote in {quote_values([row])} "
                        "is not closed at the end of its cell. Close it and double the quotes "
                        'inside. Or set input.escape to "\\" if backslashes escape them, or '
                        'input.quote to "" if cells are never quoted.'
                    )

    def _check_encoding(self, before: int, text: str) -> None:
        try:
            text.encode()  # fails on the surrogates that stand for undecodable bytes
        except UnicodeEncodeError as error:
            line = self._name_line(before + text.count("\n", 0, error.start) + 1)
            raise InputError(
                f"{line}: the text is not valid {self.dialect.encoding}. "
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
            if all(map(_is_within_limits, header, columns)):
                return [column for name, column in zip(header, columns, strict=False) if name]
        return None

    def _may_have_a_long_row(self, data: bytes) -> bool:
        """Whether a row may have too many cells, on which Arrow before 20 overruns its buffer."""
        separator, quote = self.separator.encode(), self.dialect.quote.encode()
        marks = data.translate(None, bytes(set(range(256)) - {*separator, *quote, *b"\n"}))
        unquoted = b"".join(marks.split(quote)[::2]) if quote else marks
        too_many = separator * len(self.dialect.header)
        return too_many in unquoted and too_many in marks.translate(None, quote)

    def _parse_slowly(self, before: int, text: str) -> list[pa.Array]:
        rows = [row.cells for row in self._split_rows(before, text)]
        named = [i for i, name in enumerate(self.dialect.header) if name]
        return [from_strings([cells[i] for cells in rows]) for i in named]

    def _split_rows(self, before: int, text: str) -> Iterator[Row]:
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
                line = self._name_line(before + row.first_line)
                count = "1 cell" if len(cells) == 1 else f"{len(cells)} cells"
                raise InputError(
                    f"{line}: the row {quote_values(cells)} has {count}, "
                    f"but the header names {len(self.names)} columns. Fix or remove the row; "
                    f'a cell that holds "{self.dialect.separator}" needs quotes.'
                )
            if len("".join(cells).encode()) > MAX_CELL_BYTES:
                for name, cell in zip(header, cells, strict=False):
                    if len(cell.encode()) > MAX_CELL_BYTES:
                        raise make_long_cell_error(self._name_line(before + row.first_line), name)
            yield row

    def _name_line(self, line: int) -> str:
        """Names a line that was counted from the start of the piece."""
        if self.start:
            with replace(self, start=0, stop=self.start)._open() as stream:
                line += sum(1 for _ in stream)
        return f"{self.path}, line {line}"


def make_long_cell_error(place: str, name: str) -> InputError:
    return InputError(
        f'{place}: a cell of column "{name}" is over the limit of {MAX_CELL_BYTES:,} bytes. '
        "Shorten it, or remove the column."
    )


def has_long_cell(column: pa.Array) -> bool:
    return (
        column.nbytes > MAX_CELL_BYTES
        and (pc.max(pc.binary_length(column)).as_py() or 0) > MAX_CELL_BYTES
    )


def _is_within_limits(name: str, column: pa.Array) -> bool:
    return not has_long_cell(column) if name else column.null_count == len(column)
