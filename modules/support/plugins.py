"""A user's own code, named by import path."""

import importlib.util
import pkgutil
import sys
from pathlib import Path
from typing import Any

from ..errors import InputError
from .code import collect_own_files, find_source

_loaded: dict[Path, bytes] = {}


def load(path: str) -> Any:
    """The object at `package.module.name` or `package.module:name`."""
    _forget_edited(path)
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f'Cannot import "{path}": {error}.') from error


def _forget_edited(path: str) -> None:
    """Unloads code that was edited since its import, so that a notebook runs the new code."""
    sources = collect_own_files([find_source(path)])
    if any(_loaded.get(file, source) != source for file, source in sources.items()):
        for name, module in list(sys.modules.items()):
            file = Path(getattr(module, "__dict__", {}).get("__file__") or "")
            if file in sources and not name.startswith("tabrail"):
                del sys.modules[name]
                Path(importlib.util.cache_from_source(str(file))).unlink(missing_ok=True)
    _loaded.update(sources)
