"""What surrounds a table in its file: titles and metadata above it, and notes below."""

import re

from ..errors import InputError, quoted
from .columns import NO_VALUE
from .rows import Row, split_rows, usual_width
from .text import tidy

_MOST_LINES = 60
_NOTE = re.compile(
    r"(?i)\W?((data )?sources?|notes?|footnotes?|quelle|fuente|fonte|last updated?) ?:"
    r"|[*©†] ?\w.* \w|\(\d\) \w|\(\d+ rows?( affected)?\)"
)
_FIGURE = re.compile(r"\W{0,2}\d")


def split_titles(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """Titles, comments and export details fill far fewer cells than the table does."""
    above, rows = rows[: (start := _after_metadata(rows))], rows[start:]
    width = usual_width(rows)
    used = set().union(*(row.filled for row in rows if len(row.cells) == width))
    comments = [row.cells[0].startswith("#") and len(row.cells) != width for row in rows]
    # The header is at the latest the first full row; pandas leaves its index column unnamed.
    full = (i for i, row in enumerate(rows) if row.filled | {0} >= used and not comments[i])
    top = next(full, 0)
    set_apart = rows[top].first_line > rows[0].first_line + top  # by an empty line
    for i, row in enumerate(rows[:top]):
        key_and_value = set_apart or row.cells[0].endswith(":")
        if not comments[i] and len(row.filled) > max(1 + key_and_value, len(used) / 2):
            return above + rows[:i], rows[i:]
    return above + rows[:top], rows[top:]


def _after_metadata(rows: list[Row]) -> int:
    """A block of any width ends at an empty line, if names follow that head figures or dates."""
    for place in range(min(len(rows) - 3, _MOST_LINES), 0, -1):
        above, header, below = rows[:place], rows[place], rows[place + 1 :]
        names = [tidy(cell) for cell in header.cells]
        if (
            header.first_line > above[-1].last_line + 1
            and len(names) == usual_width(below)
            and header.cells != rows[0].cells
            and all(n and not _FIGURE.match(n) and not NO_VALUE.fullmatch(n) for n in names)
            and any(_figures(below, i) > 0.9 and not _figures(above, i) for i in range(len(names)))
        ):
            return place
    return 0


def _figures(rows: list[Row], column: int) -> float:
    """The share of a column's cells that start as numbers and dates do."""
    cells = [tidy(row.cells[column]) for row in rows if column in row.filled]
    return sum(bool(_FIGURE.match(cell)) for cell in cells) / max(len(cells), 1)


def check_header(path: str, row: Row, below: list[Row]) -> None:
    """Numbers are names only as years, or as a rising series. Names do not come back as values."""
    texts = [cell for cell in map(tidy, row.cells) if re.fullmatch(r"-?\d+([.,]\d+)?", cell)]
    numbers = [float(text.replace(",", ".")) for text in texts]
    years = all(re.fullmatch(r"(19|20)\d\d", text) for text in texts)
    others = [other.cells for other in below if other.cells != row.cells]
    recurring = [
        cell
        for cell, values in zip(row.cells, zip(*others, strict=False), strict=False)
        if cell in values and tidy(cell) and not _FIGURE.match(cell)
    ]
    rising = len(numbers) > 2 and numbers == sorted(set(numbers))
    if not (years or rising) or len(recurring) > max(len(row.cells) / 2, 1):
        raise InputError(
            f"{path}, line {row.first_line}: {quoted(row.cells)} look like values, not column "
            "names. Add a header or list the names under input.column_names. "
            f"If these are the names, set input.header_row to {row.first_line}."
        )


def split_notes(text: str, separator: str, quote: str, width: int) -> tuple[str, list[str]]:
    """The last rows of a table without the notes below them, and those notes.

    Notes start with a word such as `Source:`, or are prose after an empty line. None of their lines
    would make a row with more than its first cell.
    """
    lines = text.rsplit("\n", _MOST_LINES)
    start, is_prose = len(lines), False
    for place in reversed(range(len(lines) > _MOST_LINES, len(lines) if width > 1 else 0)):
        line = lines[place]
        row = next(split_rows(line, separator, quote), Row(0, 0, []))
        marked, fits = _NOTE.match(line), len(row.cells) == width
        if (quote and line.count(quote) % 2) or (fits and row.filled - {0}):
            break
        if marked or (row.is_empty and is_prose):
            start = place
        if not row.is_empty:  # A line that could not be a row need not be as wordy.
            is_prose = len(re.findall(r"[^\W\d]{3,}", row.cells[0])) >= (4 if fits else 2)
    notes = [note for line in lines[start:] if (note := tidy(line.strip(separator)))]
    return ("\n".join([*lines[:start], ""]), notes) if notes else (text, [])
