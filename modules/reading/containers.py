"""Gives the table in a compressed file, a zip, a workbook or JSON Lines as delimited text."""

import csv
import io
import json
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import IO, Any, Self, cast

import pyarrow as pa

from ..errors import InputError, quote_values
from ..settings.reading import InputSettings
from ..support.files import open_arrow
from .limits import MAX_COLUMNS, MAX_LINE_BYTES, MAX_WORKBOOK_BYTES
from .workbooks import choose_sheet, open_workbook

_MAGIC = {
    rb"\x1f\x8b": "gzip",
    rb"BZh[1-9]1AY": "bz2",
    rb"\x28\xb5\x2f\xfd": "zstd",
    rb"PK\x03\x04": "zip",
    rb"\xd0\xcf\x11\xe0": "workbook",
}
_THREE_DECIMALS = re.compile(r"^-?[1-9]\d{0,2}\.\d{3}$")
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
    nested: tuple[tuple[str, int], ...] = ()
    """The keys that hold lists or objects, each with its first such line. They become text."""

    @classmethod
    def of(cls, path: str, file: pa.NativeFile, settings: InputSettings) -> Self:
        start = file.read_at(8, 0)
        if start.startswith(b"\xfd7zXZ"):
            raise InputError(f"{path} is packed with xz. Unpack it, or pack it with gzip or zstd.")
        packing = next((name for magic, name in _MAGIC.items() if re.match(magic, start)), None)
        found = cls(
            path, packing, decimal=settings.decimal or ("," if settings.thousands == "." else ".")
        )
        with _explain_unpacking_errors(path):
            members = zipfile.ZipFile(file).infolist() if packing == "zip" else []
            names, size = [m.filename for m in members], sum(m.file_size for m in members)
            if packing == "workbook" or _IN_WORKBOOKS & set(names):
                if max(size, file.size()) > MAX_WORKBOOK_BYTES:
                    raise InputError(f"{path} unpacks to over 1 GiB. Save its sheet as CSV.")
                return replace(
                    found, packing="workbook", part=choose_sheet(path, file, settings.sheet)
                )
        if packing == "zip":
            if len(tables := [name for name in names if not _NOT_TABLES.search(name)]) != 1:
                raise InputError(
                    f"{path} must hold one table, but has {quote_values(names)}. Unpack it."
                )
            found = replace(found, part=tables[0])
        with found.open() as stream:
            is_json = re.match(rb'(\xef\xbb\xbf)?(\s*\{ *\})*\s*\{ *"', stream.read(1000))
        return found.with_keys() if is_json else found

    @property
    def is_plain(self) -> bool:
        return not (self.packing or self.keys)

    def settings(self, given: InputSettings) -> InputSettings:
        """Returns the settings for the text that a workbook or JSON Lines is turned into."""
        known: dict[str, Any] = {"separator": ",", "quote": '"', "encoding": "utf-8", "escape": ""}
        if self.keys:
            known |= {"column_names": list(self.keys), "header_row": None}
        return given.model_copy(update=known) if self.keys or self.packing == "workbook" else given

    @contextmanager
    def open(self, start: int = 0, stop: int | None = None) -> Iterator[IO[bytes]]:
        """Opens the table as CSV bytes. Only a plain file can be opened in parts."""
        if self.keys:
            rows = ([] if row is None else map(row.get, self.keys) for row in self._read_objects())
            with self._as_csv(rows) as text:
                yield text
            return
        with _explain_unpacking_errors(self.path), open_arrow(self.path) as file:
            if self.packing == "workbook":
                sheet = open_workbook(file).get_sheet_by_name(self.part)
                with self._as_csv(sheet.to_python(skip_empty_area=False)) as text:
                    yield text
            elif self.packing == "zip":
                with zipfile.ZipFile(file).open(self.part) as member:
                    yield member
            else:
                part = file.get_stream(start, (stop or file.size()) - start)
                yield pa.input_stream(part, self.packing)

    def with_keys(self) -> Self:
        """Reads through JSON Lines, to find its keys."""
        keys: dict[str, Any] = {}
        nested: dict[str, int] = {}
        for line, row in ((line, row) for line, row in enumerate(self._read_objects(), 1) if row):
            nested = {key: line for key in row if isinstance(row[key], dict | list)} | nested
            if len(keys := keys if row.keys() <= keys.keys() else keys | row) > MAX_COLUMNS:
                break
        return replace(self, keys=tuple(keys), nested=tuple(nested.items()))

    def _read_objects(self) -> Iterator[dict[str, Any] | None]:
        """Yields None for an empty line."""
        with replace(self, keys=()).open() as stream:
            text = io.TextIOWrapper(stream, "utf-8-sig")
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES), ""), 1):
                try:
                    row = json.loads(line) | {} if line.strip() else None
                except (ValueError, TypeError, RecursionError):
                    raise InputError(
                        f"{self.path}, line {number} is not a JSON object. JSON is read only as "
                        "JSON Lines, with one object on each line."
                    ) from None
                yield row

    @contextmanager
    def _as_csv(self, rows: Iterable[Iterable[Any]]) -> Iterator[IO[bytes]]:
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(map(self._spell, row) for row in rows)
            file.seek(0)
            yield cast(IO[bytes], file.buffer)

    def _spell(self, cell: Any) -> Any:
        cell = cell.total_seconds() if isinstance(cell, timedelta) else cell
        if isinstance(cell, float):
            text = repr(cell).removesuffix(".0")  # As text, 1.125 might have a thousands mark.
            return _THREE_DECIMALS.sub(r"\g<0>0", text).replace(".", self.decimal)
        if isinstance(cell, dict | list):
            return json.dumps(cell, ensure_ascii=False)
        return str(cell).lower() if isinstance(cell, bool) else cell


@contextmanager
def _explain_unpacking_errors(path: str) -> Iterator[None]:
    from python_calamine import CalamineError

    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, CalamineError) as error:
        raise InputError(f"{path} is a zip or a workbook that cannot be read: {error}.") from None
