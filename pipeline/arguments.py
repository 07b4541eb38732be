"""The forms in which the Python interface takes a table."""

import os
from collections.abc import Mapping
from typing import Any

from ..modules.errors import InputError, quote_values

TAKEN = (
    "Pass a path, a DataFrame, an Arrow table, a dict of one row's cells, a dict of columns, or a "
    "list of dicts."
)


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def as_records(data: Any) -> list[Mapping] | None:
    """Returns the rows of a dict of cells, or of a list of such dicts. All else gives None."""
    if isinstance(data, Mapping) and not any(map(_is_column, data.values())):
        return [data]
    if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        if not data:
            raise InputError("The table has no rows.")
        return list(data)
    return None


def as_table(data: Any) -> Any:
    """Returns data as the reader takes it: one or more paths, or a table in memory."""
    import pandas as pd

    if records := as_records(data):
        columns = dict.fromkeys(name for row in records for name in row)
        data = {name: [row.get(name) for row in records] for name in columns}
    if isinstance(data, Mapping):
        try:  # As objects, a whole number beside a gap is not rounded to a float.
            return pd.DataFrame(data, dtype=object if records else None)
        except (ValueError, TypeError) as error:
            raise InputError(
                f"The columns {quote_values(data)} make no table: {error}. {TAKEN}"
            ) from None
    are_paths = isinstance(data, list) and all(isinstance(path, str) for path in data)
    is_arrow = hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema")
    if is_path(data) or are_paths or is_arrow or isinstance(data, pd.DataFrame):
        return data
    raise InputError(f"A value of type {type(data).__name__} cannot be read as a table. {TAKEN}")


def _is_column(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)
