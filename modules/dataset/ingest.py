"""Reads files into canonical rows, and describes them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .. import reading
from ..errors import InputError, find_column, name_key, quoted
from ..reading import Chunk, Column, InferredTypes, InputSettings
from ..reading.limits import MAX_NUMBER
from ..settings.config import Config
from ..settings.rows import Condition
from ..support.parallel import Beam, add
from . import storage
from .canonical import canonical
from .cleaning import meets
from .labels import ClassCounts, count_classes, describe_label, dtype_of
from .profile import Profile, profile
from .rereading import with_originals
from .roles import DROPPED, NOT_IN_SCHEMA, reason_to_leave_out
from .sketches import QuantileSketch
from .spelling import Spelling, knowing, spelling_of
from .table import Contract, Table


class Part(NamedTuple):
    path: str
    rows: int
    size: int


class Ingested(NamedTuple):
    table: Table
    parts: list[Part]
    sketches: dict[str, QuantileSketch]


@dataclass(frozen=True)
class _Recipe:
    columns: list[Column]
    input: InputSettings
    label: str | None
    replace: dict[str, dict[str, str | None]]
    spellings: dict[str, Spelling]
    reread: list[str]
    keep_if: dict[str, Condition]
    folder: str


def survey(
    chunks: list[Chunk], settings: InputSettings, known: list[Column], beam: Beam
) -> InferredTypes:
    """Decides each column's type over all rows."""
    look = partial(reading.survey, settings=settings, known=known)
    return reading.infer_types(beam.reduce("Survey", chunks, look, reading.merge), settings, known)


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
    recipe = _recipe(found, config, contract, settings, f"{beam.scratch}/rows")
    if label_optional and recipe.label and found.missing[recipe.label] == found.rows:
        others = [column for column in recipe.columns if column.name != recipe.label]
        recipe = replace(recipe, label=None, columns=others)

    work = partial(_keep_rows, recipe=recipe)
    parts, profiles, classes, cleaned = beam.reduce("Read", list(enumerate(chunks)), work, add)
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
    table.spellings = dict(recipe.spellings)
    _assign_roles(table, recipe.label, classes, config)
    if table.label and table.label.classes:
        table.label.dtype = dtype_of(table.label, chunks[0])
    for name in {*table.usable, recipe.label} & profiles.keys():
        if isinstance(counts := profiles[name].counted, pa.Table):
            table.spellings[name] = knowing(table.spellings[name], counts["value"].combine_chunks())
    sketches = {
        name: p.counted for name, p in profiles.items() if isinstance(p.counted, QuantileSketch)
    }
    return Ingested(table, sorted(parts), sketches)


def _recipe(
    found: InferredTypes, config: Config, contract: Contract, settings: InputSettings, folder: str
) -> _Recipe:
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
    filled, plain = set(map(name_key, config.cleaning.interpolate)), Spelling()
    return _Recipe(
        [replace(c, integer=False) if name_key(c.name) in filled else c for c in found.columns],
        settings,
        config.label and find_column(config.label, kinds, "label"),
        {name: pairs for name, pairs in maps.items() if kinds[name] == "text"},
        {
            c.name: spelling_of(
                c, settings, maps.get(c.name, {}), contract.spellings.get(c.name, plain)
            )
            for c in found.columns
        },
        [name for name in contract.reread if name in kinds],
        {find_column(n, kinds, "cleaning.keep_if"): c for n, c in config.cleaning.keep_if.items()},
        folder,
    )


def _keep_rows(
    numbered: tuple[int, Chunk], recipe: _Recipe
) -> tuple[list[Part], dict[str, Profile], ClassCounts, dict[str, int]]:
    place, chunk = numbered
    label, kinds = recipe.label, {column.name: column.kind for column in recipe.columns}
    result: tuple = ([], {}, {}, {})
    for number, cells in enumerate(reading.cells(chunk)):
        rows = canonical(reading.convert(cells, recipe.columns, recipe.input), recipe.spellings)
        keep = np.array(rows[label].is_valid()) if label else np.ones(len(rows), bool)
        labelled = int(keep.sum())
        for name, condition in recipe.keep_if.items():
            keep &= meets(rows[name], kinds[name], recipe.spellings[name], condition)
        counts = {
            "rows without a label": len(rows) - labelled,
            "rows that fail keep_if": labelled - int(keep.sum()),
        }
        if not keep.all():
            rows, cells = rows.filter(keep), cells.filter(keep)
        _refuse_huge_numbers(rows, cells, chunk)
        parts: list[Part] = []
        if len(rows):
            parts = [Part(f"{recipe.folder}/{place:06}-{number:06}", len(rows), rows.nbytes)]
            storage.write(parts[0].path, with_originals(rows, cells, recipe.reread))
        classes = count_classes(rows[label], _texts(cells, label)) if label else {}
        result = add([result, (parts, profile(rows), classes, counts)])
    return result


def _texts(cells: pa.RecordBatch, name: str) -> pa.Array:
    return reading.convert(cells, [Column(name, "text")], InputSettings())[0]


def _refuse_huge_numbers(rows: pa.RecordBatch, cells: pa.RecordBatch, chunk: Chunk) -> None:
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        if (
            column.type == pa.float64()
            and (huge := pc.greater(pc.abs(column), MAX_NUMBER)).true_count
        ):
            value = _texts(cells.filter(huge), name)[0].as_py()
            raise InputError(
                f'{chunk.place(name, value)}: column "{name}" holds {quoted([value])}, and the '
                f"limit is {MAX_NUMBER:g}. Fix the cell, or list it under input.missing_values."
            )


def _assign_roles(table: Table, label: str | None, classes: ClassCounts, config: Config) -> None:
    dropped = set(map(name_key, config.drop))
    agreed = {column.name for column in table.contract.columns}
    for column in table.columns:
        name, summary = column.name, table.summaries[column.name]
        if name == label:
            table.label = describe_label(column, summary, classes, config, table)
        elif name_key(name) in dropped:
            table.left_out[name], summary.values = DROPPED, {}
        elif agreed and name not in agreed:
            table.left_out[name] = NOT_IN_SCHEMA
        elif reason := reason_to_leave_out(column, summary):
            table.left_out[name] = reason
