"""Which files a path, folder, glob or span pattern means."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date

import pyarrow as pa

from ..errors import InputError, quote_values, suggest_name
from ..settings.reading import InputSettings
from ..support.files import Path, list_children
from .partitions import PARTITION, refuse_logged_tables

# Among several files, the first pattern that any name matches says which ones are data.
_DATA_NAMES = [
    re.compile(rf"(?![._]|~\$){stem}(\.(gz|bz2|zst))?", re.IGNORECASE)
    for stem in (
        r".*\.(csv|tsv|psv|tab|parquet|pq|feather|arrow)",
        r"(?!readme|licen[cs]e)(.*\.(txt|dat|data)|[^.]*)",
        r".*\.(xls[xmb]?|ods|jsonl|ndjson|zip)",
    )
]
_VISIBLE = re.compile(r"[^.].*")
_WILDCARD = re.compile(r"(\*|\?|\[[^]/]+\]|\{(?:SPAN|VERSION|YYYY|MM|DD)(?::\d+)?\})")
_Fields = dict[str, int]


@dataclass(frozen=True)
class Listing:
    files: list[str]
    skipped: list[str]
    span: int = 0
    """The latest span that was selected, or 0 without a span pattern."""


def find_files(data: str, settings: InputSettings) -> Listing:
    """The data files that `data` means, sorted, and the strays that lie among them."""
    data = os.path.expanduser(data)
    if not data:
        raise InputError("Name the data: a file, a folder or a glob.")
    with explain_read_errors(data):
        if Path(data).is_file():
            return Listing([data], [])
        found = list(_expand(data, {}))
        if not found:
            raise InputError(f"{data}: no such file or folder.{_suggest_path(data)}")
        paths, span = _select_latest(found, settings.spans)
        entries = {entry for path in paths for entry in _list_table(path)}
        refuse_logged_tables(sorted(entries))
        present = {path for path in entries if Path(path).is_file()}
    # A glob such as *.log names its files itself.
    for pattern in [*_DATA_NAMES, _VISIBLE] if entries == set(paths) else _DATA_NAMES:
        files = {path for path in present if pattern.fullmatch(os.path.basename(path))}
        if files:
            return Listing(sorted(files), sorted(entries - files), span)
    others = sorted(os.path.basename(path) for path in entries if path != data)
    raise InputError(
        f"{data} holds no CSV, Parquet, Feather, Excel or JSON Lines file"
        + (f", only {quote_values(others)}. " if others else ". ")
        + "Name the file itself, or use a glob such as folder/**/*.csv for subfolders."
    )


@contextmanager
def explain_read_errors(path: str) -> Iterator[None]:
    """Turns a failure to read `path` into a message that names it."""
    try:
        yield
    except (OSError, UnicodeError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        reason = str(error).strip().rstrip(".")
        raise InputError(
            f"{path} cannot be read: {reason}. Check that it is complete and readable."
        ) from error


def _list_children(folder: str) -> list[str]:
    found = list_children(Path(folder))
    return [os.path.join(folder, path.name) for path in found]


def _list_table(path: str) -> list[str]:
    """Lists a folder's entries, with those of its `key=value` partitions in their place."""
    entries = []
    for entry in _list_children(path):
        entries += _list_table(entry) if PARTITION.fullmatch(os.path.basename(entry)) else [entry]
    return entries or [path]


def _expand(pattern: str, fields: _Fields, done: int = 0) -> Iterator[tuple[str, _Fields]]:
    """Yields the paths that exist, and their span fields. It is literal up to `done`."""
    if Path(pattern).exists():
        yield pattern, fields
        return
    if not (wildcard := _WILDCARD.search(pattern, done)):
        return
    folder = pattern[: pattern.rfind("/", 0, wildcard.start()) + 1]
    part, slash, rest = pattern[len(folder) :].partition("/")
    if part == "**":
        yield from _expand(folder + (rest or "*"), fields, len(folder))
        rest = f"**/{rest}"
    regex = _translate(part)
    for path in _list_children(folder):
        name = os.path.basename(path)
        if not (match := regex.fullmatch(name)):
            continue
        more = fields | {key: int(digits) for key, digits in match.groupdict().items()}
        if not slash and part != "**":
            yield path, more
        elif not name.startswith(".") and Path(path).is_dir():
            yield from _expand(f"{path}/{rest}", more, len(path))


def _translate(part: str) -> re.Pattern[str]:
    pieces = _WILDCARD.split(part.replace("**", "*"))
    for i, piece in enumerate(pieces):
        if i % 2 == 0:
            pieces[i] = re.escape(piece)
        elif piece[0] == "{":
            field, _, width = piece[1:-1].partition(":")
            digits = r"\d+" if field in ("SPAN", "VERSION") else r"\d" * len(field)
            pieces[i] = "(?P<{}>{})".format(field, rf"\d{{{width}}}" if width else digits)
        else:
            pieces[i] = {"*": ".*?", "?": "."}.get(piece, piece.replace("[!", "[^"))
    try:
        return re.compile("".join(pieces))
    except re.error as error:
        raise InputError(f'"{part}" is not a valid file pattern: {error.msg}.') from None


def _select_latest(found: list[tuple[str, _Fields]], count: int) -> tuple[list[str], int]:
    """The paths of the last version of each of the last `count` spans, and the last span."""
    keyed = [(_read_span(path, fields), fields.get("VERSION", 0), path) for path, fields in found]
    versions = {span: version for span, version, _ in sorted(keyed)}
    chosen = list(versions.items())[-count:]
    return [path for span, version, path in keyed if (span, version) in chosen], chosen[-1][0]


def _read_span(path: str, fields: _Fields) -> int:
    if "YYYY" not in fields:
        return fields.get("SPAN", 0)
    try:
        day = date(fields["YYYY"], fields.get("MM", 1), fields.get("DD", 1))
    except ValueError as error:
        raise InputError(f"{path} is not named after a date: {error}. Rename it.") from None
    return (day - date(1970, 1, 1)).days


def _suggest_path(data: str) -> str:
    folder, name = os.path.split(data.rstrip("/"))
    while not Path(folder).exists() and os.path.dirname(folder) != folder:
        folder, name = os.path.split(folder)
    names = [os.path.basename(path) for path in _list_children(folder)]
    return suggest_name(name, sorted(name for name in names if not name.startswith(".")))
