"""Reads rows with late labels as a version would, and keeps those that are fair to score it on."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .. import reading
from ..dataset import storage
from ..dataset.canonical import make_canonical
from ..dataset.file_sample import FILE, FileSample, Sizes
from ..dataset.fingerprints import RowRecord
from ..dataset.ingest import survey_for_model
from ..dataset.labels import encode_targets
from ..dataset.roles import LOGGED_TIME
from ..dataset.table import Source, Table
from ..errors import InputError, match_names
from ..reading import Chunk, Column
from ..settings.config import Config
from ..settings.gates import slice_columns
from ..support.merging import add
from ..support.parallel import Beam
from .model_lookup import Found
from .workspace import Workspace


@dataclass(frozen=True)
class Reader:
    """How one version reads the new rows, and what it knows of them."""

    table: Table  # Describes the new rows.
    surveyed: list[Column]  # The columns as they are in the new rows.
    record: RowRecord
    trained_files: set[str]  # The paths whose very content the model was made from.
    name: str  # How messages call the version.


class Kept(NamedTuple):
    paths: list[tuple[str, ...]]  # For each piece of the rows: its file under each reader.
    sample: FileSample  # As the first reader has them.
    left_out: dict[str, int]


def make_reader(
    model: Found, name: str, chunks: list[Chunk], sources: list[Source], config: Config, beam: Beam
) -> Reader:
    card, label, record = (
        model.card,
        model.card.label,
        RowRecord(_build_table_from_card(model), None),
    )
    if model.version:
        record = Workspace(config).releases.row_record(model.version)
    trained = record.table
    sliced = [*config.slices, *(rule.slice for rule in config.evaluation.thresholds)]
    asked = [*config.protected, *(column for spec in sliced for column in slice_columns(spec))]
    wanted = {label.name, card.weight, *trained.identity, *trained.key}
    wanted |= {column.name for column in card.inputs}
    wanted |= set(match_names(asked, trained.kinds).values())
    known = [*(c for c in trained.columns if c.name in wanted), Column(LOGGED_TIME, "datetime")]
    here = match_names([column.name for column in known], chunks[0].names)
    if label.name not in here:
        raise InputError(f'{chunks[0].path} has no column "{label.name}" with the true labels.')
    columns = [replace(column, integer=False) for column in known if column.name in here]
    surveyed, settings = survey_for_model(chunks, card.reader(config.input), columns, beam)
    changes = {"columns": columns, "input": settings, "sources": sources, "label": label}
    digests = {item.sha256 for item in trained.sources}
    same = {source.path for source in sources if source.sha256 in digests}
    return Reader(trained.model_copy(update=changes), surveyed.columns, record, same, name)


def _build_table_from_card(model: Found) -> Table:
    card = model.card
    columns = [*card.inputs, card.label_column]
    if card.weight:
        columns.append(Column(card.weight, "number"))
    return Table(
        columns=columns, summaries={}, label=card.label, input=card.input, spellings=card.spellings
    )


def keep_rows(chunks: list[Chunk], readers: list[Reader], beam: Beam) -> Kept:
    """Writes the rows that every reader's version can be scored on to scratch files."""
    work = partial(_keep_from_chunk, readers=readers, folder=beam.scratch)
    found = beam.reduce("Read", chunks, work, add)
    counts = {what: count for what, count in found.get("counts", {}).items() if count}
    if "paths" not in found:
        why = " and ".join(f"{count:,} {what}" for what, count in counts.items()) or "no rows"
        raise InputError(f"No rows are left to score: the data has {why}.")
    return Kept(sorted(found["paths"]), found["sample"], counts)


def _keep_from_chunk(chunk: Chunk, readers: list[Reader], folder: str) -> dict[str, Any]:
    table, rng, total = readers[0].table, np.random.default_rng(chunk.index), dict[str, Any]()
    numbers = {source.path: number for number, source in enumerate(table.sources)}
    sizes = Sizes.within_budget(len(table.columns), len(numbers), len(numbers))
    for number, (cells, pieces) in enumerate(reading.read_cells_and_pieces(chunk)):
        if not len(cells):
            continue
        files = np.array([numbers.get(piece.path, 0) for piece in chunk.pieces])[pieces]
        kept, counts, versions = np.ones(len(cells), bool), dict[str, int](), []
        for reader in readers:
            typed = reading.convert(cells, reader.table.columns, reader.table.input)
            rows = make_canonical(typed, reader.table.spellings).append_column(
                FILE, pa.array(files)
            )
            unchanged = np.array([p.path in reader.trained_files for p in chunk.pieces])[pieces]
            for what, hit in _find_unfit_rows(rows, reader, unchanged).items():
                counts[what] = counts.get(what, 0) + int((kept & hit).sum())
                kept &= ~hit
            versions.append(rows)
        found: dict[str, Any] = {"counts": counts}
        if kept.any():  # In random order, as samples are taken from a file's start.
            order = rng.permutation(np.flatnonzero(kept))
            stem = f"{folder}/labelled-{chunk.index:06}-{number:06}"
            found["paths"] = [tuple(f"{stem}-{place}" for place in range(len(readers)))]
            for path, rows in zip(found["paths"][0], versions, strict=True):
                storage.write(path, rows.take(order))
            first, ranks = versions[0].take(order).drop_columns(FILE), rng.random(len(order))
            found["sample"] = FileSample.of(first, files[order], kept[order], ranks, sizes)
        total = add([total, found])
    return total


def _find_unfit_rows(
    rows: pa.RecordBatch, reader: Reader, may_be_old: np.ndarray
) -> dict[str, np.ndarray]:
    """Marks the rows to leave out, by reason."""
    label = reader.table.target
    unknown = bool(label.classes) & (encode_targets(rows[label.name], label) < 0)
    return {
        "rows without a label": np.array(rows[label.name].is_null()),
        f"rows of a class that {reader.name} does not know": unknown,
        f"rows that {reader.name} was fitted on": reader.record.recognise(rows, may_be_old).learned,
    }
