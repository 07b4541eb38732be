"""Imports that are put off or left out, since they are most of a short command's time."""

import importlib
import logging
import sys
from collections.abc import Callable, Mapping
from typing import Any

# TensorFlow, Keras, Beam and TFX import these if they are installed, for features we never call.
UNUSED_EXTRAS = (
    *("jax", "sklearn", "scipy.signal", "h5py", "pymongo", "jedi"),
    *("google.cloud.bigquery", "google.cloud.dataflow", "google.cloud.pubsub"),
)
UNUSED_IN_SCORING = (*UNUSED_EXTRAS, "keras", "googleapiclient", "scipy.sparse")


def leave_out(modules: tuple[str, ...]) -> None:
    """Makes modules look absent for good. Only for a process that runs none of the user's code."""
    for name in modules:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]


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
