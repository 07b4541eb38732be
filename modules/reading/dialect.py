"""How a text file is laid out: its encoding, separator and header."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import charset_normalizer

from ..errors import InputError, quoted
from ..settings.reading import InputSettings
from .limits import MAX_CELL_BYTES
from .text import SPACE, tidy

SAMPLE_BYTES = 1 << 21
_SAMPLE_ROWS = 100
_SEPARATORS = "\t;|,"  # commas lose a tie, because they also turn up inside numbers and names
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # by preference; UTF-16 needs its byte-order mark

csv.field_size_limit(max(csv.field_size_limit(), 32 * MAX_CELL_BYTES))


@dataclass(frozen=True)
class Dialect:
    encoding: str
    separator: str
    quote: str
    skip: int
    """Lines before the first row of data."""
    header: tuple[str, ...]
    """A name for each cell of a row; empty for a column that has neither name nor values."""
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Row:
    first_line: int
    last_line: int
    cells: list[str]

    @property
    def is_empty(self) -> bool:
        return not "".join(self.cells).strip(SPACE)

    @property
    def filled(self) -> set[int]:
        return {i for i, cell in enumerate(self.cells) if cell.strip(SPACE)}


def split_rows(text: str, separator: str, quote: str) -> Iterator[Row]:
    """Slower than Arrow's parser, but it knows the lines."""
    reader = csv.reader(
        io.StringIO(text, newline=None),
        delimiter=separator,
        quotechar=quote or None,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        skipinitialspace=True,
    )
    done = 0
    for cells in reader:
        yield Row(done + 1, reader.line_num, cells)
        done = reader.line_num


def sniff(path: str, sample: bytes, settings: InputSettings) -> Dialect:
    """The dialect of a file that starts with `sample`."""
    if len(sample) == SAMPLE_BYTES:  # end at a line break, and so between characters
        end = max(sample.rfind(b"\n"), sample.rfind(b"\r"))
        if end < 0:
            raise InputError(f"{path} does not look like a table: its first line is over 2 MB.")
        sample = sample[: end + end % 2]
    encoding = settings.encoding or _encoding(sample)
    text = sample.decode(encoding, "replace").removeprefix("\ufeff")
    if text.count("\0", 0, 200) > 2:
        raise InputError(
            f"{path} is not a text table. Save it as CSV in UTF-8, or set input.encoding."
        )
    if re.match(r'\s*(\[\s*)?\{\s*"|\s*<(\?xml|!doctype|html)', text, re.IGNORECASE):
        raise InputError(f"{path} looks like JSON, XML or HTML. Save it as CSV or Parquet.")
    above = (settings.header_row or 1) - 1
    text = "".join(islice(io.StringIO(text, newline=None), above, above + 20 * _SAMPLE_ROWS))
    samples = {
        separator: list(
            islice(
                (r for r in split_rows(text, separator, settings.quote) if not r.is_empty),
                _SAMPLE_ROWS,
            )
        )
        for separator in settings.separator or _SEPARATORS
    }
    separator = max(samples, key=lambda separator: _regularity(samples[separator], separator))
    if not (rows := samples[separator]):
        where = f" from line {above + 1} on" if above else ""
        raise InputError(f"{path} is empty{where}. Export it again, or remove it.")

    notes = []
    if encoding == "cp1252" and not settings.encoding:
        notes.append("read as Windows-1252. If letters look wrong, set input.encoding.")
    if settings.column_names and not settings.header_row:
        skip, names = 0, settings.column_names
    else:
        if not settings.header_row:
            titles, rows = _split_titles(rows)
            _check_header(path, rows[0])
            if titles:
                notes.append(
                    f"the header is on line {rows[0].first_line}; skipped "
                    f"{quoted(separator.join(row.cells).strip(separator) for row in titles)}."
                )
        header, *rows = rows
        skip, names = above + header.last_line, settings.column_names or header.cells
    names = _name_columns(names, rows, notes)
    return Dialect(encoding, separator, settings.quote, skip, tuple(names), tuple(notes))


def _encoding(sample: bytes) -> str:
    # Not the library's ranking: it inferred prose, and takes some tables in UTF-8 for Windows-1252.
    found = charset_normalizer.from_bytes(
        sample, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    valid = {name for match in found for name in match.could_be_from_charset}
    return min(valid.intersection(_ENCODINGS), key=_ENCODINGS.index, default="utf_8")


def _usual_width(rows: list[Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _regularity(rows: list[Row], separator: str) -> tuple[float, bool]:
    """The share of rows that the separator cuts into the same number of cells."""
    width = _usual_width([row for row in rows if len(row.cells) > 1])
    share = sum(len(row.cells) == width for row in rows) / max(len(rows), 1)
    return (share, False) if share >= 1 / 3 else (0, separator == ",")


def _split_titles(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """Titles, comments and export details fill far fewer cells than the table does."""
    width = _usual_width(rows)
    used = set().union(*(row.filled for row in rows if len(row.cells) == width))
    comments = [row.cells[0].startswith("#") and len(row.cells) != width for row in rows]
    # The header is at the latest the first full row; pandas leaves its index column unnamed.
    full = (i for i, row in enumerate(rows) if row.filled | {0} >= used and not comments[i])
    top = next(full, 0)
    set_apart = rows[top].first_line > top + 1  # by an empty line
    for i, row in enumerate(rows[:top]):
        key_and_value = set_apart or row.cells[0].endswith(":")
        if not comments[i] and len(row.filled) > max(1 + key_and_value, len(used) / 2):
            return rows[:i], rows[i:]
    return rows[:top], rows[top:]


def _check_header(path: str, row: Row) -> None:
    """Numbers are names only as years, or as a rising series such as 0, 1, 2."""
    texts = [cell for cell in map(tidy, row.cells) if re.fullmatch(r"-?\d+([.,]\d+)?", cell)]
    numbers = [float(text.replace(",", ".")) for text in texts]
    years = all(re.fullmatch(r"(19|20)\d\d", text) for text in texts)
    if not (years or (len(numbers) > 2 and numbers == sorted(set(numbers)))):
        raise InputError(
            f"{path}, line {row.first_line}: {quoted(row.cells)} look like values, not column "
            "names. Add a header or list the names under input.column_names. "
            f"If these are the names, set input.header_row to {row.first_line}."
        )


def _name_columns(names: list[str], rows: list[Row], notes: list[str]) -> list[str]:
    """Fits the header to rows that end in a separator, and names the columns that lack a name."""
    names = [" ".join(tidy(name).split()) for name in names]
    width = _usual_width(rows)
    while len(names) > max(width, 1) and not names[-1]:
        names.pop()
    for i, name in enumerate(names):
        if not name and any(tidy(row.cells[i]) for row in rows if i < len(row.cells)):
            names[i] = f"column_{i + 1}"
            notes.append(f'column {i + 1} has no name, and is called "{names[i]}".')
    return names + [""] * (width - len(names))
