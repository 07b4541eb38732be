"""Imports that are put off or left out, since they are most of a short command's time."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

from .logs import import_quietly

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


def export_lazily(
    package: str, homes: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Returns a package's `__getattr__` and `__dir__`, for names that live in other modules."""

    def find_name(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_quietly(homes[name], package), name)

    def list_names() -> list[str]:
        return sorted({*homes, *(name for name in vars(sys.modules[package]) if name[:2] == "__")})

    return find_name, list_names
