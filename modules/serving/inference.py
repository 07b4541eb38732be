"""Scores files on Beam, and writes one row for each input row, in order."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from apache_beam.io.filesystems import FileSystems

from .. import reading
from ..errors import InputError, name_key
from ..parallel import Beam, add
from ..reading import Chunk, Column, InputSettings
from ..tables import storage
from ..tables.canonical import canonical
from ..tables.ingest import survey
from .card import Card
from .predictor import load_predictor

SAMPLE_ROWS = 20_000
FORMULA = r"^\s*[=+@-]."
NUMBER = r"^\s*[+-][\d.,eE+\-%'’ ]+$"


@dataclass(frozen=True)
class Scored:
    rows: int
    columns: list[Column]
    sample: pa.RecordBatch  # Random canonical rows of the model's columns.


@dataclass(frozen=True)
class _Job:
    model: str
    columns: list[Column]
    settings: InputSettings
    folder: str
    parquet: bool
    sampled: float


def predict_files(
    chunks: list[Chunk], model: str, output: str, settings: InputSettings, beam: Beam
) -> Scored:
    """Writes Parquet if `output` ends in .parquet, and otherwise CSV."""
    card = Card.of(model)
    card.require_columns(chunks[0].names, chunks[0].path)
    taken = {name_key(column.name) for column in card.inputs}
    others = {name: "text" for name in chunks[0].names if name_key(name) not in taken}
    settings = settings.model_copy(update={"types": settings.types | others})
    found = survey(chunks, settings, card.inputs, beam)
    if found.conflicts:
        raise InputError(" ".join(conflict.message for conflict in found.conflicts))
    columns = [column for column in found.columns if name_key(column.name) in taken]
    job = _Job(
        model,
        columns,
        settings,
        beam.scratch,
        output.lower().endswith(".parquet"),
        SAMPLE_ROWS / found.rows,
    )
    parts, samples = beam.reduce("Predict", chunks, partial(_predict, job=job), add)

    folder, name = FileSystems.split(output)
    draft = FileSystems.join(folder, f".partial-{name}")  # Its ending sets the compression.
    with FileSystems.create(draft) as file:
        (_join_parquet if job.parquet else _join_csv)(sorted(parts), file)
    FileSystems.rename([draft], [output])
    return Scored(found.rows, columns, storage.joined(samples))


def _predict(chunk: Chunk, job: _Job) -> tuple[list[str], list[pa.RecordBatch]]:
    predictor, rng = load_predictor(job.model), np.random.default_rng(chunk.index)
    numeric = {name_key(column.name) for column in job.columns if column.kind == "number"}
    parts, samples = [], []
    for number, cells in enumerate(filter(len, reading.cells(chunk))):
        rows = canonical(reading.convert(cells, job.columns, job.settings))
        samples.append(rows.filter(rng.random(len(rows)) < job.sampled))
        answers = predictor.table(predictor.scores(rows))
        ours = set(map(name_key, answers))
        names = [f"{name}_input" if name_key(name) in ours else name for name in cells.schema.names]
        result = pa.record_batch([*cells.columns, *answers.values()], names=[*names, *answers])
        parts.append(f"{job.folder}/predictions-{chunk.index:06}-{number:06}")
        if job.parquet:
            storage.write(parts[-1], result)
            continue
        safe = [
            c if name_key(n) in numeric else _inert(c)
            for n, c in zip(result.schema.names, result, strict=True)
        ]
        header = _inert(pa.array(result.schema.names)).to_pylist()
        with FileSystems.create(parts[-1]) as file:
            pyarrow.csv.write_csv(pa.record_batch(safe, names=header), file)
    return parts, samples


def _inert(cells: pa.Array) -> pa.Array:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    if not pa.types.is_string(cells.type):
        return cells
    distinct = cells.unique()
    suspects = distinct.filter(pc.match_substring_regex(distinct, FORMULA))
    formulas = suspects.filter(pc.invert(pc.match_substring_regex(suspects, NUMBER)))
    if not len(formulas):
        return cells
    return pc.if_else(pc.is_in(cells, formulas), pc.binary_join_element_wise("'", cells, ""), cells)


def _join_csv(parts: Sequence[str], target: IO[bytes]) -> None:
    for place, path in enumerate(parts):
        with FileSystems.open(path) as part:
            header = part.readline()
            target.write(b"" if place else header)
            shutil.copyfileobj(part, target, 1 << 20)


def _join_parquet(parts: Sequence[str], target: IO[bytes]) -> None:
    schema = next(storage.read(parts[0])).schema
    with pq.ParquetWriter(target, schema) as writer:
        for path in parts:
            for batch in storage.read(path):
                writer.write_batch(batch.cast(schema))
