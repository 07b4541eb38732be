"""Cleans and splits the ingested rows into shuffled Parquet files."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from ..errors import InputError
from ..settings.config import Config
from ..support import files, spool
from ..support.merging import add
from ..support.parallel import Beam
from . import cleaning, split, storage
from .canonical import as_floats, hash_rows, mix_bits
from .fingerprints import write_fingerprints
from .identity import choose_key
from .ingest import Ingested, Part
from .labels import index_classes
from .rereading import without_originals
from .roles import DROPPED
from .sketches import DistinctSketch, QuantileSketch
from .table import FINGERPRINTS, SPLITS, SplitRule, Table
from .time_split import cut_in_time

FILE_ROWS = 150_000
FILE_BYTES = 64 << 20


@dataclass(frozen=True)
class _Job:
    table: Table
    rule: SplitRule
    folder: str
    drop_duplicates: bool
    test_groups: list[list[str]] = field(
        default_factory=list
    )  # The parts of the user's test files.
    test_rows: np.ndarray | None = None  # Their hashes.
    fences: dict[str, tuple[float, float]] = field(default_factory=dict)
    lines: dict[str, tuple[str, np.ndarray]] = field(default_factory=dict)

    @property
    def undropped(self) -> list[str]:
        """The columns in which duplicates are equal."""
        return sorted(n for n in self.table.kinds if self.table.left_out.get(n) != DROPPED)


def write_examples(ingested: Ingested, config: Config, folder: str, beam: Beam) -> Table:
    """Writes `Split-<name>/*.parquet` and the rows' fingerprints, and completes the table."""
    table, parts, sketches, sample = ingested
    own_test = [part for part in parts if part.is_test]
    parts = [part for part in parts if not part.is_test]
    if not parts:
        raise InputError("No rows are left to train on: all are those of test_data.")
    fixed, asked, label = table.contract.split, config.cleaning, table.label

    def numeric(name: str, setting: str) -> str:
        if (name := table.find(name, setting)) not in sketches:
            raise InputError(f'{setting}: "{name}" holds text, but must hold numbers or times.')
        return name

    reaches = {numeric(n, "cleaning.drop_outliers"): k for n, k in asked.drop_outliers.items()}
    resolve = partial(numeric, setting="cleaning.interpolate")
    along = {resolve(name): resolve(other) for name, other in asked.interpolate.items()}
    if label and label.name in along:
        raise InputError("cleaning.interpolate: a made-up label cannot be learned from.")

    def write(rule: SplitRule) -> tuple:
        table.split = rule
        job = _Job(table, rule, folder, asked.drop_duplicates)
        groups = _group_parts(parts, job, beam)
        if own_test:
            job = replace(job, test_groups=[[part.path] for part in own_test])
            if rule.by != "copies":  # Where most rows have copies, equal ones are not the same row.
                found = beam.reduce(
                    "TestRows", job.test_groups, partial(_hash_test_rows, job=job), add
                )
                job = replace(job, test_rows=np.unique(np.concatenate(found)))
            groups += job.test_groups
        if reaches:
            train = beam.reduce(
                "Fences", groups, partial(_sketch_train, job=job, names=reaches), add
            )
            job = replace(
                job, fences={n: cleaning.find_fences(n, train[n], reaches[n]) for n in train}
            )
        if along:
            points = beam.reduce(
                "Points", groups, partial(_collect_points, job=job, along=along), add
            )
            lines = {n: (along[n], cleaning.connect_points(known)) for n, known in points.items()}
            job = replace(job, lines=lines)
        return beam.reduce("Split", list(enumerate(groups)), partial(_write, job=job), add)

    table.key = choose_key(table, config.key, sample)
    rule = split.choose_rule(table, config, sample, bool(own_test))
    rule.learns_test = config.split.learn_test and not own_test
    if rule.by == "time" and rule.column:
        times = sketches[rule.column]
        if own_test:
            sketch = partial(_sketch_times, name=rule.column)
            times = beam.reduce("Times", [part.path for part in parts], sketch, add)
        rule = cut_in_time(rule, times, table.contract.served_split, label)
    table.rows, cleaned, distinct, labels = write(rule)
    settled = fixed and fixed.columns == rule.columns
    if not settled and split.needs_dealing(table, sample, distinct):
        for name in FINGERPRINTS, *(f"Split-{name}" for name in SPLITS):
            files.remove(files.Path(folder) / name)
        table.rows, cleaned, _, labels = write(rule.model_copy(update={"by": "copies"}))
    table.cleaned = {what: count for what, count in (table.cleaned | cleaned).items() if count}
    if label and label.task == "regression":
        label.mean, deviation = labels.moments()
        label.deviation = deviation or 1
    return table


