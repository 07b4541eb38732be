"""Opens a workbook, and chooses its sheet."""

import io
import json
import subprocess
import sys
from typing import Any

import pyarrow as pa

from ..errors import InputError, match_names, quote_values, suggest_name
from .limits import MAX_SHEET_CELLS

# The library fills a sheet's whole extent, and aborts its process if memory runs out. So a child
# with bounded memory measures each sheet first.
_MEASURE = """
import contextlib, io, json, resource, sys
from python_calamine import CalamineWorkbook
with contextlib.suppress(ValueError):  # The limit may be lower already.
    resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))
book = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
print(json.dumps([book.get_sheet_by_name(name).end for name in sys.argv[1:]]))
"""


def open_workbook(file: pa.NativeFile) -> Any:
    from python_calamine import CalamineWorkbook

    return CalamineWorkbook.from_filelike(io.BytesIO(file.read_at(file.size(), 0)))


def choose_sheet(path: str, file: pa.NativeFile, wanted: str | None) -> str:
    """Returns the sheet that is wanted, or else the only one that holds cells."""
    names = open_workbook(file).sheet_names
    if wanted and not (found := match_names([wanted], names)):
        raise InputError(f'{path} has no sheet "{wanted}".{suggest_name(wanted, names)}')
    names = [found[wanted]] if wanted else names
    filled = [name for name, end in zip(names, _find_ends(path, file, names), strict=True) if end]
    if len(filled) > 1:
        raise InputError(f"{path} has the sheets {quote_values(filled)}. Name one in input.sheet.")
    return (filled or names)[0]


def _find_ends(path: str, file: pa.NativeFile, names: list[str]) -> list[list[int] | None]:
    """Returns each sheet's last row and column, from 0, or None if it is empty."""
    command, content = [sys.executable, "-P", "-c", _MEASURE, *names], file.read_at(file.size(), 0)
    done = subprocess.run(command, input=content, capture_output=True)
    if done.returncode > 0 and b"Cell limit" not in done.stderr:  # The library's own is higher.
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"{path} is a workbook that cannot be read: {reason}.")
    ends = json.loads(done.stdout or "[]")
    if done.returncode or any((r + 1) * (c + 1) > MAX_SHEET_CELLS for r, c in filter(None, ends)):
        raise InputError(
            f"{path} has a sheet that reaches over more than {MAX_SHEET_CELLS:,} cells, empty ones "
            "included. Delete any stray cell far from the table (Ctrl+End goes to the last one), "
            "or save the sheet as CSV."
        )
    return ends
