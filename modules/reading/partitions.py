"""Folders that are laid out as tables: `key=value` partitions, and the formats that keep a log."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import unquote

from ..errors import InputError
from ..support.files import Path, list_children

PARTITION = re.compile(r"([^=._][^=]*)=(.*)")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_MOST_FOLDERS = 20
_LOADERS = {
    "Delta Lake": "deltalake.DeltaTable(path).to_pyarrow_table()",
    "Hudi": "pyarrow.Table.from_batches(hudi.HudiTable(path).read_snapshot())",
    "Iceberg": "catalog.load_table(name).scan().to_arrow()",
}


def read_partition(path: str) -> dict[str, str]:
    """Returns the keys and values of the `key=value` folders just above a file."""
    found: dict[str, str] = {}
    while match := PARTITION.fullmatch(os.path.basename(path := os.path.dirname(path))):
        value = unquote(match[2]).replace(_NO_VALUE, "")
        found = {unquote(match[1]): re.sub(r"^0(?=\d$)", "", value)} | found  # As in month=01.
    return found


def find_root(paths: Iterable[str]) -> str:
    """Returns the deepest folder above all paths that is no partition, with a closing slash."""
    folder = os.path.dirname(os.path.commonprefix(list(paths)))
    while PARTITION.fullmatch(os.path.basename(folder)):
        folder = os.path.dirname(folder)
    return os.path.join(folder, "")


def refuse_logged_tables(paths: list[str]) -> None:
    """Refuses the folder of a Delta Lake, Hudi or Iceberg table.

    Such a table keeps the files of its deleted rows, and only its log tells them apart.
    """
    root = find_root(paths).rstrip("/")
    folders = dict.fromkeys([root, os.path.dirname(root)] if root.endswith("data") else [root])
    for path in paths[:: 1 + len(paths) // _MOST_FOLDERS]:
        while len(path := os.path.dirname(path)) > len(root):
            folders[path] = None
    for folder in folders:
        if not PARTITION.fullmatch(os.path.basename(folder)) and (kind := _name_format(folder)):
            raise InputError(
                f"{folder or '.'} is a table of {kind}, whose files may hold deleted rows. Load it "
                f"in Python, and pass that: tabrail.pipeline.run({_LOADERS[kind]}, label=...)."
            )


def _name_format(folder: str) -> str | None:
    with suppress(OSError):  # A store may let one read the files, but not look around them.
        for marker, kind in ("_delta_log", "Delta Lake"), (".hoodie", "Hudi"):
            if Path(folder, marker).exists():
                return kind
        if any(
            path.name.endswith(".metadata.json") for path in list_children(Path(folder, "metadata"))
        ):
            return "Iceberg"
    return None
