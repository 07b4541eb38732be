"""How a text file is laid out: its encoding, separator, quotes and header."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import chardet

from ..errors import InputError, quote_values
from ..settings.reading import InputSettings
from .headers import join_names, split_header
from .margins import FIGURE, check_header, split_titles
from .rows import Row, find_usual_width, measure_sound_length, split_rows, unescape_quotes
from .text import tidy

SAMPLE_BYTES = 1 << 21
_SAMPLE_ROWS = 100
_SEPARATORS = "\t;|,"  # commas lose a tie, because they also turn up inside numbers and names
_CODE_PAGES = [*(f"cp{page}" for page in (*range(1250, 1257), 932, 949)), "gb18030", "big5hkscs"]
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", *_CODE_PAGES]
_ONLY_LETTERS = bytes.maketrans(bytes(range(64)), b" " * 64)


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
    escape: str = ""
    has_index: bool = False
    """Whether the first column has no name, as the index of pandas or R."""


def sniff(path: str, sample: bytes, settings: InputSettings) -> Dialect:
    """The dialect of a file that starts with `sample`."""
    if len(sample) == SAMPLE_BYTES:  # end at a line break, and so between characters
        end = max(sample.rfind(b"\n"), sample.rfind(b"\r"))
        if end < 0:
            raise InputError(f"{path} does not look like a table: its first line is over 2 MB.")
        sample = sample[: end + end % 2]
    encoding, notes = settings.encoding or _detect_encoding(sample, settings.code_page), []
    if not (settings.encoding or settings.code_page or encoding.lower().startswith("utf")):
        notes.append(f"read as {encoding}. If letters look wrong, set input.encoding.")
    text = sample.decode(encoding, "replace").removeprefix("\ufeff")
    if text.count("\0", 0, 200) > 2:
        raise InputError(
            f"{path} is not a text table. Save it as CSV in UTF-8, or set input.encoding."
        )
    if re.match(r'\s*(\[\s*)?\{\s*"|\s*<(\?xml|!doctype|html)', text, re.IGNORECASE):
        raise InputError(f"{path} looks like JSON, XML or HTML. Save it as CSV or JSON Lines.")
    above = (settings.header_row or 1) - 1
    whole = "".join(islice(io.StringIO(text, newline=None), above, None))
    text = "".join(islice(io.StringIO(whole), 20 * _SAMPLE_ROWS))
    quote = _detect_quote(text) if settings.quote is None else settings.quote
    readings = dict.fromkeys([text, unescape_quotes(text, quote) if quote else text])
    separator = settings.separator or max(_detect_separator(one, quote) for one in readings)[1]
    escape = _detect_escape(whole, separator, quote) if settings.escape is None else settings.escape
    if not (
        rows := _sample_rows(unescape_quotes(text, quote) if escape else text, separator, quote)
    ):
        where = f" from line {above + 1} on" if above else ""
        raise InputError(f"{path} is empty{where}. Export it again, or remove it.")

    if settings.column_names and not settings.header_row:
        skip, names = 0, settings.column_names
    else:
        if not settings.header_row:
            is_short = len(rows) > 1 and _have_row_names(rows[1:], len(rows[0].cells))
            has_no_titles = is_short and any(map(FIGURE.match, rows[1].cells[1:]))
            titles, lines, rows = split_header(
                *(([], rows) if has_no_titles else split_titles(rows))
            )
            check_header(path, lines[0], rows)
            notes += _describe_header(titles, lines, separator)
        else:
            lines, rows = rows[:1], rows[1:]
        header = lines[0]
        skip, names = above + lines[-1].last_line, settings.column_names or join_names(lines)
        line = text.split("\n", header.first_line)[header.first_line - 1]
        is_from_r = line.startswith('"') or separator in "\t " or _start_with_words(rows, separator)
        if is_from_r and _have_row_names(rows, len(names)):
            names = ["", *names]
    named = _name_columns(names, rows, notes)
    has_index = bool(named[0]) and not tidy(names[0])
    return Dialect(encoding, separator, quote, skip, tuple(named), tuple(notes), escape, has_index)


def _describe_header(titles: list[Row], lines: list[Row], separator: str) -> Iterator[str]:
    if titles:
        skipped = quote_values(separator.join(row.cells).strip(separator) for row in titles)
        yield f"the header is on line {lines[0].first_line}; skipped {skipped}."
    if len(lines) > 1:
        yield (
            f"lines {lines[0].first_line} to {lines[-1].last_line} are read as one header. "
            "If they are not, set input.header_row."
        )


def _detect_encoding(sample: bytes, code_page: str | None) -> str:
    # The library models prose. Figures and repeated cells would drown the few telling words.
    distinct = dict.fromkeys(sample.translate(_ONLY_LETTERS).split())
    words = b" ".join(word for word in distinct if not word.isascii())
    found = chardet.detect(words, max_bytes=SAMPLE_BYTES, include_encodings=_ENCODINGS)
    guess = found["encoding"] or "utf-8"
    return guess if guess.lower().startswith("utf") else code_page or guess


def _detect_quote(text: str) -> str:
    """Detects the quote.

    Single quotes count only if most lines have a cell in them, and none has one in double.
    """
    cell = r"(?m)^(?:.*[,;\t|])? ?'[^'\n]*'(?=[,;\t| ]|$)"
    lines = "\n".join(line[:500] for line in text.splitlines()[:_SAMPLE_ROWS])
    single = "'" in lines and 2 * len(re.findall(cell, lines)) > lines.count("\n")
    return "'" if single and not re.search(r'(?m)(^|[,;\t|]) ?"', text) else '"'


def _detect_escape(text: str, separator: str, quote: str) -> str:
    """Detects the escape character, if there is one.

    A backslash is an escape only if the quotes are sound with it, and not without.
    """
    if not quote or f"\\{quote}" not in text:
        return ""
    plain, escaped = (
        whole.count("\n", 0, measure_sound_length(whole + "\n", separator, quote))
        for whole in (text, unescape_quotes(text, quote))
    )
    return "\\" if escaped > plain else ""


def _sample_rows(text: str, separator: str, quote: str) -> list[Row]:
    rows = (row for row in split_rows(text, separator, quote) if not row.is_empty)
    return list(islice(rows, _SAMPLE_ROWS))


def _detect_separator(text: str, quote: str) -> tuple[float, str]:
    """The likeliest one, after the share of the rows that it cuts alike."""
    shares = {mark: _measure_regularity(_sample_rows(text, mark, quote)) for mark in _SEPARATORS}
    best = max(shares, key=shares.__getitem__)
    if shares[best] > 0.9:
        return shares[best], best
    # Spaces also lie between the words of one column, so they need plain numbers or quotes too.
    rows = _sample_rows(text, " ", quote)
    if rows and quote and text.startswith(quote) and _have_row_names(rows[1:], len(rows[0].cells)):
        return 1, " "
    is_table = (
        quote
        and text.startswith(quote)
        or any(
            all(re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?|NA", cell) for cell in column[1:])
            for column in zip(*(row.cells for row in rows[len(rows) // 2 - 1 :]), strict=False)
        )
    )
    if is_table and _measure_regularity(rows) > max(shares[best], 0.7) and len(rows[0].cells) > 1:
        return _measure_regularity(rows), " "
    return (shares[best], best) if shares[best] >= 1 / 3 else (0, ",")


def _measure_regularity(rows: list[Row]) -> float:
    """The share of rows that have the same number of cells, and more than one."""
    width = find_usual_width([row for row in rows if len(row.cells) > 1])
    return sum(len(row.cells) == width for row in rows) / max(len(rows), 1)


def _have_row_names(rows: list[Row], names: int) -> bool:
    """Whether each row starts with a name of its own. R writes no cell above those."""
    return (
        {len(row.cells) for row in rows} == {names + 1}
        and len({row.cells[0] for row in rows}) == len(rows)
        and any(names in row.filled for row in rows)
    )


def _start_with_words(rows: list[Row], separator: str) -> bool:
    """Whether the rows may be named. A cell too many could also come from a decimal comma."""
    has_points = any(re.fullmatch(r"-?\d+\.\d+", cell) for row in rows for cell in row.cells)
    are_words = len(rows) > 2 and not any(FIGURE.match(row.cells[0]) for row in rows)
    return are_words and (separator != "," or has_points)


def _name_columns(names: list[str], rows: list[Row], notes: list[str]) -> list[str]:
    """Fits the header to rows that end in a separator, and names the columns that lack a name."""
    names = [" ".join(tidy(name).split()) for name in names]
    width = find_usual_width(rows)
    while len(names) > max(width, 1) and not names[-1]:
        names.pop()
    for i, name in enumerate(names):
        if not name and any(tidy(row.cells[i]) for row in rows if i < len(row.cells)):
            names[i] = f"column_{i + 1}"
            index = " It is taken for a row index, which no model uses." if i == 0 else ""
            notes.append(f'column {i + 1} has no name, and is called "{names[i]}".{index}')
    return names + [""] * (width - len(names))
