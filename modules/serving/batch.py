"""Scores files, and writes one row for each input row, in order."""

import bz2
import gzip
import importlib
import lzma
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from .. import reading
from ..dataset import storage
from ..dataset.canonical import make_canonical
from ..dataset.ingest import attach_spools, survey_for_model
from ..errors import InputError, match_names, normalise_name, quote_values
from ..model.answers import Extras, compute_answers
from ..reading import Chunk, Column, InputSettings
from ..reading.typed import simplify_type
from ..registry.model_lookup import Found
from ..settings.config import Config
from ..support import files, spool
from ..support.merging import add
from ..support.parallel import Beam
from ..validation.findings import Findings

if TYPE_CHECKING:
    from ..registry.snapshot import Snapshot

SAMPLE_ROWS = 20_000
FORMULA = r"(?s)^\s*[=+@-]."
# A sign before digits and punctuation, as in an amount or a phone number, calls nothing.
HARMLESS = r"^\s*[+-](?:[\d\pZ\p{Sc}.,()/+\-%'’]|\d[eE][+-]?\d)+$"
COMPRESSIONS: dict[str, Any] = {
    ".gz": partial(gzip.open, mode="wb", compresslevel=6),
    ".bz2": partial(bz2.open, mode="wb"),
    ".xz": partial(lzma.open, mode="wb"),
    ".zst": partial(pa.CompressedOutputStream, compression="zstd"),
}


@dataclass(frozen=True)
class _Job:
    model: str
    columns: list[Column]
    settings: InputSettings
    folder: str
    parquet: bool
    sampled: float
    extras: Extras


def predict_files(
    chunks: list[Chunk],
    model: Found,
    output: str,
    config: Config,
    beam: Beam,
    extras: Extras,
    snapshot: "Snapshot | None" = None,
) -> tuple[int, Findings]:
    """Writes Parquet if `output` ends in .parquet, else CSV. Returns the rows, and their skew.

    The schema is that of the `snapshot`, or else of the config's workspace as it is now.
    """
    card, path, chunks = model.card, files.Path(output), attach_spools(chunks, beam)
    taken = match_names([column.name for column in card.inputs], chunks[0].names)
    with ThreadPoolExecutor() as pool:  # TensorFlow loads while the files are parsed.
        pool.submit(importlib.import_module, "tensorflow")
        found, settings = survey_for_model(chunks, card.reader(config.input), card.inputs, beam)
    columns = [column for column in found.columns if column.name in taken]
    parquet = path.suffix.lower() == ".parquet"
    job = _Job(
        model.folder, columns, settings, beam.scratch, parquet, SAMPLE_ROWS / found.rows, extras
    )
    parts, samples, extremes = beam.reduce("Predict", chunks, partial(_predict, job=job), add)
    with (
        files.write_atomically(path) as file,
        COMPRESSIONS.get(path.suffix, nullcontext)(file) as stream,
    ):
        (_join_parquet if parquet else _join_csv)(sorted(parts), stream)
    from ..registry.skew import find_skew, grade_skew
    from ..registry.snapshot import Snapshot

    snapshot = snapshot or Snapshot.take(config)
    skew = find_skew(storage.join_batches(samples), columns, model.records, snapshot, config)
    return found.rows, grade_skew(skew, extremes, card, config)


def _predict(chunk: Chunk, job: _Job) -> tuple[list[str], list[pa.RecordBatch], dict]:
    from ..model.predictor import load_predictor

    predictor, rng = load_predictor(job.model), np.random.default_rng(chunk.index)
    numeric = set(
        match_names([c.name for c in job.columns if c.kind == "number"], chunk.names).values()
    )
    parts, samples, extremes = [], [], dict[str, list[float]]()
    for number, cells in enumerate(filter(len, reading.read_cells(chunk))):
        rows = make_canonical(
            reading.convert(cells, job.columns, job.settings), predictor.card.spellings
        )
        if gap := predictor.card.find_gap(rows):
            filled = [f"{name}: {cell}" for name, cell in cells.to_pylist()[gap[1]].items() if cell]
            raise InputError(
                f'{chunk.path}: column "{gap[0]}" is required, but is missing in the row '
                f"{quote_values(filled, most=3) or 'that is empty'}. "
                "Fill it in, or leave that row out."
            )
        samples.append(rows.filter(rng.random(len(rows)) < job.sampled))
        extremes = predictor.card.find_extremes(rows) | extremes
        answers = compute_answers(predictor, predictor.pack(rows), job.extras)
        ours = set(map(normalise_name, answers))
        names = [
            f"{name}_input" if normalise_name(name) in ours else name for name in cells.schema.names
        ]
        given = map(simplify_type, cells.columns)
        result = pa.record_batch([*given, *answers.values()], names=[*names, *answers])
        parts.append(
            f"{job.folder}/predictions-{chunk.index:06}-{number:06}{spool.SUFFIX * job.parquet}"
        )
        if job.parquet:
            storage.write(parts[-1], result)
            continue
        safe = [
            c if n in numeric else _escape_formulas(c)
            for n, c in zip(result.schema.names, result, strict=True)
        ]
        header = _escape_formulas(pa.array(result.schema.names)).to_pylist()
        with files.create(parts[-1]) as file:
            pyarrow.csv.write_csv(pa.record_batch(safe, names=header), file)
    return parts, samples, extremes


def _escape_formulas(cells: pa.Array) -> pa.Array:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    if not pa.types.is_string(cells.type):
        return cells
    distinct = cells.unique()
    suspects = distinct.filter(pc.match_substring_regex(distinct, FORMULA))
    formulas = suspects.filter(pc.invert(pc.match_substring_regex(suspects, HARMLESS)))
    if not len(formulas):
        return cells
    return pc.if_else(pc.is_in(cells, formulas), pc.binary_join_element_wise("'", cells, ""), cells)


def _join_csv(parts: Sequence[str], target: IO[bytes]) -> None:
    for place, path in enumerate(parts):
        with files.Path(path).open("rb") as part:
            header = part.readline()
            target.write(b"" if place else header)
            shutil.copyfileobj(part, target, 1 << 20)


def _join_parquet(parts: Sequence[str], target: IO[bytes]) -> None:
    schema = next(storage.read(parts[0])).schema
    with pq.ParquetWriter(target, schema) as writer:
        for path in parts:
            for batch in storage.read(path):
                writer.write_batch(batch.cast(schema))
