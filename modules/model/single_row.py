"""Takes one row from Python as plain cells, so that it can be scored without a batch job."""

import re
from collections.abc import Mapping
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, match_names, normalise_name, quote_values, suggest_name
from ..reading import Column
from ..reading.dates import OFFSET
from ..support.internals import get_column_arrays
from .card import Card


def fill_absent_cells(records: list[Mapping], card: Card) -> list[dict]:
    """Makes a cell that a dict leaves out a missing one, unless an unknown key may stand for it."""
    keys = {key: str(key) for row in records for key in row}
    inputs = [column.name for column in card.inputs]
    here = match_names(inputs, keys.values())
    if absent := [name for name in inputs if name not in here]:
        known = {*map(normalise_name, card.other_columns), *map(normalise_name, here.values())}
        if unknown := [name for name in keys.values() if normalise_name(name) not in known]:
            hint = suggest_name(unknown[0], absent)
            raise InputError(f"The model has no column {quote_values(unknown[:1])}.{hint}")
    gaps = dict.fromkeys(absent)
    return [{keys[key]: cell for key, cell in row.items()} | gaps for row in records]


def take_plain_cells(row: Mapping | pd.DataFrame, card: Card) -> dict[str, list[Any]] | None:
    """Returns the model's cells as JSON would hold them, or None if the full reader is needed."""
    if isinstance(row, pd.DataFrame):
        if not row.columns.is_unique:
            return None
        row = {str(name): cells[0] for name, cells in zip(row, get_column_arrays(row), strict=True)}
    here, cells = match_names([column.name for column in card.inputs], row), {}
    for column in card.inputs:
        if column.name not in here or not _is_plain(
            cell := _simplify(row[here[column.name]]), column
        ):
            return None
        cells[column.name] = [cell]
    return cells


def _simplify(cell: Any) -> Any:
    if cell is pd.NA or cell is pd.NaT:
        return None
    if isinstance(cell, date) and not getattr(cell, "tzinfo", None):
        return cell.isoformat(" ") if hasattr(cell, "hour") else cell.isoformat()  # type: ignore[call-arg]
    if isinstance(cell, np.floating):
        return float(str(cell))  # A float32 stands for its shortest decimal.
    return cell.item() if isinstance(cell, np.integer | np.bool_) else cell


def _is_plain(cell: Any, column: Column) -> bool:
    """A time that has gained or lost its offset is left to the check for skew."""
    if column.kind == "datetime" and isinstance(cell, str):
        return bool(re.search(f"{OFFSET}$", cell)) == ("offset" in column.zones)
    return isinstance(cell, str | int | float | None)
