"""One vector for each feature, in a few operations however many features there are."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from ..features import Feature, offsets

WAVES = 32


class FeatureEmbedding(keras.layers.Layer):
    """Maps the matrix [n, width] to [n, `units` for each feature or dense number]."""

    def __init__(self, features: Sequence[Feature], units: int, scale: float = 1.0) -> None:
        # Half precision cannot hold the matrix's indices.
        super().__init__(dtype="float32")
        kinds = {"position": _Positions, "category": _Categories, "bag": _Bags, "dense": _Numbers}
        starts = offsets(features)
        groups = []
        for kind, layer in kinds.items():
            chosen = [i for i, feature in enumerate(features) if feature.kind == kind]
            if chosen:
                columns = np.concatenate([np.arange(starts[i], starts[i + 1]) for i in chosen])
                groups.append(layer([features[i] for i in chosen], columns, units, scale))
        self.groups = groups
        self.built = True

    def call(self, x: Any) -> Any:
        return ops.concatenate([group(x) for group in self.groups], axis=1)


class _Group(keras.layers.Layer):
    """All features of one kind."""

    def __init__(
        self, features: list[Feature], columns: np.ndarray, units: int, scale: float
    ) -> None:
        super().__init__(dtype="float32")
        self.columns, self.units, self.scale = columns.astype("int32"), units, scale
        self.prepare(features)
        self.built = True

    def table(self, *shape: int, spread: float) -> keras.Variable:
        initializer = keras.initializers.RandomNormal(stddev=spread * self.scale)
        return self.add_weight(shape=(*shape, self.units), initializer=initializer)

    def call(self, x: Any) -> Any:
        vectors = self.embed(ops.take(x, self.columns, axis=1))  # [n, features, units]
        return ops.reshape(vectors, (-1, vectors.shape[1] * self.units))


class _Positions(_Group):
    """A smooth curve along the bins, plus a free vector for each bin and for missing."""

    def prepare(self, features: list[Feature]) -> None:
        # A feature's slots: missing, its bins, and one more for the last bin to lean on.
        slots = max(feature.size for feature in features) + 2
        self.starts = np.arange(len(features), dtype="int32") * slots + 1
        self.basis = np.stack([_waves(feature, slots) for feature in features])
        self.amplitudes = self.table(len(features), WAVES + 1, spread=0.3)
        self.free = self.table(len(features), slots, spread=0.0)

    def embed(self, x: Any) -> Any:
        table = ops.matmul(self.basis, self.amplitudes) + FREE * self.free
        table = ops.reshape(table, (-1, self.units))
        below = ops.floor(x)
        slots = ops.cast(below, "int32") + self.starts
        low, high = _look_up(table, slots), _look_up(table, slots + 1)
        return low + (high - low) * ops.expand_dims(x - below, -1)


FREE = 0.5


def _waves(feature: Feature, slots: int) -> np.ndarray:
    """[slots, WAVES + 1]: ever faster and fainter waves over the bins, then a missing flag."""
    size, order = max(feature.size, 1), np.arange(1, WAVES + 1)
    place = (np.arange(size)[:, None] + 0.5) / size
    if feature.cyclic:
        speed = (order + 1) // 2
        waves = np.cos(2 * np.pi * speed * place + order % 2 * np.pi / 2)
    else:
        speed = order
        waves = np.cos(np.pi * speed * place)
    basis = np.zeros((slots, WAVES + 1), "float32")
    basis[1 : size + 1, :-1] = waves * (order < size) / speed
    basis[size + 1] = basis[1 if feature.cyclic else size]
    basis[0, -1] = 1
    return basis


class _Categories(_Group):
    def prepare(self, features: list[Feature]) -> None:
        sizes = [feature.size for feature in features]
        self.starts = np.cumsum([0, *sizes[:-1]], dtype="int32")
        self.vectors = self.table(sum(sizes), spread=0.05)

    def embed(self, x: Any) -> Any:
        return _look_up(self.vectors, ops.cast(x, "int32") + self.starts)


class _Bags(_Group):
    """The sum of a text's word vectors, over the square root of their number."""

    def prepare(self, features: list[Feature]) -> None:
        sizes, widths = [f.size for f in features], [f.width for f in features]
        self.starts = np.repeat(np.cumsum([0, *sizes[:-1]], dtype="int32"), widths)
        self.owners = np.repeat(np.eye(len(features), dtype="float32"), widths, axis=1)
        self.vectors = self.table(sum(sizes), spread=0.05)

    def embed(self, x: Any) -> Any:
        words = ops.expand_dims(ops.minimum(x, 1.0), 1) * self.owners  # [n, features, words]
        vectors = _look_up(self.vectors, ops.cast(x, "int32") + self.starts)
        counts = ops.maximum(ops.sum(words, axis=2, keepdims=True), 1.0)
        return ops.matmul(words, vectors) * ops.rsqrt(counts)


class _Numbers(_Group):
    def prepare(self, features: list[Feature]) -> None:
        self.vectors = self.table(len(self.columns), spread=0.3)

    def embed(self, x: Any) -> Any:
        return ops.expand_dims(x, -1) * self.vectors


def _look_up(table: Any, slots: Any) -> Any:
    # Multiplying makes the gradient dense, which every optimizer and strategy can take.
    return ops.take(table * 1.0, slots, axis=0)
