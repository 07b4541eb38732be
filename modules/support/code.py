"""Fingerprints code, so that an edit reruns the steps that use it."""

import ast
import functools
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from ..errors import InputError
from .files import digest

LIBRARIES = ("tfx", "tensorflow", "keras", "lightgbm", "pyarrow", "numpy")
PACKAGE = Path(__file__).parents[2]
FOLDERS = [PACKAGE / "components", PACKAGE / "modules"]  # All that a step runs.


def hash_code(entries: Iterable[Path]) -> str:
    """A digest of a user's files, of those that they import, of tabrail and of its libraries."""
    own = [path for path in entries if not any(map(path.is_relative_to, FOLDERS))]
    return digest(*sorted(collect_own_files(own).values()), _hash_installed_code())


@functools.cache
def _hash_installed_code() -> str:
    sources = (path.read_bytes() for folder in FOLDERS for path in folder.rglob("*.py"))
    return digest(*sorted(sources), *map(metadata.version, LIBRARIES))


def collect_own_files(entries: Iterable[Path]) -> dict[Path, bytes]:
    seen: dict[Path, bytes] = {}
    waiting = list(entries)
    while waiting:
        if (path := waiting.pop()) not in seen:
            seen[path] = path.read_bytes()
            waiting += _find_imported_files(path, seen[path])
    return seen


def find_source(import_path: str) -> Path:
    """The file that holds `package.module.name`, found without running it."""
    parts = import_path.replace(":", ".").split(".")
    for length in range(len(parts) - 1, 0, -1):
        try:
            spec = importlib.util.find_spec(".".join(parts[:length]))
        except (ImportError, ValueError):
            continue
        if spec and spec.origin:
            return Path(spec.origin)
    raise InputError(
        f'Cannot import "{import_path}". Write it as module.name, for a module beside the config.'
    )


def _find_imported_files(path: Path, source: bytes) -> Iterator[Path]:
    """Yields the files that a file imports, except those of installed libraries."""
    own = [folder for folder in sys.path if not folder.startswith((sys.prefix, sys.base_prefix))]
    for level, name in _list_import_names(source, path):
        for root in [path.parents[level - 1]] if level else own:
            stem = os.path.join(root, *filter(None, name.split(".")))  # Path would be much slower.
            yield from map(Path, filter(os.path.isfile, [f"{stem}.py", f"{stem}/__init__.py"]))


@functools.lru_cache(maxsize=512)
def _list_import_names(source: bytes, path: Path) -> list[tuple[int, str]]:
    names: list[tuple[int, str]] = []
    try:
        statements = ast.parse(source).body
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}.") from None
    while statements:
        node = statements.pop()
        if isinstance(node, ast.Import):
            names += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [(node.level, f"{node.module or ''}.{alias.name}") for alias in node.names]
            names += [(node.level, node.module)] if node.module else []
        for block in "body", "orelse", "handlers", "finalbody":
            statements += getattr(node, block, [])
    return names
