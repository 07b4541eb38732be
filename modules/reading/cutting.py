"""Finds row boundaries in a large CSV file without reading all of it."""

import math
import re

import pyarrow as pa

from .dialect import SAMPLE_BYTES, Dialect
from .limits import MAX_CELL_BYTES

_WINDOW = 2 * MAX_CELL_BYTES


def find_cuts(file: pa.NativeFile, dialect: Dialect, piece_bytes: int) -> list[int]:
    """Returns offsets, at most about `piece_bytes` apart, at which a row is certain to start."""
    if file.size() <= piece_bytes or dialect.escape or b"\0" in "\n".encode(dialect.encoding):
        return []
    pairs = math.ceil(file.size() / piece_bytes / 2)  # Equal pieces in pairs keep workers level.
    step = math.ceil(file.size() / pairs / 2)
    starts = range(max(step, SAMPLE_BYTES), file.size() - _WINDOW, step)
    ends = {start: _find_row_end(file.read_at(_WINDOW, start), dialect) for start in starts}
    return sorted({start + end for start, end in ends.items() if end})


def _find_row_end(window: bytes, dialect: Dialect) -> int | None:
    """The end of some row in `window`, which may itself start inside a quoted cell."""
    q, s = dialect.quote, re.escape(dialect.separator)
    rest_of_row = r"[^\r\n]*+"
    outside = MAX_CELL_BYTES + 2
    if q and q.encode() in window.replace(2 * q.encode(), b""):
        # An odd run of quotes that follows text either closes a cell or is an inch mark.
        # Both leave the parser outside quotes.
        closing = re.search(rf"[^{q}{s} \r\n](?:{q}{q})*+{q}".encode(), window)
        if not closing:
            return None
        outside = closing.end()
        cell = rf" *+(?:{q}(?:[^{q}]++|{q}{q})*+{q}|(?!{q}))[^{s}\r\n]*+"
        rest_of_row = rf"[^{s}\r\n]*+(?:{s}{cell})*+"
    # Otherwise no cell opens or closes here, and none is long enough to cover the window.
    row = re.compile(rf"{rest_of_row}(?:\r?\n|\r(?=[^\n]))".encode()).match(window, outside)
    return row.end() if row else None
