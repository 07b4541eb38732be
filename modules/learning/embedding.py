"""One vector for each feature, in a few operations however many features there are."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import NormalDist
from typing import Any

import keras
import numpy as np
from keras import ops

from ..features import Feature, compute_offsets
from . import recipe


class FeatureEmbedding(keras.layers.Layer):
    """Maps the matrix [n, width] to [n, heads, features, units].

    Each head has its own vectors. Each number of a dense feature counts as a feature.
    `spread` scales the random start.
    """

    def __init__(
        self, features: Sequence[Feature], units: int, heads: int = 1, spread: float = 1.0
    ) -> None:
        super().__init__(dtype="float32")  # Half precision cannot hold the matrix's indices.
        kinds = {"position": Positions, "category": Categories, "bag": Bags, "dense": Numbers}
        starts, groups = compute_offsets(features), []
        for kind, group in kinds.items():
            if chosen := [i for i, feature in enumerate(features) if feature.kind == kind]:
                columns = np.concatenate([np.arange(starts[i], starts[i + 1]) for i in chosen])
                groups.append(group([features[i] for i in chosen], columns, heads, units, spread))
        order = [i for kind in kinds for i, feature in enumerate(features) if feature.kind == kind]
        slots = [(i, starts[i] + k) for i in order for k in range(features[i].vectors)]
        # For each vector: its feature, the first column that it is made from, and what is there
        # when the cell is missing.
        self.features = tuple(features[i] for i, _ in slots)
        self.leads = np.array([column for _, column in slots], "int32")
        self.missing = np.array([feature.missing for feature in self.features], "float32")
        self.groups, self.heads, self.units, self.built = groups, heads, units, True

    def call(self, x: Any) -> Any:
        # XLA takes four times as long to transpose the groups once they are joined.
        parts = [group(x) for group in self.groups]
        parts = [ops.reshape(p, (-1, p.shape[1], self.heads, self.units)) for p in parts]
        return ops.concatenate([ops.transpose(part, (0, 2, 1, 3)) for part in parts], axis=2)

    def bin_tables(self) -> list[tuple["Positions", np.ndarray]]:
        """The bins' present vectors. An export holds them in place of the weights behind them."""
        groups = [group for group in self.groups if isinstance(group, Positions)]
        return [(group, ops.convert_to_numpy(group.vectors())) for group in groups]

    def gaps(self, x: Any) -> Any:
        """Returns a tensor [n, features] that is 1 where a cell is missing."""
        return ops.cast(ops.equal(ops.take(x, self.leads, axis=1), self.missing), "float32")

    def penalty(self) -> Any:
        """Returns each head's group lasso, which zeroes the parts that do not help."""
        return sum(group.penalty() for group in self.groups)


class Group(keras.layers.Layer):
    """All features of one kind, as [n, features, heads * units]."""

    def __init__(
        self, features: list[Feature], columns: np.ndarray, heads: int, units: int, spread: float
    ) -> None:
        super().__init__(dtype="float32")
        self.columns = columns.astype("int32")
        self.heads, self.units, self.spread = heads, units, spread
        self.prepare(features)
        self.built = True

    def call(self, x: Any) -> Any:
        return self.embed(ops.take(x, self.columns, axis=1))

    def table(self, *shape: int, spread: float) -> keras.Variable:
        initializer = keras.initializers.RandomNormal(stddev=spread * self.spread)
        return self.add_weight(shape=(*shape, self.heads * self.units), initializer=initializer)

    def lengths(self, squares: Any) -> Any:
        """Turns sums of squares [groups, heads * units] into lengths [groups, heads]."""
        squares = ops.reshape(squares, (-1, self.heads, self.units))
        return ops.sqrt(ops.sum(squares, axis=2) + 1e-4)


