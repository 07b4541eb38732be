"""Reads files into canonical rows, and describes them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .. import reading
from ..errors import InputError, find_column, name_key
from ..parallel import Beam, add
from ..reading import Chunk, Column, InputSettings, Reading
from ..settings.config import Config
from ..settings.rows import Condition
from . import storage
from .canonical import canonical, replaced
from .cleaning import meets
from .labels import Spellings, count_spellings, describe_label
from .profile import Profile, profile
from .roles import DROPPED, NOT_IN_SCHEMA, reason_to_leave_out
from .table import Contract, Table
from .tally import Tally


class Part(NamedTuple):
    path: str
    rows: int
    size: int


class Ingested(NamedTuple):
    """`parts` hold the kept rows. Only their label has been through `table.replace`."""

    table: Table
    parts: list[Part]
    tallies: dict[str, Tally]


@dataclass(frozen=True)
class _Recipe:
    columns: list[Column]
    input: InputSettings
    label: str | None
    replace: dict[str, dict[str, str | None]]
    keep_if: dict[str, Condition]
    folder: str


def survey(
    chunks: list[Chunk], settings: InputSettings, known: list[Column], beam: Beam
) -> Reading:
    """Decides each column's type over all rows."""
    look = partial(reading.survey, settings=settings, known=known)
    return reading.decide(beam.reduce("Survey", chunks, look, reading.merge), settings, known)


def ingest(
    chunks: list[Chunk],
    config: Config,
    contract: Contract,
    beam: Beam,
    label_optional: bool = False,
) -> Ingested:
    """With `label_optional`, a label column that is wholly empty is as good as none."""
    dropped = {name_key(name) for name in config.drop}
    # Nothing in a dropped column may stop a run, but the split or the served model may need it.
    needed = [config.split.column or "", *(column.name for column in contract.columns)]
    unread = dropped - set(map(name_key, needed))
    texts = {name: "text" for name in chunks[0].names if name_key(name) in unread}
    settings = config.input.model_copy(update={"types": {**texts, **config.input.types}})
    found = survey(chunks, settings, contract.columns, beam)
    recipe = _recipe(found, config, settings, f"{beam.scratch}/rows")
    if label_optional and recipe.label and found.missing[recipe.label] == found.rows:
        others = [column for column in recipe.columns if column.name != recipe.label]
        recipe = replace(recipe, label=None, columns=others)

    work = partial(_keep_rows, recipe=recipe)
    parts, profiles, spellings, cleaned = beam.reduce("Read", list(enumerate(chunks)), work, add)
    if not parts:
        why = " and ".join(f"{count:,} {what}" for what, count in cleaned.items() if count)
        raise InputError(f"No rows are left: the data has {why}.")
    table = Table(
        columns=recipe.columns,
        summaries={name: item.summary() for name, item in profiles.items()},
        cleaned=cleaned,
        input=config.input,
        replace=recipe.replace,
        conflicts=[item for item in found.conflicts if name_key(item.column) not in dropped],
        notes=found.notes,
        contract=contract,
    )
    _assign_roles(table, recipe.label, spellings, config)
    tallies = {name: p.counted for name, p in profiles.items() if isinstance(p.counted, Tally)}
    return Ingested(table, sorted(parts), tallies)


def _recipe(found: Reading, config: Config, settings: InputSettings, folder: str) -> _Recipe:
    kinds = {column.name: column.kind for column in found.columns}
    here = {name_key(name): name for name in kinds}
    maps = {here[key]: pairs for n, pairs in config.replace.items() if (key := name_key(n)) in here}
    conflicts = {conflict.column for conflict in found.conflicts}
    for name in maps:
        if kinds[name] != "text" and name not in conflicts:
            raise InputError(
                f'replace: "{name}" is a {kinds[name]} column. List cells that mean missing under '
                "input.missing_values, or make it text under input.types."
            )
    filled = set(map(name_key, config.cleaning.interpolate))
    return _Recipe(
        [replace(c, integer=False) if name_key(c.name) in filled else c for c in found.columns],
        settings,
        config.label and find_column(config.label, kinds, "label"),
        {name: pairs for name, pairs in maps.items() if kinds[name] == "text"},
        {find_column(n, kinds, "cleaning.keep_if"): c for n, c in config.cleaning.keep_if.items()},
        folder,
    )


def _keep_rows(
    numbered: tuple[int, Chunk], recipe: _Recipe
) -> tuple[list[Part], dict[str, Profile], Spellings, dict[str, int]]:
    place, chunk = numbered
    label, kinds = recipe.label, {column.name: column.kind for column in recipe.columns}
    result: tuple = ([], {}, {}, {})
    for number, cells in enumerate(reading.cells(chunk)):
        rows = canonical(reading.convert(cells, recipe.columns, recipe.input))
        mended = replaced(rows, recipe.replace)
        keep = np.ones(rows.num_rows, bool)
        if label:
            rows = rows.set_column(rows.schema.get_field_index(label), label, mended[label])
            keep = mended[label].is_valid().to_numpy(zero_copy_only=False)
        labelled = int(keep.sum())
        for name, condition in recipe.keep_if.items():
            keep = keep & meets(mended[name], kinds[name], condition)
        counts = {
            "rows without a label": rows.num_rows - labelled,
            "rows that fail keep_if": labelled - int(keep.sum()),
        }
        if not keep.all():
            rows, mended, cells = (batch.filter(keep) for batch in (rows, mended, cells))
        parts: list[Part] = []
        spellings: Spellings = {}
        if rows.num_rows:
            parts = [Part(f"{recipe.folder}/{place:06}-{number:06}", rows.num_rows, rows.nbytes)]
            storage.write(parts[0].path, rows)
            if label:
                spellings = count_spellings(rows[label], _spelled(cells, label, recipe))
        result = add([result, (parts, profile(mended), spellings, counts)])
    return result


def _spelled(cells: pa.RecordBatch, label: str, recipe: _Recipe) -> pa.Array:
    spelled = reading.convert(cells, [Column(label, "text")], recipe.input)
    return replaced(spelled, recipe.replace, folded=False)[0]


def _assign_roles(table: Table, label: str | None, spellings: Spellings, config: Config) -> None:
    dropped = set(map(name_key, config.drop))
    agreed = {column.name for column in table.contract.columns}
    for column in table.columns:
        name, summary = column.name, table.summaries[column.name]
        if name == label:
            table.label = describe_label(column, summary, spellings, config, table.contract)
        elif name_key(name) in dropped:
            table.left_out[name], summary.values = DROPPED, {}
        elif agreed and name not in agreed:
            table.left_out[name] = NOT_IN_SCHEMA
        elif reason := reason_to_leave_out(column, summary):
            table.left_out[name] = reason
