"""Statistics in TFDV's format, for each split and slice."""

from collections.abc import Mapping, Sequence
from functools import partial

import pyarrow as pa

from ..dataset import storage
from ..dataset.roles import DROPPED
from ..dataset.slices import Axis, Key, rank_slice, slice_rows
from ..dataset.table import Table
from ..support.merging import add
from ..support.parallel import Beam
from .described import Statistics
from .feature_statistics import FeatureStatistics

ALL_ROWS = "All Examples"  # TFDV's name.
FILES_AT_ONCE = 3  # Each column of each slice has a fixed cost in each piece.

Sliced = dict[Key, dict[str, FeatureStatistics]]


def compute_statistics(
    paths: Mapping[str, Sequence[str]], table: Table, slices: Sequence[tuple[Axis, ...]], beam: Beam
) -> dict[str, Statistics]:
    """Computes each split's statistics, of all rows and then of each slice."""
    pieces = [
        (split, paths[split][start : start + FILES_AT_ONCE])
        for split in paths
        for start in range(0, len(paths[split]), FILES_AT_ONCE)
    ]
    work = partial(_profile_files, names=_list_kept_columns(table), slices=slices)
    found = beam.reduce("Statistics", pieces, work, add) if pieces else {}
    return {
        split: _as_proto(found.get(split, {(): {}}), bool(slices), for_drawing=True)
        for split in paths
    }


def compute_sample_statistics(rows: pa.RecordBatch, table: Table) -> Statistics:
    """Computes the statistics of a sample, in this process."""
    return _as_proto(_profile_rows(rows, _list_kept_columns(table), []), False)


def _list_kept_columns(table: Table) -> list[str]:
    return [name for name in table.kinds if table.left_out.get(name) != DROPPED]


def _profile_files(
    piece: tuple[str, Sequence[str]], names: list[str], slices: Sequence[tuple[Axis, ...]]
) -> dict[str, Sliced]:
    return {piece[0]: _profile_rows(storage.load(piece[1]), names, slices)}


def _profile_rows(
    rows: pa.RecordBatch, names: list[str], slices: Sequence[tuple[Axis, ...]]
) -> Sliced:
    places = {key: pa.array(own) for key, own in slice_rows(rows, slices)}
    result: Sliced = {key: {} for key in [(), *places]}
    for name in names:
        result[()][name] = FeatureStatistics.of(column := rows[name])
        for key, own in places.items():
            result[key][name] = FeatureStatistics.of(column.take(own))
    return result


def _as_proto(found: Sliced, sliced: bool, for_drawing: bool = False) -> Statistics:
    result = Statistics()
    for key in sorted(found, key=rank_slice):
        dataset = result.datasets.add()
        if sliced:
            dataset.name = "_".join(part for pair in key for part in pair) or ALL_ROWS
        for name, feature in found[key].items():
            dataset.num_examples = feature.profile.rows
            feature.write(dataset.features.add(path={"step": [name]}), for_drawing and not key)
    return result
