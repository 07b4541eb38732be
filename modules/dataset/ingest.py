"""Reads files into canonical rows, and describes them."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .. import reading
from ..errors import InputError, match_names, quote_values
from ..features import Task
from ..reading import Chunk, Column, InferredTypes, InputSettings
from ..reading.chunks import find_partition_columns
from ..reading.limits import MAX_NUMBER
from ..settings.config import Config
from ..support import spool
from ..support.merging import add
from ..support.parallel import Beam
from . import storage
from .auto_split import holds_dates
from .canonical import as_floats
from .cleaning import check_condition
from .file_sample import FILE, OF_FILE, FileSample, Sizes
from .id_signal import find_predictive_ids
from .labels import count_classes, describe_label, infer_label_dtype, require_known_classes
from .novelty import mark_new_rows
from .odd_places import locate_odd_labels, locate_wild_dates
from .profile import profile_columns
from .repeated_files import describe_repeats, find_repeats, sum_files
from .rereading import with_originals
from .roles import DROPPED, ID_LIKE, LOGGED, NOT_IN_SCHEMA, find_reason_to_leave_out
from .row_reading import (
    Origins,
    Recipe,
    make_recipe,
    read_as_text,
    read_canonical_rows,
    resolve_column_names,
)
from .sketches import QuantileSketch
from .spelling import with_known_values
from .table import Contract, Table
from .task import infer_task


class Part(NamedTuple):
    path: str
    rows: int
    size: int
    is_test: bool  # From the user's own test files.


class Ingested(NamedTuple):
    table: Table
    parts: list[Part]
    sketches: dict[str, QuantileSketch]
    sample: FileSample


def attach_spools(chunks: list[Chunk], beam: Beam) -> list[Chunk]:
    """Gives each chunk a scratch file, which the survey fills so that none is parsed twice."""
    return [replace(chunk, spool=f"{beam.scratch}/cells-{chunk.index}") for chunk in chunks]


def survey(
    chunks: list[Chunk], settings: InputSettings, known: list[Column], beam: Beam
) -> InferredTypes:
    """Decides each column's type over all rows."""
    look = partial(reading.survey, settings=settings, known=known)
    return reading.infer_types(beam.reduce("Survey", chunks, look, reading.merge), settings, known)


def survey_for_model(
    chunks: list[Chunk], settings: InputSettings, columns: list[Column], beam: Beam
) -> tuple[InferredTypes, InputSettings]:
    """Refuses cells that do not fit `columns`. The settings read every other column as text."""
    taken = match_names([column.name for column in columns], chunks[0].names)
    others = dict.fromkeys(set(chunks[0].names) - set(taken.values()), "text")
    settings = settings.model_copy(update={"types": settings.types | others})
    found = survey(chunks, settings, columns, beam)
    if found.conflicts:
        raise InputError(" ".join(conflict.message for conflict in found.conflicts))
    return found, settings


