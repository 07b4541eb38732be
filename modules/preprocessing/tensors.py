"""Canonical Arrow columns as tensors."""

import numpy as np
import pyarrow as pa
import tensorflow as tf

from ..dataset.canonical import as_floats


def as_cell_tensor(column: pa.Array) -> tf.Tensor:
    """Converts a column to float64 with NaN for missing, or to string with "" for missing."""
    if not pa.types.is_string(column.type):
        return tf.constant(as_floats(column))
    coded = column.fill_null("").dictionary_encode()  # Spares a Python object for each cell.
    values = tf.constant(np.asarray(coded.dictionary.to_numpy(zero_copy_only=False)), tf.string)
    return tf.gather(values, coded.indices.to_numpy())


def as_cell_tensors(batch: pa.RecordBatch) -> dict[str, tf.Tensor]:
    return dict(zip(batch.schema.names, map(as_cell_tensor, batch.columns), strict=True))