def _group_parts(parts: list[Part], job: _Job, beam: Beam) -> list[list[str]]:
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


def _deal(paths: list[str], job: _Job, buckets: int) -> dict[int, list[str]]:
    rows = storage.load(paths)
    names = list(job.rule.columns) if job.rule.by == "copies" else job.undropped
    dealt = hash_rows(rows, names) % np.uint64(buckets)
    written = {int(bucket): [f"{paths[0]}-{bucket}{spool.SUFFIX}"] for bucket in np.unique(dealt)}
    for bucket, (path,) in written.items():
        storage.write(path, rows.filter(dealt == bucket))
    return written


def _hash_test_rows(paths: list[str], job: _Job) -> list[np.ndarray]:
    return [hash_rows(storage.load(paths), job.table.usable)]


def _sketch_times(path: str, name: str) -> QuantileSketch:
    return QuantileSketch.of(as_floats(storage.load([path], [name])[name]))


def _divide(paths: list[str], job: _Job) -> tuple[pa.RecordBatch, np.ndarray, np.ndarray, dict]:
    """The rows, their sides (-1 for none) and split keys, and counts of what was left out."""
    rows, label, counts = storage.load(paths), job.table.label, {}
    if label and label.strays:
        kept = rows.filter(index_classes(rows[label.name], label) >= 0)
        counts["rows of a third class"], rows = len(rows) - len(kept), kept
    if job.drop_duplicates:
        kept = rows.take(np.unique(hash_rows(rows, job.undropped), return_index=True)[1])
        counts["duplicate rows"], rows = len(rows) - len(kept), kept
    keys = split.hash_split_keys(rows, job.rule, label.name if label else None)
    sides = (
        np.full(len(rows), 2)
        if paths in job.test_groups
        else split.assign_sides(rows, job.rule, keys)
    )
    if job.test_rows is not None:
        tested = np.isin(hash_rows(rows, job.table.usable), job.test_rows) & (sides < 2)
        counts["training rows that are also in test_data"], sides[tested] = int(tested.sum()), -1
    outside = cleaning.mark_outliers(rows, job.fences) & (sides == 0)
    counts["outliers in train"], sides[outside] = int(outside.sum()), -1
    return rows, sides, keys, counts


def _load_train(paths: list[str], job: _Job) -> pa.RecordBatch:
    rows, sides, *_ = _divide(paths, job)
    return rows.filter(sides == 0)


def _sketch_train(paths: list[str], job: _Job, names: Iterable[str]) -> dict[str, QuantileSketch]:
    train = _load_train(paths, job)
    return {name: QuantileSketch.of(as_floats(train[name])) for name in names}


def _collect_points(
    paths: list[str], job: _Job, along: dict[str, str]
) -> dict[str, cleaning.Points]:
    train = _load_train(paths, job)
    return {
        name: cleaning.collect_known_points(train, name, other) for name, other in along.items()
    }


def _write(numbered: tuple[int, list[str]], job: _Job) -> tuple:
    """Writes one file of each split.

    Returns the rows by split, counts of what was cleaned, and sketches of the split keys and of the
    labels in `train`.
    """
    (rows, sides, keys, counts), file = _divide(numbered[1], job), f"{numbered[0]:05}.parquet"
    learned = np.isin(sides, [0, 1])
    write_fingerprints(f"{job.folder}/{FINGERPRINTS}/{file}", rows, job.table, learned)
    whole_row = not job.rule.column and list(job.rule.columns) != sorted(job.table.key)
    order = np.argsort(mix_bits(keys if whole_row else hash_rows(rows, job.undropped)))
    train, evaluation, test = (rows.take(order[sides[order] == side]) for side in range(3))
    for name, (along, line) in job.lines.items():
        filled = cleaning.interpolate_gaps(train[name], train[along], line)
        counts[f'gaps filled in "{name}"'] = train[name].null_count - filled.null_count
        train = train.set_column(train.schema.get_field_index(name), name, filled)
    splits = dict(zip(SPLITS, [*map(without_originals, (train, evaluation)), test], strict=True))
    for name in (name for name in SPLITS if len(splits[name])):
        storage.write(f"{job.folder}/Split-{name}/{file}", splits[name])
    label = job.table.label
    numeric = label and job.table.kinds[label.name] == "number"
    labels = QuantileSketch.of(as_floats(train[label.name]) if label and numeric else np.empty(0))
    return {name: len(splits[name]) for name in SPLITS}, counts, DistinctSketch.of(keys), labels
