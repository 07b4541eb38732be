"""A user's own code, named by import path."""

import pkgutil
from typing import Any

from .errors import InputError


def load(path: str) -> Any:
    """The object at `package.module.name` or `package.module:name`."""
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f'Cannot import "{path}": {error}.') from error