class Positions(Group):
    """A curve along the bins, made of waves, plus a free vector for each bin."""

    def prepare(self, features: list[Feature]) -> None:
        # A feature's slots: missing, its bins, and one more to interpolate the last bin with.
        slots = max(feature.size for feature in features) + 2
        self.starts = np.arange(len(features), dtype="int32") * slots + 1
        self.basis = np.stack([_build_basis(feature, slots) for feature in features])
        self.amplitudes = self.table(len(features), recipe.WAVES + 2, spread=0.3)
        self.free = self.table(len(features), slots, spread=0.0)
        self.frozen: np.ndarray | None = None

    @contextmanager
    def fixed_to(self, table: np.ndarray) -> Iterator[None]:
        """Gives the bins these vectors inside the block, whatever the weights are."""
        self.frozen = table
        try:
            yield
        finally:
            self.frozen = None

    def vectors(self) -> Any:
        """Returns the vector of each bin, as a table [features * slots, heads * units]."""
        table = ops.matmul(self.basis, self.amplitudes) + recipe.BIN_PACE * self.free
        return ops.reshape(table, (-1, table.shape[-1]))

    def embed(self, x: Any) -> Any:
        table = self.vectors() if self.frozen is None else ops.convert_to_tensor(self.frozen)
        below = ops.floor(x)
        bins = ops.cast(below, "int32")
        low = ops.take(table, bins + self.starts, axis=0)
        high = ops.take(table, bins + 1 + self.starts, axis=0)
        return low + (high - low) * ops.expand_dims(x - below, -1)

    def penalty(self) -> Any:
        squares = ops.square(self.amplitudes)
        parts = [
            (2.5, squares[:, 1:4]),  # The trend.
            (5.0, squares[:, 4:10]),
            (5.0, squares[:, 10:]),
            (2.0, ops.square(self.free)),
        ]
        return sum(
            strength * ops.sum(self.lengths(ops.sum(part, axis=1)), axis=0)
            for strength, part in parts
        )


def _build_basis(feature: Feature, slots: int) -> np.ndarray:
    """Returns a basis [slots, 2 + WAVES]: a missing flag, a normal score, and ever faster waves."""
    size, order = max(feature.size, 1), np.arange(1, recipe.WAVES + 1)
    places = (np.arange(size) + 0.5) / size
    basis = np.zeros((slots, 2 + recipe.WAVES), "float32")
    basis[0, 0] = 1
    if feature.cyclic:
        speed = (order + 1) // 2
        waves = np.cos(2 * np.pi * np.outer(places, speed) + order % 2 * np.pi / 2)
    else:
        speed = order
        waves = np.cos(np.pi * np.outer(places, speed))
        basis[1 : size + 1, 1] = [NormalDist().inv_cdf(place) for place in places]
    basis[1 : size + 1, 2:] = waves * (order < size) / speed**0.7
    basis[size + 1] = basis[1 if feature.cyclic else size]
    return basis


class Categories(Group):
    def prepare(self, features: list[Feature]) -> None:
        sizes = np.array([feature.size for feature in features])
        starts = np.cumsum([0, *sizes[:-1]], dtype="int32")
        self.starts = np.repeat(starts, [feature.width for feature in features])
        self.owners = np.repeat(np.arange(len(features), dtype="int32"), sizes)
        # More slots can fit more noise, so their penalty is stronger.
        self.strengths = np.sqrt(np.minimum(sizes, 1024), dtype="float32")[:, None]
        self.vectors = self.table(int(sizes.sum()), spread=0.15)

    def embed(self, x: Any) -> Any:
        return ops.take(
            recipe.CATEGORY_PACE * self.vectors, ops.cast(x, "int32") + self.starts, axis=0
        )

    def penalty(self) -> Any:
        squares = ops.segment_sum(ops.square(self.vectors), self.owners, len(self.strengths))
        return ops.sum(self.lengths(squares) * self.strengths, axis=0)


class Bags(Categories):
    """The sum of a text's word vectors, over the square root of their number."""

    def prepare(self, features: list[Feature]) -> None:
        super().prepare(features)
        self.strengths /= 4  # Most hash buckets hold no word.
        self.texts = np.repeat(
            np.eye(len(features), dtype="float32"), [f.width for f in features], 1
        )

    def embed(self, x: Any) -> Any:
        words = ops.expand_dims(ops.minimum(x, 1.0), 1) * self.texts  # [n, features, words]
        counts = ops.maximum(ops.sum(words, axis=2, keepdims=True), 1.0)
        return ops.matmul(words, super().embed(x)) * ops.rsqrt(counts)


class Numbers(Group):
    def prepare(self, features: list[Feature]) -> None:
        self.vectors = self.table(len(self.columns), spread=0.3)

    def embed(self, x: Any) -> Any:
        return ops.expand_dims(x, -1) * self.vectors

    def penalty(self) -> Any:
        return 2.5 * ops.sum(self.lengths(ops.square(self.vectors)), axis=0)
