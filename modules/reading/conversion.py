"""From cells to the values of their column's type."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError, match_names, quote_values, suggest_name
from ..settings.reading import InputSettings
from . import dates
from .arrays import from_numpy, from_strings, mark_matches, pick, to_numpy
from .columns import NO_VALUE, NOUNS, TRUTH, Column, Rules, build_rules, pin_settings
from .numbers import is_whole, read_number
from .shapes import FEW, cast_floats, cast_iso
from .text import ENCODED, encode_distinct_cells, is_number_type, tidy
from .typed import simplify_type

_DTYPES = {"number": "float64", "datetime": "datetime64[us]"}


def convert(
    batch: pa.RecordBatch, columns: Sequence[Column], settings: InputSettings, lenient: bool = False
) -> pa.RecordBatch:
    """The given columns as int64, float64, string or timestamp[us], with null for missing.

    A cell that does not fit is refused or, if `lenient`, missing.
    """
    settings = pin_settings(settings, batch.schema.names)
    arrays = _match(dict(zip(batch.schema.names, batch.columns, strict=True)), columns)
    return pa.RecordBatch.from_arrays(
        [
            _convert_array(
                array if array.type == ENCODED else simplify_type(array), column, settings, lenient
            )
            for array, column in zip(arrays, columns, strict=True)
        ],
        [column.name for column in columns],
    )


def convert_values(
    values_by_column: Mapping[str, Sequence[Any]],
    columns: Sequence[Column],
    settings: InputSettings,
) -> dict[str, Any]:
    """Converts JSON scalars, by the rules of `convert`.

    Numbers come back as float64 arrays (NaN for missing, and fractions are fine in an integer
    column), dates as datetime64[us] arrays (NaT) and text as lists (None).
    """
    converted: dict[str, Any] = {}
    for values, column in zip(_match(values_by_column, columns), columns, strict=True):
        rules = build_rules(column.name, settings, column)
        read = [_read_json(value, column, rules) for value in values]
        is_text = column.kind == "text"
        converted[column.name] = read if is_text else np.array(read, _DTYPES[column.kind])
    return converted


def _match(by_name: Mapping[str, Any], columns: Sequence[Column]) -> list[Any]:
    found = match_names([column.name for column in columns], by_name)
    for column in columns:
        if column.name not in found:
            hint = suggest_name(column.name, by_name)
            raise InputError(f'The data has no column "{column.name}".{hint}')
    return [by_name[found[column.name]] for column in columns]


def _read_json(value: Any, column: Column, rules: Rules) -> Any:
    if isinstance(value, str):
        return _read(tidy(value), column, rules)
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if not isinstance(value, int | float):
        raise _make_misfit_error(column, value, "a single value")
    whole = isinstance(value, float) and is_whole(value)
    text = str(int(value) if whole else value).lower()
    if column.kind == "number" and text not in rules.missing and not isinstance(value, bool):
        if (number := read_number(text, ".")) is None:
            raise _make_misfit_error(column, text, "a number")
        return number
    return _read(text, column, rules)


def _read(text: str, column: Column, rules: Rules) -> str | float | datetime | None:
    """One tidy cell. The column's spelling settles only what the cell leaves open."""
    if text in rules.missing or (column.boolean and NO_VALUE.fullmatch(text)):
        return None
    if column.kind == "text":
        return text
    if column.kind == "number":
        if column.unit and (seconds := dates.read_clock(text)) is not None:
            return seconds
        if column.boolean and text.lower() in TRUTH:
            return float(TRUTH[text.lower()])
        for mark in sorted(rules.decimals, key=lambda mark: mark != column.decimal):
            if (number := read_number(text, mark, rules.thousands)) is not None:
                return number
    else:
        orders = {*rules.orders_for(text), column.date_order} & {*rules.date_orders}
        if column.clock == "local" and dates.IN_UTC.search(text):
            raise _make_misfit_error(
                column, text, "a local time with its offset, as in the training data"
            )
        spelling, local = (rules.date_format, column.last_year), bool(column.clock)
        read = {o: dates.read_date(text, str(o), *spelling, local=local) for o in orders}
        if column.date_order and (time := read.get(column.date_order)):
            return time
        if len(times := set(filter(None, read.values()))) > 1:
            raise _make_misfit_error(column, text, "a date with a clear order, such as 2024-12-31")
        if times:
            return times.pop()
    if NO_VALUE.fullmatch(text):
        return None
    raise _make_misfit_error(column, text, NOUNS[column.kind])


def _read_or_missing(text: str, column: Column, rules: Rules) -> Any:
    with suppress(InputError):
        return _read(text, column, rules)


def _convert_array(
    cells: pa.Array, column: Column, settings: InputSettings, lenient: bool
) -> pa.Array:
    rules = build_rules(column.name, settings, column, typed=is_number_type(cells.type))
    texts, positions = encode_distinct_cells(cells)
    listed = pc.is_in(texts, from_strings(list(rules.missing)))
    if column.boolean:
        listed = pc.or_(listed, from_numpy(mark_matches(texts, NO_VALUE.pattern)))
    if column.kind == "text":
        return pc.if_else(listed, pa.nulls(len(texts), pa.string()), texts).take(positions)

    values = np.full(len(texts), None, _DTYPES[column.kind])
    left = ~to_numpy(listed)
    if len(texts) > FEW:
        _cast_plain_cells(texts, column, rules, values, left)
    rest = np.flatnonzero(left)
    read = _read_or_missing if lenient else _read
    values[rest] = [read(text, column, rules) for text in pick(texts, rest).to_pylist()]
    valid = ~np.isnan(values)
    if column.kind == "number" and column.integer:
        if (inexact := valid & ~is_whole(values)).any():
            raise _make_misfit_error(column, texts[inexact.argmax()].as_py(), "a whole number")
        values = np.where(valid, values, 0).astype(np.int64)
    return from_numpy(values, valid).take(positions)


def _cast_plain_cells(
    texts: pa.Array, column: Column, rules: Rules, values: np.ndarray, left: np.ndarray
) -> None:
    """Fills `values` where Arrow's cast gives what `_read` would, and clears those in `left`."""
    if column.kind == "number":
        mark = column.decimal if column.decimal in rules.decimals else rules.decimals[0]
        pattern = rf"-?\d{{1,99}}([{mark}]\d*)?([eE][-+]?\d\d?)?"
        at = np.flatnonzero(left & mark_matches(texts, pattern))
        values[at], left[at] = cast_floats(texts, at, mark), False
    elif not rules.date_format:
        for pattern in [dates.ISO_PLAIN, dates.ISO_OFFSET] if column.clock else [dates.ISO]:
            at = np.flatnonzero(left & mark_matches(texts, pattern))
            if (times := cast_iso(texts, at)) is not None:
                values[at], left[at] = times, False


def _make_misfit_error(column: Column, value: object, expected: str) -> InputError:
    return InputError(
        f'Column "{column.name}" holds {quote_values([value])}, which is not {expected}. '
        "Fix the cell, or list it under input.missing_values."
    )
