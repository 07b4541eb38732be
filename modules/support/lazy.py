"""Package exports that load on first use, so that `--help` never waits for TensorFlow."""

import importlib
import logging
from collections.abc import Callable, Mapping
from typing import Any


def exports(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A module `__getattr__` that finds each name in its relative module."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        before = logging.root.manager.disable
        logging.disable(logging.WARNING)  # TFX and Beam log about each optional package they lack.
        try:
            return getattr(importlib.import_module(homes[name], package), name)
        finally:
            logging.disable(before)

    return find
