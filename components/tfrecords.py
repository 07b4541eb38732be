"""Converts examples between Parquet and the gzipped tf.Example files of stock components."""

import copy
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import tensorflow as tf
from tfx.components.util import examples_utils
from tfx.proto import example_gen_pb2
from tfx.types import Artifact, artifact_utils
from tfx_bsl.coders import example_coder

from ..modules.dataset import storage
from ..modules.dataset.rereading import without_originals
from ..modules.support import files
from ..modules.support.files import Path
from ..modules.support.merging import add
from ..modules.support.parallel import Beam
from . import artifacts


def locate_parquet_folder(examples: Artifact, examples_format: str) -> str:
    return examples.uri if examples_format == "parquet" else f"{examples.uri}/parquet"


def finish(examples: Artifact, splits: Sequence[str], examples_format: str, beam: Beam) -> None:
    """Labels an artifact whose Parquet files are written, and adds tf.Example files if asked."""
    examples.split_names = artifact_utils.encode_split_names(list(splits))
    parquet = examples_format == "parquet"
    examples_utils.set_file_format(examples, "parquet" if parquet else "tfrecords_gzip")
    payload = example_gen_pb2.FORMAT_PARQUET if parquet else example_gen_pb2.FORMAT_TF_EXAMPLE
    examples_utils.set_payload_format(examples, payload)
    if not parquet:
        _write_all(examples.uri, examples.uri, splits, beam)


def as_tfrecords(examples: Artifact, beam: Beam) -> Artifact:
    """The artifact itself, or a scratch copy of it that a stock executor can read."""
    if examples_utils.get_payload_format(examples) != example_gen_pb2.FORMAT_PARQUET:
        return examples
    twin = copy.deepcopy(examples)
    twin.uri = f"{beam.scratch}/tfrecords"
    examples_utils.set_file_format(twin, "tfrecords_gzip")
    examples_utils.set_payload_format(twin, example_gen_pb2.FORMAT_TF_EXAMPLE)
    _write_all(examples.uri, twin.uri, artifact_utils.decode_split_names(twin.split_names), beam)
    return twin


def as_parquet(examples: Artifact, split: str, beam: Beam) -> list[str]:
    """A split's Parquet files, converted first if a stock component wrote it."""
    if paths := artifacts.list_parquet_files(examples.uri, split):
        return paths
    sources = sorted((Path(examples.uri) / f"Split-{split}").iterdir())
    pieces = [(str(path), f"{beam.scratch}/{split}-{path.name}") for path in sources]
    return sorted(beam.reduce("ToParquet", pieces, _read, add))


def _write_all(source: str, target: str, splits: Sequence[str], beam: Beam) -> None:
    pieces = [
        (path, f"{target}/Split-{split}/{Path(path).stem}.gz")
        for split in splits
        for path in artifacts.list_parquet_files(source, split)
    ]
    beam.reduce("ToTFRecords", pieces, _write, add)


def _write(piece: tuple[str, str]) -> int:
    target = Path(piece[1])
    files.create(target).close()
    with (
        files.upload_afterwards(target.parent) as local,
        tf.io.TFRecordWriter(f"{local}/{target.name}", "GZIP") as writer,
    ):
        for batch in map(without_originals, storage.read(piece[0])):
            narrow = [
                f.with_type(pa.float32()) if f.type == pa.float64() else f for f in batch.schema
            ]
            lists = _as_lists(batch.cast(pa.schema(narrow), safe=False))
            for record in example_coder.RecordBatchToExamplesEncoder().encode(lists):
                writer.write(record)
    return 1


def _read(piece: tuple[str, str]) -> list[str]:
    records = (
        tf.data.TFRecordDataset(piece[0], "GZIP").batch(storage.BATCH_ROWS).as_numpy_iterator()
    )
    paths = []
    for number, serialized in enumerate(records):
        lists = example_coder.ExamplesToRecordBatchDecoder().DecodeBatch(list(serialized))
        paths.append(f"{piece[1]}-{number:05}")
        storage.write(
            paths[-1], pa.record_batch(list(map(_flatten_lists, lists)), names=lists.schema.names)
        )
    return paths


def _flatten_lists(lists: pa.Array) -> pa.Array:
    values = lists.flatten()
    values = values.cast(pa.string()) if pa.types.is_large_binary(values.type) else values
    width = len(values) // len(lists)
    return values if width == 1 else pa.FixedSizeListArray.from_arrays(values, width)


def _as_lists(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Converts to TFX's layout, where each cell is a list and a missing cell is null."""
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