def ingest(
    chunks: list[Chunk],
    config: Config,
    contract: Contract,
    beam: Beam,
    label_optional: bool = False,
    origins: Origins | None = None,
) -> Ingested:
    """Reads, types and describes all rows, and leaves them in scratch files.

    With `label_optional`, a label column that is wholly empty is as good as none.
    """
    # Nothing in a dropped column may stop a run, but the split or the served model may need it.
    needed = [config.split.column or "", *(column.name for column in contract.columns)]
    names, index = chunks[0].names, chunks[0].row_index
    drop = [*config.drop, *(name for name in names if name.startswith(LOGGED))]
    if index and index not in [*needed, config.label]:
        drop.append(index)
    texts = dict.fromkeys(
        resolve_column_names(drop, names) - resolve_column_names(needed, names), "text"
    )
    settings = config.input.model_copy(update={"types": {**texts, **config.input.types}})
    found = survey(once := attach_spools(chunks, beam), settings, contract.columns, beam)
    dropped = resolve_column_names(drop, [column.name for column in found.columns])
    paths = list(dict.fromkeys(piece.path for chunk in chunks for piece in chunk.pieces))
    recipe = make_recipe(found, config, contract, settings)
    numbers = {path: number for number, path in enumerate(paths)}
    recipe = replace(
        recipe, folder=f"{beam.scratch}/rows", files=numbers, origins=origins or Origins()
    )
    if label_optional and recipe.label and found.missing[recipe.label] == found.rows:
        others = [column for column in recipe.columns if column.name != recipe.label]
        recipe = replace(recipe, label=None, columns=others)

    kept = beam.reduce("Read", once, partial(_keep_rows, recipe=recipe), add)
    if repeats := find_repeats(kept.get("sums", {}), recipe):
        recipe = replace(recipe, repeats=set(repeats))
        kept = beam.reduce("ReadAgain", once, partial(_keep_rows, recipe=recipe), add)
    profiles, cleaned = kept.get("profiles"), kept["cleaned"]
    if not profiles:
        why = " and ".join(f"{count:,} {what}" for what, count in cleaned.items() if count)
        raise InputError(f"No rows are left: the data has {why}.")
    table = Table(
        columns=recipe.columns,
        summaries={name: item.summary() for name, item in profiles.items()},
        cleaned=cleaned,
        input=config.input,
        replace=recipe.replace,
        conflicts=[item for item in found.conflicts if item.column not in dropped],
        notes=[*found.notes, *describe_repeats(repeats, paths)],
        partition_keys=list(find_partition_columns(chunks[0].pieces[0])),
        contract=contract,
    )
    table.spellings = dict(recipe.spellings)
    classes = add(list(kept["classes"].values()) or [{}])
    _assign_roles(table, recipe.label, dropped)
    for column in (column for column in table.columns if column.name == recipe.label):
        task = _choose_task(column, table, config, kept["sample"])
        table.label = describe_label(column, task, classes, config, table)
    _keep_predictive_ids(table, kept["sample"])
    if table.label and table.label.classes and len(kept["classes"]) == 2:
        require_known_classes(table.label, kept["classes"][False], kept["classes"][True])
    if table.label and table.label.task == "regression" and "labels" in kept:
        table.odd_labels = locate_odd_labels(chunks, kept["labels"], recipe, beam)
    if table.label and table.label.classes:
        table.label.dtype = infer_label_dtype(table.label, chunks[0])
    for name in {*table.usable, recipe.label} & profiles.keys():
        if isinstance(counts := profiles[name].counted, pa.Table):
            table.spellings[name] = with_known_values(
                table.spellings[name], counts["value"].combine_chunks()
            )
    sketches = {
        name: p.counted for name, p in profiles.items() if isinstance(p.counted, QuantileSketch)
    }
    for name in _find_time_axes(table, config):
        if wild := locate_wild_dates(chunks, name, sketches[name], recipe, beam):
            table.wild_dates[name] = wild
    return Ingested(table, sorted(kept["parts"]), sketches, kept["sample"])


def _find_time_axes(table: Table, config: Config) -> list[str]:
    """Returns the columns that the rows are, or may come to be, split by in time."""
    asked, kept = config.split, table.contract.split
    if asked.by == "auto" and not kept:
        return [name for name in table.usable if holds_dates(name, table)]
    rule = kept if kept and asked.by == "auto" else asked
    names = resolve_column_names([rule.column or ""], table.kinds) if rule.by == "time" else set()
    return [name for name in names if table.kinds[name] != "text"]


