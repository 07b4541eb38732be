"""Gives an earlier release today's rows as it would read them itself, by its own settings.

Where settings differ, the examples keep a column's original cells beside its canonical values.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from .. import reading
from ..reading.columns import build_rules, get_for_column
from ..settings.config import Config
from .canonical import make_canonical
from .file_sample import FILE
from .table import Table

ORIGINAL = "original cells: "


def list_reread_columns(table: Table, config: Config) -> list[str]:
    """The columns of a release's table that `config` reads by other settings."""

    def settings(name: str, given: reading.InputSettings, pairs: object) -> tuple:
        return build_rules(name, given), get_for_column(given.types, name), pairs or None

    applied = table.replace if table.replaced_early else {}
    return [
        name
        for name in table.kinds
        if settings(name, table.input, applied.get(name))
        != settings(name, config.input, get_for_column(config.replace, name))
    ]


def with_originals(rows: pa.RecordBatch, cells: pa.RecordBatch, names: list[str]) -> pa.RecordBatch:
    texts = reading.convert(
        cells, [reading.Column(n, "text") for n in names], reading.InputSettings()
    )
    names = [*rows.schema.names, *(ORIGINAL + name for name in names)]
    return pa.record_batch([*rows.columns, *texts.columns], names=names)


def without_originals(rows: pa.RecordBatch) -> pa.RecordBatch:
    return rows.select(
        [name for name in rows.schema.names if not name.startswith((ORIGINAL, FILE))]
    )


def as_read_for(table: Table, rows: pa.RecordBatch) -> pa.RecordBatch:
    """A cell that the release would refuse is missing."""
    columns = dict(zip(rows.schema.names, rows.columns, strict=True))
    for column in table.columns:
        if (cells := columns.get(ORIGINAL + column.name)) is not None:
            original, wanted = pa.record_batch({column.name: cells}), replace(column, integer=False)
            typed = reading.convert(original, [wanted], table.input, lenient=True)
            columns[column.name] = make_canonical(typed, table.spellings)[0]
    return pa.record_batch(columns)


def without_cells(rows: pa.RecordBatch, table: Table, names: Iterable[str]) -> pa.RecordBatch:
    """Empties or adds these columns, with the types that they have in a release's `table`."""
    columns = dict(zip(rows.schema.names, rows.columns, strict=True))
    for name in names:
        kind = pa.string() if table.kinds[name] == "text" else pa.float64()
        columns[name] = pa.nulls(len(rows), kind)
    return pa.record_batch(columns)


def list_unreadable_columns(
    table: Table, kinds: Mapping[str, str], reread: Sequence[str], needed: Iterable[str]
) -> list[str]:
    """Lists the `needed` columns of a release that are now gone, or have another type."""
    return sorted(
        n for n in needed if n not in kinds or (kinds[n] != table.kinds[n] and n not in reread)
    )
