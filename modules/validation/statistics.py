"""TFDV's statistics, from whole Arrow batches."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from tensorflow_data_validation import StatsOptions, constants
from tensorflow_data_validation.statistics import stats_impl
from tensorflow_metadata.proto.v0.statistics_pb2 import DatasetFeatureStatisticsList as Statistics

from ..dataset import storage
from ..dataset.roles import DROPPED
from ..dataset.slices import Axis, Key, slice_rows
from ..dataset.table import Table
from ..support.internals import tfdv_histograms_by
from ..support.parallel import Beam
from .histograms import equal_width

Partial = dict[tuple[str, Key], list[Any]]
"""By split and slice: one accumulator for each of TFDV's generators."""


def as_lists(batch: pa.RecordBatch) -> pa.RecordBatch:
    """TFX's layout: each cell is a list of its values, and a missing cell is null."""
    columns = []
    for column in batch:
        if pa.types.is_fixed_size_list(column.type):
            columns.append(column.cast(pa.large_list(column.type.value_type)))
            continue
        present = column.is_valid().to_numpy(zero_copy_only=False)
        values = column.drop_null()
        values = values.cast(pa.large_binary()) if pa.types.is_string(column.type) else values
        mask = column.is_null() if column.null_count else None
        columns.append(pa.LargeListArray.from_arrays(np.r_[0, present.cumsum()], values, mask=mask))
    return pa.record_batch(columns, names=batch.schema.names)


def compute_statistics(
    paths: Mapping[str, Sequence[str]], table: Table, slices: Sequence[tuple[Axis, ...]], beam: Beam
) -> dict[str, Statistics]:
    """For each split: all rows first, then each slice. Dropped columns are left out."""
    pieces = [(split, path) for split in paths for path in paths[split]]
    work = partial(_of_file, table=table, slices=slices)
    partials = beam.reduce("Statistics", pieces, work, _merge) if pieces else {}
    return _extract(partials, list(paths), bool(slices))


def statistics_of(rows: pa.RecordBatch, table: Table) -> Statistics:
    """Of a sample, in this process."""
    return _extract(_accumulate("all", [rows], table, []), ["all"], False)["all"]


def _extract(partials: Partial, splits: list[str], sliced: bool) -> dict[str, Statistics]:
    result, generators = {split: Statistics() for split in splits}, _generators()
    for split, key in sorted(partials):
        with tfdv_histograms_by(equal_width):
            found = stats_impl.extract_statistics_output(partials[split, key], generators)
        (dataset,) = found.datasets
        if sliced:
            dataset.name = (
                "_".join(part for pair in key for part in pair) or constants.DEFAULT_SLICE_KEY
            )
        result[split].datasets.append(dataset)
    for statistics in result.values():
        if not statistics.datasets:
            statistics.datasets.add()
    return result


def _generators() -> list[Any]:
    # tfdv.GenerateStatistics runs these same generators, inside dozens of fixed-cost Beam stages.
    return stats_impl.get_generators(StatsOptions(), in_memory=True)


def _of_file(piece: tuple[str, str], table: Table, slices: Sequence[tuple[Axis, ...]]) -> Partial:
    return _accumulate(piece[0], storage.read(piece[1]), table, slices)


def _accumulate(
    split: str, batches: Iterable[pa.RecordBatch], table: Table, slices: Sequence[tuple[Axis, ...]]
) -> Partial:
    names = [name for name in table.kinds if table.left_out.get(name) != DROPPED]
    generators, result = _generators(), Partial()

    def add(key: Key, rows: pa.RecordBatch) -> None:
        sums = result.get((split, key)) or [g.create_accumulator() for g in generators]
        lists = as_lists(rows.select(names))
        result[split, key] = [g.add_input(s, lists) for g, s in zip(generators, sums, strict=True)]

    for batch in batches:
        add((), batch)
        for key, rows in slice_rows(batch, slices):
            add(key, batch.take(rows))
    return result


def _merge(partials: list[Partial]) -> Partial:
    generators, result = _generators(), Partial()
    for part in partials:
        for key, sums in part.items():
            pairs = zip(generators, result.get(key, sums), sums, strict=True)
            result[key] = (
                [g.merge_accumulators([a, b]) for g, a, b in pairs] if key in result else sums
            )
    return result
