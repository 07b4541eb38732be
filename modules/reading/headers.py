"""Headers of several lines, as survey tools and grouped spreadsheet headings write them."""

import re
from collections import Counter

from .columns import NO_VALUE
from .margins import FIGURE, measure_share_of_figures
from .rows import Row
from .text import tidy

MOST_LINES = 3
_IMPORT_ID = re.compile(r"""\{["']ImportId["']:""")  # The last header line of Qualtrics.
_MARKER = re.compile(r"(?i)\W*|unknown|missing|refused|pending|other|tb[acd]|not? \w+")
_YEAR = re.compile(r"(19|20)\d\d")


def split_header(titles: list[Row], rows: list[Row]) -> tuple[list[Row], list[Row], list[Row]]:
    """Returns the titles, the header's lines and the rows of data."""
    for count in range(2, min(MOST_LINES, len(rows)) + 1):
        if _IMPORT_ID.match(rows[count - 1].cells[0]):
            return titles, rows[:count], rows[count:]
    count = 1
    while count < MOST_LINES and len(rows) > count + 2:
        if not _goes_on(rows[0], rows[count], rows[MOST_LINES:] or rows[count + 1 :]):
            break
        count += 1
    if titles and _groups_names(titles[-1], rows[0]):
        return titles[:-1], [titles[-1], *rows[:count]], rows[count:]
    return titles, rows[:count], rows[count:]


def join_names(lines: list[Row]) -> list[str]:
    """Keeps the first line's names, and adds the next line's wherever those do not suffice."""
    names = [tidy(cell) for cell in lines[0].cells]
    for line in lines[1:]:
        below = [tidy(cell) for cell in line.cells]
        names += [""] * (len(below) - len(names))
        below += [""] * (len(names) - len(below))
        for place in range(1, len(names)):  # A merged heading stands in its first cell alone.
            if not names[place] and below[place] and below[place - 1]:
                names[place] = names[place - 1]
        uses = Counter(names)
        names = [
            name if name and uses[name] == 1 else f"{name} {more}".strip()
            for name, more in zip(names, below, strict=True)
        ]
    return names


def _groups_names(title: Row, header: Row) -> bool:
    """Whether a line that looks like a title tells apart or fills in the names under it."""
    names = [name for name in map(tidy, header.cells) if name]
    is_needed = len(set(names)) < len(names) or bool(title.filled - header.filled)
    is_adjacent = title.last_line + 1 == header.first_line and len(title.cells) == len(header.cells)
    return (
        is_needed and is_adjacent and bool(title.filled - {0}) and not title.cells[0].endswith(":")
    )


def _goes_on(header: Row, row: Row, below: list[Row]) -> bool:
    """Whether a row is unlike the data in enough columns, and like it in none."""
    if row.first_line > header.last_line + MOST_LINES or len(row.cells) != len(below[0].cells):
        return False
    names = [tidy(cell) for cell in header.cells]
    is_grouped = len(set(names[1:])) < len(names[1:]) or not all(names[1:])
    signs = 0
    for place, cell in enumerate(map(tidy, row.cells)):
        values = [tidy(other.cells[place]) for other in below if place in other.filled]
        has_figures = measure_share_of_figures(below, place) > 0.9
        if not cell:
            signs += len(values) == len(below) and (has_figures or is_grouped)
        elif is_grouped and set(values) <= {cell}:  # A survey's tick box repeats its heading.
            continue
        elif cell in values or NO_VALUE.fullmatch(cell) or _MARKER.fullmatch(cell):
            return False
        elif FIGURE.match(cell) and not (is_grouped and _YEAR.fullmatch(cell)):
            if has_figures:
                return False
        else:
            signs += has_figures or len(values) >= 5 * max(len(set(values)), 2)
    if is_grouped:  # The row must then name each column that has values and no name.
        used = set().union(*(other.filled for other in below))
        return signs >= 2 and used - header.filled - {0} <= row.filled and bool(row.filled)
    return signs >= max(2, len(row.cells) / 2) and 2 * len(row.filled) > len(row.cells)