def _keep_rows(chunk: Chunk, recipe: Recipe) -> dict[str, Any]:
    label, kinds = recipe.label, {column.name: column.kind for column in recipe.columns}
    paths, origins, rng = (
        [p.path for p in chunk.pieces],
        recipe.origins,
        np.random.default_rng(chunk.index),
    )
    changed = len(recipe.files) - len(origins.unchanged)
    sizes = Sizes.within_budget(len(kinds), len(recipe.files), changed)
    total: dict[str, Any] = {"cleaned": {}}
    for number, (cells, pieces) in enumerate(reading.read_cells_and_pieces(chunk)):
        if (is_repeat := np.array([path in recipe.repeats for path in paths])[pieces]).any():
            cells, pieces = cells.filter(~is_repeat), pieces[~is_repeat]
        rows = read_canonical_rows(cells, recipe)
        keep = np.array(rows[label].is_valid()) if label else np.ones(len(rows), bool)
        labelled = int(keep.sum())
        for name, condition in recipe.keep_if.items():
            keep &= check_condition(rows[name], kinds[name], recipe.spellings[name], condition)
        counts = {
            "rows without a label": len(rows) - labelled,
            "rows that fail keep_if": labelled - int(keep.sum()),
        }
        total["cleaned"] = add([total["cleaned"], counts])
        if not keep.all():
            rows, cells, pieces = rows.filter(keep), cells.filter(keep), pieces[keep]
        if not len(rows):
            continue
        _refuse_huge_numbers(rows, cells, chunk)
        whole = with_originals(rows, cells, recipe.reread)
        files = np.array([recipe.files[path] for path in paths])[pieces]
        new = np.array([path not in origins.unchanged for path in paths])[pieces]
        if origins.seen and new.any():
            new &= mark_new_rows(origins.seen, whole, files, kinds, recipe.reread)
        found: dict[str, Any] = {
            "profiles": profile_columns(rows),
            "sample": FileSample.of(whole, files, new, rng.random(len(rows)), sizes),
            "parts": [],
            "classes": {},
        }
        if len(recipe.files) > 1:  # Only `test` keeps it, for the error by file.
            found["sums"] = sum_files(rows, files)
            whole = whole.append_column(FILE, pa.array(files, pa.int32()))
        is_test = np.array([path in origins.test for path in paths])[pieces]
        for side in np.unique(is_test).tolist():
            own = is_test == side
            part = whole if own.all() else whole.filter(own)
            path = f"{recipe.folder}/{chunk.index:06}-{number:06}-{side}{spool.SUFFIX}"
            storage.write(path, part)
            found["parts"].append(Part(path, len(part), part.nbytes, side))
            if label:
                found["classes"][side] = count_classes(
                    part[label], read_as_text(cells, label).filter(own)
                )
        if label and kinds[label] == "number":
            values = np.split(as_floats(rows[label]), starts := np.flatnonzero(np.diff(files)) + 1)
            found["labels"] = dict(
                zip(files[np.r_[0, starts]].tolist(), map(QuantileSketch.of, values), strict=True)
            )
        total = add([total, found])
    return total


def _refuse_huge_numbers(rows: pa.RecordBatch, cells: pa.RecordBatch, chunk: Chunk) -> None:
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        if (
            column.type == pa.float64()
            and (huge := pc.greater(pc.abs(column), MAX_NUMBER)).true_count
        ):
            value = read_as_text(cells.filter(huge), name)[0].as_py()
            raise InputError(
                f'{chunk.place(name, value)}: column "{name}" holds {quote_values([value])}, and '
                f"the limit is {MAX_NUMBER:g}. Fix the cell, or list it under input.missing_values."
            )


def _choose_task(label: Column, table: Table, config: Config, sample: FileSample) -> Task:
    """A workspace keeps its task."""
    if task := table.contract.task or config.task:
        return task
    rows = sample.part(OF_FILE).select(table.usable)  # The label is still among those.
    task, note = infer_task(label, table.summaries[label.name].distinct, rows)
    table.notes += filter(None, [note])
    return task


def _assign_roles(table: Table, label: str | None, dropped: set[str]) -> None:
    agreed = {column.name for column in table.contract.columns}
    for column in table.columns:
        name, summary = column.name, table.summaries[column.name]
        if name == label:
            continue
        if name in dropped:
            table.left_out[name], summary.values = DROPPED, {}
        elif agreed and name not in agreed:
            table.left_out[name] = NOT_IN_SCHEMA
        elif reason := find_reason_to_leave_out(column, summary):
            table.left_out[name] = reason


def _keep_predictive_ids(table: Table, sample: FileSample) -> None:
    """Brings back the id-like columns that predict the label.

    Only a workspace's first push decides, so that its clients need never send more columns.
    """
    names, contract = [n for n, why in table.left_out.items() if why == ID_LIKE], table.contract
    if contract.label or not (table.label and names):
        table.kept_ids = contract.kept_ids
    else:
        table.kept_ids = find_predictive_ids(names, sample.part(OF_FILE), table)
    for name in set(names) & set(table.kept_ids):
        del table.left_out[name]
