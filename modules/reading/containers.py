"""Gives the table in a compressed file, a zip, a workbook or JSON Lines as delimited text."""

import csv
import io
import json
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import IO, Any, Self, cast

import pyarrow as pa

from ..errors import InputError, did_you_mean, paired, quoted
from ..settings.reading import InputSettings
from ..support.files import open_arrow
from .limits import MAX_COLUMNS, MAX_LINE_BYTES, MAX_WORKBOOK_BYTES

_MAGIC = {
    rb"\x1f\x8b": "gzip",
    rb"BZh[1-9]1AY": "bz2",
    rb"\x28\xb5\x2f\xfd": "zstd",
    rb"PK\x03\x04": "zip",
    rb"\xd0\xcf\x11\xe0": "workbook",
}
_IN_WORKBOOKS = {"[Content_Types].xml", "content.xml"}
_NOT_TABLES = re.compile(r"(?i)(^|/)([._]|readme|licen[cs]e)|/$|\.(pdf|md|names|docx?|html?)$")


@dataclass(frozen=True)
class Container:
    path: str
    packing: str | None = None
    part: str = ""
    """The zip's member, or the workbook's sheet."""
    keys: tuple[str, ...] = ()
    """Of JSON Lines, whose text has no header, so that its lines keep their numbers."""
    decimal: str = "."

    @classmethod
    def of(cls, path: str, file: pa.NativeFile, settings: InputSettings) -> Self:
        start = file.read_at(8, 0)
        if start.startswith(b"\xfd7zXZ"):
            raise InputError(f"{path} is packed with xz. Unpack it, or pack it with gzip or zstd.")
        packing = next((name for magic, name in _MAGIC.items() if re.match(magic, start)), None)
        found = cls(path, packing, decimal=settings.decimal or ".")
        with _unpacking(path):
            members = zipfile.ZipFile(file).infolist() if packing == "zip" else []
            names, size = [m.filename for m in members], sum(m.file_size for m in members)
            if packing == "workbook" or _IN_WORKBOOKS & set(names):
                if max(size, file.size()) > MAX_WORKBOOK_BYTES:
                    raise InputError(f"{path} unpacks to over 1 GiB. Save its sheet as CSV.")
                return replace(found, packing="workbook", part=_sheet(path, file, settings.sheet))
        if packing == "zip":
            if len(tables := [name for name in names if not _NOT_TABLES.search(name)]) != 1:
                raise InputError(f"{path} must hold one table, but has {quoted(names)}. Unpack it.")
            found = replace(found, part=tables[0])
        with found.open() as stream:
            is_json = re.match(rb'(\xef\xbb\xbf)?\s*\{ *"', stream.read(100))
        return replace(found, keys=found.find_keys()) if is_json else found

    @property
    def is_plain(self) -> bool:
        return not (self.packing or self.keys)

    def settings(self, given: InputSettings) -> InputSettings:
        """With what is known of the text that is made here."""
        known: dict[str, Any] = {"separator": ",", "quote": '"', "encoding": "utf-8", "escape": ""}
        if self.keys:
            known |= {"column_names": list(self.keys), "header_row": None}
        return given.model_copy(update=known) if self.keys or self.packing == "workbook" else given

    @contextmanager
    def open(self, start: int = 0, stop: int | None = None) -> Iterator[IO[bytes]]:
        """Only a plain file can be opened in parts."""
        if self.keys:
            rows = ([row.get(key) for key in self.keys] if row else [] for row in self._objects())
            with self._as_csv(rows) as text:
                yield text
            return
        with _unpacking(self.path), open_arrow(self.path) as file:
            if self.packing == "workbook":
                sheet = _workbook(file).get_sheet_by_name(self.part)
                with self._as_csv(sheet.to_python(skip_empty_area=False)) as text:
                    yield text
            elif self.packing == "zip":
                with zipfile.ZipFile(file).open(self.part) as member:
                    yield member
            else:
                part = file.get_stream(start, (stop or file.size()) - start)
                yield pa.input_stream(part, self.packing)

    def find_keys(self) -> tuple[str, ...]:
        keys: dict[str, Any] = {}
        for row in self._objects():
            if len(keys := keys if row.keys() <= keys.keys() else keys | row) > MAX_COLUMNS:
                break
        return tuple(keys)

    def _objects(self) -> Iterator[dict[str, Any]]:
        with replace(self, keys=()).open() as stream:
            text = io.TextIOWrapper(stream, "utf-8-sig")
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES), ""), 1):
                try:
                    row = json.loads(line.strip() or "{}")
                    nested = [key for key, cell in row.items() if isinstance(cell, dict | list)]
                except (ValueError, AttributeError, RecursionError):
                    raise InputError(
                        f"{self.path}, line {number} is not a JSON object. JSON is read only as "
                        "JSON Lines, with one object on each line."
                    ) from None
                if nested:
                    raise InputError(
                        f"{self.path}, line {number}: {quoted(nested)} holds a list or an object. "
                        "Flatten it, or remove it."
                    )
                yield row

    @contextmanager
    def _as_csv(self, rows: Iterable[Sequence[Any]]) -> Iterator[IO[bytes]]:
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(map(self._spell, row) for row in rows)
            file.seek(0)
            yield cast(IO[bytes], file.buffer)

    def _spell(self, cell: Any) -> Any:
        cell = cell.total_seconds() if isinstance(cell, timedelta) else cell
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", self.decimal)
        return str(cell).lower() if isinstance(cell, bool) else cell


@contextmanager
def _unpacking(path: str) -> Iterator[None]:
    from python_calamine import CalamineError

    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, CalamineError) as error:
        raise InputError(f"{path} is a zip or a workbook that cannot be read: {error}.") from None


def _workbook(file: pa.NativeFile) -> Any:
    from python_calamine import CalamineWorkbook

    return CalamineWorkbook.from_filelike(io.BytesIO(file.read_at(file.size(), 0)))


def _sheet(path: str, file: pa.NativeFile, wanted: str | None) -> str:
    names = (book := _workbook(file)).sheet_names
    if wanted:
        if not (found := paired([wanted], names)):
            raise InputError(f'{path} has no sheet "{wanted}".{did_you_mean(wanted, names)}')
        return found[wanted]
    filled = [name for name in names if len(names) == 1 or book.get_sheet_by_name(name).height]
    if len(filled) > 1:
        raise InputError(f"{path} has the sheets {quoted(filled)}. Name one in input.sheet.")
    return (filled or names)[0]
