"""The few operations in which NumPy and pandas columns differ from TensorFlow tensors."""

import sys
from typing import Any

import numpy as np
import pandas as pd


class Arrays:
    """Random numbers and cell writes for NumPy and pandas arrays. `xp` is the array library."""

    xp: Any = np

    def __init__(self, seed: int | np.random.Generator | None) -> None:
        self._generator: Any = np.random.default_rng(seed)

    def rows(self, column: Any) -> Any:
        return len(column)

    def places(self, rows: Any) -> Any:
        return np.arange(rows)

    def uniform(self, shape: tuple[Any, ...]) -> Any:
        """Draws float64 numbers from 0 to under 1."""
        return self._generator.random(shape)

    def normal(self, shape: tuple[Any, ...]) -> Any:
        """Draws float64 numbers with a mean of 0 and a deviation of 1."""
        return self._generator.standard_normal(shape)

    def take(self, column: Any, rows: Any) -> Any:
        return column.take(rows, axis=0)

    def write(self, column: Any, hit: Any, replacement: Any) -> Any:
        """A copy of `column` with `replacement` (a column, one value or None) in the hit rows."""
        if replacement is None:
            return _blank_cells(column, hit)
        whole = np.ndim(replacement) == np.ndim(column)
        if not (whole and getattr(replacement, "dtype", None) == column.dtype):
            column = _widen_dtype(column, replacement)
        result = column.copy()
        rows = hit.nonzero()[0]
        result[rows] = np.asarray(replacement)[rows] if whole else replacement
        return result


def _blank_cells(column: Any, hit: np.ndarray) -> Any:
    if isinstance(column, np.ndarray) and column.dtype.kind in "iub" and column.ndim == 1:
        nullable = pd.arrays.BooleanArray if column.dtype.kind == "b" else pd.arrays.IntegerArray
        return nullable(column, hit, copy=True)
    plain = isinstance(column, np.ndarray) and column.dtype.kind in "iubUS"
    result = column.astype(object) if plain else column.copy()
    result[hit] = None
    return result


def _widen_dtype(column: Any, values: Any) -> Any:
    """Returns the column in its own dtype if that holds the values, else in one that does."""
    values = np.ravel(values)
    if isinstance(column, pd.Categorical):
        return column.add_categories(pd.Index(values).dropna().difference(column.categories))
    if not isinstance(column, np.ndarray):
        try:
            pd.array(values, dtype=column.dtype)
        except (TypeError, ValueError):
            return np.asarray(column, dtype=object)
        return column
    kinds = column.dtype.kind + values.dtype.kind
    if kinds in ("UU", "SS"):
        return column.astype(np.result_type(column, values))
    if not set(kinds) <= set("iufb"):
        return column if kinds[0] == kinds[1] else column.astype(object, copy=False)
    with np.errstate(invalid="ignore"):
        fits = kinds[0] == "f" or (values.astype(column.dtype) == values).all()
    return column if fits else column.astype(np.result_type(column, values))


class Tensors(Arrays):
    """Random numbers and cell writes for tensors: eager, in `tf.data` or in a compiled step."""

    def __init__(self, seed: int | np.random.Generator | None) -> None:
        import tensorflow as tf

        self._tf, self.xp = tf, tf.experimental.numpy
        with tf.init_scope():  # The state is a variable, which has to outlive the trace.
            start = int(np.random.default_rng(seed).integers(2**63))
            self._generator = tf.random.Generator.from_seed(start)

    def rows(self, column: Any) -> Any:
        return self._tf.shape(column)[0]

    def places(self, rows: Any) -> Any:
        return self._tf.range(self._tf.cast(rows, "int64"))

    def uniform(self, shape: tuple[Any, ...]) -> Any:
        return self._generator.uniform(shape, dtype="float64")

    def normal(self, shape: tuple[Any, ...]) -> Any:
        return self._generator.normal(shape, dtype="float64")

    def take(self, column: Any, rows: Any) -> Any:
        return self._tf.gather(column, rows)

    def write(self, column: Any, hit: Any, replacement: Any) -> Any:
        tf = self._tf
        column = tf.convert_to_tensor(column)
        if replacement is None and column.dtype == tf.string:
            replacement = ""
        elif replacement is None:  # Only a float tensor can hold a missing value.
            column = column if column.dtype.is_floating else tf.cast(column, tf.float64)
            replacement = np.nan
        try:
            replacement = tf.convert_to_tensor(replacement, column.dtype)
        except TypeError as error:
            kind = column.dtype.name
            raise ValueError(f"A {kind} tensor cannot hold {replacement!r}.") from error
        hit = tf.reshape(hit, [-1] + [1] * (column.shape.rank - 1))
        return tf.ensure_shape(tf.where(hit, replacement, column), column.shape)


def is_tensor(column: Any) -> bool:
    tf = sys.modules.get("tensorflow")
    return tf is not None and isinstance(column, tf.Tensor)
