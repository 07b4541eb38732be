"""Groups rows by a column, a cross of columns, or chosen values."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..settings.gates import Slice, slice_columns
from .canonical import as_floats, format_value
from .table import Table

MOST_SLICES = 1000
MOST_NUMBER_SLICES = 32

_CALENDAR = [
    *("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"),
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
]
_CALENDAR_PLACES = {form: n for n, word in enumerate(_CALENDAR) for form in (word, word[:3])}
_NUMBER = re.compile(r"((?:(?<![\w.])-)?\d+(?:\.\d+)?(?:e[-+]\d+)?)")

Key = tuple[tuple[str, str], ...]
"""The (column, value) pairs of one slice. All rows have the empty key."""


@dataclass(frozen=True)
class Axis:
    """One column of a slice: each value, the `chosen` ones, or the ranges between `cuts`."""

    name: str
    kind: str
    chosen: tuple[float | str, ...] | None = None
    cuts: tuple[float, ...] = ()

    def groups(self, column: pa.Array) -> tuple[np.ndarray, list[str]]:
        """Each row's group, or -1 if it is in none, and the groups' names."""
        column = column if self.kind == "text" else column.cast(pa.float64())
        if self.cuts:
            edges = [format_value(cut, self.kind) for cut in self.cuts]
            between = [
                f"{low} to under {high}" for low, high in zip(edges, edges[1:], strict=False)
            ]
            names = [
                f"under {edges[0]}",
                *between,
                f"{edges[-1]} and over",
                format_value(None, self.kind),
            ]
            return np.searchsorted([*self.cuts, np.inf], as_floats(column), side="right"), names
        values = column.unique() if self.chosen is None else pa.array(self.chosen, column.type)
        places = pc.index_in(column, values).fill_null(-1).to_numpy()
        return places, [format_value(value, self.kind) for value in values.to_pylist()]


def resolve_axes(spec: Slice, table: Table) -> tuple[Axis, ...]:
    """Resolves one entry of `slices`. A number or time with many values is cut into fifths."""
    entries = spec if isinstance(spec, dict) else dict.fromkeys(slice_columns(spec))
    result, sizes = [], []
    for given, values in entries.items():
        name = table.find(given, "slices")
        kind, summary = table.kinds[name], table.summaries[name]
        if values is not None:
            listed = [values] if isinstance(values, str) else values
            axis = Axis(name, kind, tuple(table.value(name, v, "slices") for v in listed))
        elif kind != "text" and summary.distinct > MOST_NUMBER_SLICES:
            axis = Axis(name, kind, cuts=tuple(sorted(set(summary.percentiles[20:100:20]))))
        else:
            axis = Axis(name, kind)
        result.append(axis)
        sizes.append(len(axis.chosen or ()) or (5 if axis.cuts else summary.distinct))
    if math.prod(sizes) > MOST_SLICES:
        raise InputError(
            f"slices: {' x '.join(entries)} could make {math.prod(sizes):,} slices, and the limit "
            f"is {MOST_SLICES:,}. Choose values instead: `{{column: [a, b]}}`."
        )
    return tuple(result)


def slice_rows(
    batch: pa.RecordBatch, specs: Sequence[tuple[Axis, ...]]
) -> Iterator[tuple[Key, np.ndarray]]:
    """Each slice that has rows in the batch, once, with the rows' indices."""
    seen = set()
    for spec in filter(None, specs):
        places, names = zip(*(axis.groups(batch[axis.name]) for axis in spec), strict=True)
        inside = np.flatnonzero(np.min(places, axis=0) >= 0)
        codes = np.ravel_multi_index([p[inside] for p in places], [len(n) or 1 for n in names])
        order = np.argsort(codes, kind="stable")
        for rows in np.split(inside[order], np.flatnonzero(np.diff(codes[order])) + 1):
            if len(rows):
                parts = zip(spec, places, names, strict=True)
                key = tuple((axis.name, name[place[rows[0]]]) for axis, place, name in parts)
                if key not in seen:
                    seen.add(key)
                    yield key, rows


def is_in(key: Key, spec: tuple[Axis, ...]) -> bool:
    """Whether `spec` makes the slice `key`."""
    return [name for name, _ in key] == [axis.name for axis in spec] and all(
        axis.chosen is None or value in [format_value(chosen, axis.kind) for chosen in axis.chosen]
        for (_, value), axis in zip(key, spec, strict=True)
    )


def name_slice(key: Key) -> str:
    return ", ".join(f"{name} = {value}" for name, value in key) or "all rows"


def rank_slice(key: Key) -> tuple:
    """Returns a sort key that keeps each column's slices together, in their natural order."""
    return len(key), [name for name, _ in key], [_rank_value(value) for _, value in key]


def _rank_value(value: str) -> tuple:
    """Numbers, ranges, weekdays and months go by their size, and missing cells come last."""
    if value == format_value(None, "text"):
        return (3,)
    if value.startswith("under "):
        return 0, value
    if value in _CALENDAR_PLACES:
        return 1, _CALENDAR_PLACES[value]
    parts = _NUMBER.split(value)
    return 2, [float(part) if place % 2 else part for place, part in enumerate(parts)]
