"""All that a worker needs to turn a chunk's cells into canonical rows."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

import pyarrow as pa

from .. import reading
from ..errors import InputError, find_column, match_names
from ..reading import Column, InferredTypes, InputSettings
from ..reading.columns import pin_settings
from ..settings.config import Config
from ..settings.rows import Condition
from .canonical import make_canonical
from .fingerprints import RowRecord
from .spelling import Spelling, build_spelling
from .table import Contract


@dataclass(frozen=True)
class Origins:
    """What is known of the files, by path. Without it, all are new and none is for testing."""

    test: Collection[str] = ()
    unchanged: Collection[str] = ()  # The served model was made from these very bytes.
    seen: RowRecord | None = None  # Its rows, to tell the new ones in the other files.


@dataclass(frozen=True)
class Recipe:
    columns: list[Column]
    input: InputSettings
    label: str | None
    replace: dict[str, dict[str, str | None]]
    spellings: dict[str, Spelling]
    reread: list[str]
    keep_if: dict[str, Condition]
    folder: str = ""
    files: dict[str, int] = field(default_factory=dict)
    origins: Origins = Origins()
    repeats: Collection[str] = ()  # The files that only repeat another.


def resolve_column_names(given: Iterable[str], columns: Iterable[str]) -> set[str]:
    return set(match_names(given, columns).values())


def make_recipe(
    found: InferredTypes, config: Config, contract: Contract, settings: InputSettings
) -> Recipe:
    kinds = {column.name: column.kind for column in found.columns}
    maps = {
        name: config.replace[given] for given, name in match_names(config.replace, kinds).items()
    }
    settings = pin_settings(settings, list(kinds))
    conflicts = {conflict.column for conflict in found.conflicts}
    for name in maps:
        if kinds[name] != "text" and name not in conflicts:
            raise InputError(
                f'replace: "{name}" is a {kinds[name]} column. List cells that mean missing under '
                "input.missing_values, or make it text under input.types."
            )
    filled, plain = resolve_column_names(config.cleaning.interpolate, kinds), Spelling()
    agreed = {column.name for column in contract.columns}
    columns = [c if c.name in agreed else _keep_local_time(c) for c in found.columns]
    return Recipe(
        [replace(c, integer=False) if c.name in filled else c for c in columns],
        settings,
        config.label and find_column(config.label, kinds, "label"),
        {name: pairs for name, pairs in maps.items() if kinds[name] == "text"},
        {
            c.name: build_spelling(
                c, settings, maps.get(c.name, {}), contract.spellings.get(c.name, plain)
            )
            for c in found.columns
        },
        [name for name in contract.reread if name in kinds],
        {find_column(n, kinds, "cleaning.keep_if"): c for n, c in config.cleaning.keep_if.items()},
    )


def _keep_local_time(column: Column) -> Column:
    """Has times with an offset read as the local clock shows them.

    People keep to the clock on their wall, so a model learns more from it than from UTC.
    """
    if "offset" not in column.zones:
        return column
    return replace(column, clock="local_or_utc" if "utc" in column.zones else "local")


def read_canonical_rows(cells: pa.RecordBatch, recipe: Recipe) -> pa.RecordBatch:
    return make_canonical(reading.convert(cells, recipe.columns, recipe.input), recipe.spellings)


def read_as_text(cells: pa.RecordBatch, name: str) -> pa.Array:
    return reading.convert(cells, [Column(name, "text")], InputSettings())[0]
