"""A user's `preprocessing_fn`: tf.Transform analyzes it, and writes the graph that we load."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform.beam as tft_beam
from tensorflow_metadata.proto.v0.schema_pb2 import TensorRepresentation
from tfx_bsl.tfxio.tensor_adapter import TensorAdapterConfig

from ..dataset import storage
from ..errors import InputError
from ..support import files, plugins
from ..support.internals import load_transform
from ..support.parallel import Beam
from ..support.scratch import scratch_folder
from .plan import Plan


def fit_own(paths: Sequence[str], plan: Plan, own_fn: str, folder: str, runner: Beam) -> None:
    """Writes the transform graph to `folder`."""

    @tf.autograph.experimental.do_not_convert
    def traced(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return _call_own(own_fn, inputs)

    types = {
        name: pa.large_binary() if kind == "text" else pa.float64()
        for name, kind in plan.kinds.items()
    }
    schema = pa.schema({name: pa.large_list(kind) for name, kind in types.items()})
    dense = {
        name: TensorRepresentation(dense_tensor={"column_name": name, "shape": {}})
        for name in types
    }
    with ExitStack() as stack:
        if files.is_remote(runner.scratch):  # tf.Transform's workers share files by TensorFlow.
            runner = Beam([], stack.enter_context(scratch_folder()))
            folder = stack.enter_context(files.upload_afterwards(folder))
        with (
            runner.pipeline(len(paths)) as pipeline,
            tft_beam.Context(temp_dir=f"{runner.scratch}/analysis"),
        ):
            batches = pipeline | beam.Create(paths) | beam.FlatMap(_read_dense_batches, schema)
            graph = (batches, TensorAdapterConfig(schema, dense)) | tft_beam.AnalyzeDataset(traced)
            _ = graph | tft_beam.WriteTransformFn(folder)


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


def _read_dense_batches(path: Any, schema: Any) -> Any:
    for batch in storage.read(path, schema.names):
        offsets, columns = np.arange(batch.num_rows + 1), []
        for field in schema:
            kind = field.type.value_type
            cells = batch[field.name].cast(kind).fill_null(np.nan if kind == pa.float64() else b"")
            columns.append(pa.LargeListArray.from_arrays(offsets, cells))
        yield pa.record_batch(columns, schema=schema)


class LoadedGraph(tf.Module):
    """A fitted transform graph that takes canonical cells, whichever Transform made it."""

    def __init__(self, folder: str) -> None:
        super().__init__()
        # `tracked` is an attribute so that an export takes the graph's tables and assets along.
        self._apply, expected, self.tracked = load_transform(
            files.download_folder(f"{folder}/transform_fn", self)
        )
        self._expected = expected.get

    def __call__(self, cells: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return self._apply({n: _as_expected(cells[n], self._expected(n)) for n in cells})


def _as_expected(cells: tf.Tensor, expected: Any) -> Any:
    """The stock Transform's graphs take tf.Example's lists and types."""
    if not isinstance(expected, tf.SparseTensor | tf.SparseTensorSpec):
        cells = cells if cells.dtype == expected.dtype else tf.cast(cells, expected.dtype)
        return cells if expected.shape.rank == 1 else cells[:, None]
    present = tf.not_equal(cells, "") if cells.dtype == tf.string else ~tf.math.is_nan(cells)
    values = tf.cast(tf.boolean_mask(cells, present), expected.dtype)
    return tf.SparseTensor(tf.where(present[:, None]), values, tf.shape(cells[:, None], tf.int64))
