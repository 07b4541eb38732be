"""Splits delimited text into rows, and checks its quotes."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from .limits import MAX_CELL_BYTES
from .text import SPACE

csv.field_size_limit(max(csv.field_size_limit(), 32 * MAX_CELL_BYTES))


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
    """Yields the rows with their lines. It is slower than Arrow's parser, which has no lines."""
    reader = csv.reader(
        lines := io.StringIO(text, newline=None).readlines(),
        delimiter=separator,
        quotechar=quote or None,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        skipinitialspace=True,
    )
    done = 0
    for cells in reader:
        padded = separator == " " and cells[1:] and lines[reader.line_num - 1].endswith(" \n")
        yield Row(done + 1, reader.line_num, cells[:-1] if padded else cells)
        done = reader.line_num


def find_usual_width(rows: list[Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def build_grammar(separator: str, quote: str, *, strict: bool) -> str:
    """Returns a pattern for rows with sound quotes.

    A strict one is for RE2. The other is for `re`, and allows spaces around quotes.
    """
    q, s = quote, f"\\x{ord(separator):02x}"
    if strict:
        cell = rf"(?:{q}(?:[^{q}]|{q}{q})*{q}| *(?:[^ {q}{s}\n][^{s}\n]*)?)"
        return rf"(?:{cell}[{s}\n])*"
    cell = rf" *+(?:{q}(?:[^{q}]++|{q}{q})*+{q} *|(?!{q})[^{s}\n]*+)"
    return rf"(?:(?>(?:{cell}{s})*{cell}\n))*+"


def measure_sound_length(text: str, separator: str, quote: str) -> int:
    """Where the first row with unsound quotes starts, or else the text's length."""
    return len(re.match(build_grammar(separator, quote, strict=False), text)[0])  # type: ignore[index]


def unescape_quotes(text: str, quote: str) -> str:
    """Returns the text with doubled quotes in place of backslash escapes."""
    return re.sub(rf"\\([\\{quote}])", lambda found: found[1] * (1 + (found[1] == quote)), text)
