"""Cleans and splits the ingested rows into shuffled Parquet files."""

import math
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
from apache_beam.io.filesystems import FileSystems

from ..errors import InputError
from ..parallel import Beam, add
from ..settings.config import Config
from . import cleaning, split, storage
from .canonical import mix, replaced, row_hashes
from .ingest import Ingested, Part
from .labels import class_indices
from .roles import DROPPED
from .table import SPLITS, SplitRule, Table
from .tally import Distinct

FILE_ROWS = 150_000
FILE_BYTES = 64 << 20


@dataclass(frozen=True)
class _Job:
    table: Table
    rule: SplitRule
    folder: str
    drop_duplicates: bool
    fences: dict[str, tuple[float, float]]
    lines: dict[str, tuple[str, np.ndarray]] = field(default_factory=dict)

    @property
    def identity(self) -> list[str]:
        """The columns in which duplicates are equal."""
        return sorted(n for n in self.table.kinds if self.table.left_out.get(n) != DROPPED)


def write_examples(ingested: Ingested, config: Config, folder: str, beam: Beam) -> Table:
    """Writes `folder/Split-<name>/*.parquet`, and returns the table with its split and counts."""
    table, parts, tallies = ingested
    fixed, asked = table.contract.split, config.cleaning

    def numeric(name: str, setting: str) -> str:
        if (name := table.find(name, setting)) not in tallies:
            raise InputError(f'{setting}: "{name}" holds text, but must hold numbers or times.')
        return name

    rule = split.choose_rule(table, config.split, fixed, tallies)
    reaches = {numeric(n, "cleaning.drop_outliers"): k for n, k in asked.drop_outliers.items()}
    fences = {name: cleaning.fences(name, tallies[name], k) for name, k in reaches.items()}
    resolve = partial(numeric, setting="cleaning.interpolate")
    along = {resolve(name): resolve(other) for name, other in asked.interpolate.items()}
    if table.label and table.label.name in along:
        raise InputError("cleaning.interpolate: a made-up label cannot be learned from.")
    job = _Job(table, rule, folder, asked.drop_duplicates, fences)

    def write(job: _Job) -> tuple[dict[str, int], dict[str, int], Distinct]:
        groups = _grouped(parts, job, beam)
        if along:
            points = beam.reduce("Points", groups, partial(_points, job=job, along=along), add)
            lines = {n: (along[n], cleaning.line_through(known)) for n, known in points.items()}
            job = replace(job, lines=lines)
        return beam.reduce("Split", list(enumerate(groups)), partial(_write, job=job), add)

    rows, cleaned, distinct = write(job)
    if not (fixed and fixed.columns == rule.columns) and split.is_unfair(rule, rows, distinct):
        rule = rule.model_copy(update={"by": "copies"})
        FileSystems.delete([f"{folder}/Split-{name}/" for name in SPLITS if rows[name]])
        rows, cleaned, _ = write(replace(job, rule=rule))
    counts = {what: count for what, count in (table.cleaned | cleaned).items() if count}
    return table.model_copy(update={"split": rule, "rows": rows, "cleaned": counts})


def _grouped(parts: list[Part], job: _Job, beam: Beam) -> list[list[str]]:
    """The parts that make up each output file. Where it matters, equal rows come together."""
    loads = np.cumsum([max(part.rows / FILE_ROWS, part.size / FILE_BYTES) for part in parts])
    groups: dict[int, list[str]] = {}
    for part, load in zip(parts, loads, strict=True):
        groups.setdefault(math.ceil(load), []).append(part.path)
    if len(groups) == 1 or not (job.drop_duplicates or job.rule.by == "copies"):
        return list(groups.values())
    deal = partial(_deal, job=job, buckets=math.ceil(len(groups) / 4))
    buckets = beam.reduce("Bucket", list(groups.values()), deal, add)
    return [sorted(buckets[bucket]) for bucket in sorted(buckets)]


def _load(paths: list[str]) -> pa.RecordBatch:
    return storage.joined([batch for path in paths for batch in storage.read(path)])


def _deal(paths: list[str], job: _Job, buckets: int) -> dict[int, list[str]]:
    rows = _load(paths)
    names = list(job.rule.columns) if job.rule.by == "copies" else job.identity
    dealt = row_hashes(rows, names) % np.uint64(buckets)
    written = {int(bucket): [f"{paths[0]}-bucket-{bucket}"] for bucket in np.unique(dealt)}
    for bucket, (path,) in written.items():
        storage.write(path, rows.filter(dealt == bucket))
    return written


def _divide(paths: list[str], job: _Job) -> tuple[list[pa.RecordBatch], dict[str, int], Distinct]:
    """The rows of each split in hash order, with counts of what was left out."""
    rows, label, counts = _load(paths), job.table.label, {}
    if label and label.strays:
        kept = rows.filter(class_indices(rows[label.name], label) >= 0)
        counts["rows of a third class"], rows = len(rows) - len(kept), kept
    if job.drop_duplicates:
        kept = rows.take(np.unique(row_hashes(rows, job.identity), return_index=True)[1])
        counts["duplicate rows"], rows = len(rows) - len(kept), kept
    keys = split.keys(rows, job.rule, label.name if label else None)
    sides = split.sides(rows, job.rule, keys)
    outside = cleaning.outliers(rows, job.fences) & (sides == 0)
    counts["outliers in train"] = int(outside.sum())
    whole_row = job.rule.by in ("hash", "copies")
    order = np.argsort(mix(keys if whole_row else row_hashes(rows, job.identity)))
    order = order[~outside[order]]
    rows = replaced(rows, job.table.replace)
    return [rows.take(order[sides[order] == side]) for side in range(3)], counts, Distinct.of(keys)


def _points(paths: list[str], job: _Job, along: dict[str, str]) -> dict[str, cleaning.Points]:
    train = _divide(paths, job)[0][0]
    return {name: cleaning.known_points(train, name, other) for name, other in along.items()}


def _write(
    numbered: tuple[int, list[str]], job: _Job
) -> tuple[dict[str, int], dict[str, int], Distinct]:
    splits, counts, distinct = _divide(numbered[1], job)
    for name, (along, line) in job.lines.items():
        train = splits[0]
        filled = cleaning.interpolated(train[name], train[along], line)
        counts[f'gaps filled in "{name}"'] = train[name].null_count - filled.null_count
        splits[0] = train.set_column(train.schema.get_field_index(name), name, filled)
    for name, rows in zip(SPLITS, splits, strict=True):
        if rows.num_rows:
            storage.write(f"{job.folder}/Split-{name}/{numbered[0]:05}.parquet", rows)
    return dict(zip(SPLITS, map(len, splits), strict=True)), counts, distinct
