"""Runs tf.Transform's analysis, and applies the graph that it makes."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from tensorflow_metadata.proto.v0.schema_pb2 import TensorRepresentation
from tensorflow_transform.tf_metadata import metadata_io
from tfx_bsl.tfxio.tensor_adapter import TensorAdapterConfig

from ..dataset import storage
from ..errors import InputError
from ..features import Feature
from ..support import files, plugins
from ..support.files import Path
from ..support.internals import load_transform
from ..support.merging import once_per_process
from ..support.parallel import Beam
from .encoded import as_batch
from .graph import encode
from .plan import Plan
from .tensors import cell_tensor


def fit(
    paths: Sequence[str], plan: Plan, own_fn: str | None, folder: str, runner: Beam
) -> list[Feature]:
    """Writes a `TFTransformOutput` folder. Returns the built-in graph's features."""
    declared: list[Feature] = []

    @tf.autograph.experimental.do_not_convert
    def traced(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        if own_fn:
            return _call_own(own_fn, inputs)
        features = encode(inputs, plan)
        declared[:] = features
        return {feature.name: values for feature, values in features.items()}

    types = {
        name: pa.large_binary() if kind == "text" else pa.float64()
        for name, kind in plan.kinds.items()
    }
    schema = pa.schema({name: pa.large_list(kind) for name, kind in types.items()})
    dense = {
        name: TensorRepresentation(dense_tensor={"column_name": name, "shape": {}})
        for name in types
    }
    specs = {
        n: tf.io.FixedLenFeature([], tf.string if k == "text" else tf.float32)
        for n, k in plan.kinds.items()
    }
    with ExitStack() as stack:
        if runner.scratch.startswith("s3://"):  # tf.Transform's workers share files by TensorFlow.
            runner = Beam([], stack.enter_context(tempfile.TemporaryDirectory(prefix="tabrail-")))
            folder = stack.enter_context(files.uploading(folder))
        with (
            runner.pipeline(len(paths)) as pipeline,
            tft_beam.Context(temp_dir=f"{runner.scratch}/analysis"),
        ):
            batches = pipeline | beam.Create(paths) | beam.FlatMap(_dense_batches, schema)
            graph = (batches, TensorAdapterConfig(schema, dense)) | tft_beam.AnalyzeDataset(traced)
            _ = graph | tft_beam.WriteTransformFn(folder)
        metadata_io.write_metadata(
            tft.DatasetMetadata.from_feature_spec(specs), f"{folder}/metadata"
        )
    return declared


def _call_own(path: str, inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    try:
        outputs = plugins.load(path)(dict(inputs))
    except KeyError as error:
        raise InputError(
            f"{path} reads {error}, but it gets only the model's columns: {', '.join(inputs)}."
        ) from error
    for name, values in outputs.items():
        if not isinstance(values, tf.Tensor) or values.dtype == tf.string:
            raise InputError(f'{path} must return dense numbers, but "{name}" is not.')
        if values.dtype != tf.int64:
            outputs[name] = tf.cast(values, tf.int64 if values.dtype.is_integer else tf.float32)
    return outputs


def _dense_batches(path: Any, schema: Any) -> Any:
    for batch in storage.read(path, schema.names):
        offsets, columns = np.arange(batch.num_rows + 1), []
        for field in schema:
            kind = field.type.value_type
            cells = batch[field.name].cast(kind).fill_null(np.nan if kind == pa.float64() else b"")
            columns.append(pa.LargeListArray.from_arrays(offsets, cells))
        yield pa.record_batch(columns, schema=schema)


class Graph(tf.Module):
    """A fitted transform graph that takes canonical cells, whichever Transform made it."""

    def __init__(self, folder: str) -> None:
        super().__init__()
        # `tracked` is an attribute so that an export takes the graph's tables and assets along.
        self._apply, expected, self.tracked = load_transform(
            files.downloaded(f"{folder}/transform_fn", self)
        )
        self._expected = expected.get

    def __call__(self, cells: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return self._apply({n: _as_expected(cells[n], self._expected(n)) for n in cells})

    def encode(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return as_batch(self({name: cell_tensor(batch[name]) for name in batch.schema.names}))


def _as_expected(cells: tf.Tensor, expected: Any) -> Any:
    """The stock Transform's graphs take tf.Example's lists and types."""
    if not isinstance(expected, tf.SparseTensor | tf.SparseTensorSpec):
        cells = cells if cells.dtype == expected.dtype else tf.cast(cells, expected.dtype)
        return cells if expected.shape.rank == 1 else cells[:, None]
    present = tf.not_equal(cells, "") if cells.dtype == tf.string else ~tf.math.is_nan(cells)
    values = tf.cast(tf.boolean_mask(cells, present), expected.dtype)
    return tf.SparseTensor(tf.where(present[:, None]), values, tf.shape(cells[:, None], tf.int64))


@once_per_process
def _load(folder: str, content: bytes) -> Graph:
    return Graph(folder)


def load_graph(folder: str) -> Graph:
    """Loads a graph once in each process."""
    return _load(folder, (Path(folder) / "transform_fn/saved_model.pb").read_bytes())
