"""What surrounds a table in its file: titles and metadata above it, and notes below."""

import re

from ..errors import InputError, quote_values
from .columns import NO_VALUE
from .rows import Row, find_usual_width, split_rows
from .text import tidy

_MOST_LINES = 60
_NOTE = re.compile(
    r"(?i)\W?((data )?sources?|notes?|footnotes?|quelle|fuente|fonte|last updated?) ?:"
    r"|[*©†] ?\w.* \w|\(\d\) \w|\(\d+ rows?( affected)?\)"
)
_FEW_LINES = 5
_DETAIL = re.compile(
    r"(?i)#.*|.*:|(report|export|generat|creat|updat|download|print)\w*( \w+)?"
    r"|title|source|author|account|station|site|period|date range|units?|currency|version"
)
_RULE = re.compile(r"([-_=*~—─])\1{2,}\W*")
FIGURE = re.compile(r"\W{0,2}\d")


def split_titles(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """Returns the rows above the header, and the others.

    Titles, comments and export details fill far fewer cells than the table does.
    """
    above, rows = rows[: (start := _find_end_of_metadata(rows))], rows[start:]
    width = find_usual_width(rows)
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


def _find_end_of_metadata(rows: list[Row]) -> int:
    """Returns the place of the header, if a block of metadata lies above it.

    A block of any width ends where a line of names heads figures or dates.
    """
    for place in range(min(len(rows) - 3, _MOST_LINES), 0, -1):
        above, header, below = rows[:place], rows[place], rows[place + 1 :]
        names = [tidy(cell) for cell in header.cells]
        if len(names) != find_usual_width(below) or header.cells == rows[0].cells:
            continue
        if not all(n and not FIGURE.match(n) and not NO_VALUE.fullmatch(n) for n in names):
            continue
        figures = {i for i in range(len(names)) if measure_share_of_figures(below, i) > 0.9}
        if header.first_line > above[-1].last_line + 1:
            is_short = len(above) <= _FEW_LINES and len(above) < len(below)
            is_metadata = is_short or not all(measure_share_of_figures(above, i) for i in figures)
        else:
            is_metadata = len(set(names)) == len(names) and _are_details(above, below, figures)
        if figures and is_metadata:
            return place
    return 0


def _are_details(above: list[Row], below: list[Row], figures: set[int]) -> bool:
    """Whether the lines above are export details: unlike both a header and its rows."""
    if all(_DETAIL.fullmatch(tidy(row.cells[0])) for row in above[: 1 + (len(above) > 1)]):
        return len(above) > 1 or above[0].cells[0].endswith(":")
    found = [{i for i in row.filled if FIGURE.match(tidy(row.cells[i]))} for row in above]
    is_like_data = figures in found
    return any(found) and not is_like_data and len(above) <= _FEW_LINES <= len(below)


def measure_share_of_figures(rows: list[Row], column: int) -> float:
    """The share of a column's cells that start as numbers and dates do."""
    cells = [tidy(row.cells[column]) for row in rows if column in row.filled]
    return sum(bool(FIGURE.match(cell)) for cell in cells) / max(len(cells), 1)


def check_header(path: str, row: Row, below: list[Row]) -> None:
    """Refuses a header that looks like a row of values.

    Numbers are names only as years, or as a rising series. Names do not come back as values.
    """
    texts = [cell for cell in map(tidy, row.cells) if re.fullmatch(r"-?\d+([.,]\d+)?", cell)]
    numbers = [float(text.replace(",", ".")) for text in texts]
    years = all(re.fullmatch(r"(19|20)\d\d", text) for text in texts)
    others = [other.cells for other in below if other.cells != row.cells]
    recurring = [
        cell
        for cell, values in zip(row.cells, zip(*others, strict=False), strict=False)
        if cell in values and tidy(cell) and not FIGURE.match(cell)
    ]
    rising = len(numbers) > 2 and numbers == sorted(set(numbers))
    if not (years or rising) or len(recurring) > max(len(row.cells) / 2, 1):
        raise InputError(
            f"{path}, line {row.first_line}: {quote_values(row.cells)} look like values, not "
            "column names. Add a header or list the names under input.column_names. "
            f"If these are the names, set input.header_row to {row.first_line}."
        )


def split_notes(text: str, separator: str, quote: str, width: int) -> tuple[str, list[str]]:
    """The last rows of a table without the notes below them, and those notes.

    Notes follow a ruled line, start with a word such as `Source:`, or are prose after an empty
    line. In the last two cases, none of their lines would make a row with more than its first cell.
    """
    lines = text.rsplit("\n", _MOST_LINES)
    first = int(len(lines) > _MOST_LINES)
    start, is_prose = _find_rule(lines, first, separator, quote, width), False
    for place in reversed(range(first, start if width > 1 else 0)):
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


def _find_rule(lines: list[str], first: int, separator: str, quote: str, width: int) -> int:
    """Returns the place of a ruled line that only notes follow, or else the number of lines."""
    start = len(lines)
    for place in reversed(range(first, len(lines) if width > 1 else 0)):
        line = lines[place]
        row = next(split_rows(line, separator, quote), Row(0, 0, []))
        if _RULE.fullmatch(line.strip(f' "{separator}')):
            start = place
        elif quote and line.count(quote) % 2:
            break
        elif len(row.cells) == width and row.filled - {0} and not _NOTE.match(line):
            is_sentence = " " in row.cells[0] and (line.rstrip().endswith(".") or ", " in line)
            if start < len(lines) or not is_sentence:
                break
    return start
