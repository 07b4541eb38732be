"""One tf.Transform analyzer for all columns, since each analyzer has a large fixed cost.

It works in float64 and int64, where the stock analyzers would round values to float32.
"""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, Self

import apache_beam as beam
import numpy as np
import tensorflow as tf
import tensorflow_transform as tft

from ..dataset.sketches import QuantileSketch, summed
from ..settings.preprocessing import ColumnSettings
from ..support.merging import add

EDGES = 128
# Later dates then count as the end of the training period, and not as its very last row.
TIME_CUTS = (np.arange(64) + 0.5) / 64
COUNTED_VALUES = 1_000_000
MISSING_HASH = -1


class Analysis(NamedTuple):
    edges: tf.Tensor  # [numbers, EDGES]: rising, then padded with infinity.
    mean: tf.Tensor  # [numbers]
    deviation: tf.Tensor  # [numbers]
    quantiles: tf.Tensor  # [numbers, shares]
    hashes: tf.Tensor  # [values]: of all vocabularies, in order.
    ranks: tf.Tensor  # [values]: the place of each in its own vocabulary, the commonest first.


def analyze(
    numbers: tf.Tensor,
    shares: Sequence[float],
    hashes: tf.Tensor,
    vocabularies: Sequence[ColumnSettings],
    name: str,
    times: int = 0,
) -> Analysis:
    """`numbers` is float64 [rows, n], and its last `times` columns are times.

    `hashes` is int64 [rows, m], distinct between columns.
    """
    table, vocabulary = tft.experimental.ptransform_analyzer(
        [numbers, hashes],
        _Analyze(list(shares), times, [(item.top_k, item.min_count) for item in vocabularies]),
        output_dtypes=[tf.float64, tf.int64],
        output_shapes=[[numbers.shape[1] or None, EDGES + 2 + len(shares)], [2, None]],
        name=name,
    )
    edges, moments, quantiles = tf.split(table, [EDGES, 2, len(shares)], axis=1)
    return Analysis(edges, moments[:, 0], moments[:, 1], quantiles, vocabulary[0], vocabulary[1])


@dataclass
class _Counts:
    hashes: np.ndarray
    counts: np.ndarray

    def __add__(self, other: Self) -> Self:
        both = type(self)(*summed((self.hashes, other.hashes), (self.counts, other.counts)))
        return both.commonest(COUNTED_VALUES) if len(both.hashes) > 2 * COUNTED_VALUES else both

    def commonest(self, most: int) -> Self:
        order = np.argsort(-self.counts, kind="stable")[:most]
        return type(self)(self.hashes[order], self.counts[order])


class _Analyze(beam.PTransform):
    def __init__(self, shares: list[float], times: int, limits: list[tuple[int, int]]) -> None:
        super().__init__()
        self._shares, self._times, self._limits = shares, times, limits

    def expand(self, batches: Any) -> tuple[Any, Any]:
        total = batches | beam.Map(_count) | beam.CombineGlobally(_Sum()).without_defaults()
        return total | beam.Map(_numbers, self._shares, self._times), total | beam.Map(
            _vocabulary, self._limits
        )


class _Sum(beam.CombineFn):
    """An accumulator is a list of at most one sum."""

    def create_accumulator(self) -> list[Any]:
        return []

    def add_input(self, accumulator: list[Any], element: Any) -> list[Any]:
        return [add([*accumulator, element])]

    def merge_accumulators(self, accumulators: Iterable[list[Any]]) -> list[Any]:
        return functools.reduce(self.add_input, chain.from_iterable(accumulators), [])

    def extract_output(self, accumulator: list[Any]) -> Any:
        return accumulator[0]


def _count(batch: Any) -> Any:
    numbers, hashes = (np.ascontiguousarray(matrix.T) for matrix in batch)
    counted = (np.unique(row[row != MISSING_HASH], return_counts=True) for row in hashes)
    return tuple(map(QuantileSketch.of, numbers)), tuple(_Counts(*pair) for pair in counted)


def _numbers(total: Any, shares: Any, times: Any) -> Any:
    table = np.full((len(total[0]), EDGES + 2 + len(shares)), np.inf)
    for place, (row, sketch) in enumerate(zip(table, total[0], strict=True)):
        cuts = TIME_CUTS if place >= len(table) - times else np.linspace(0, 1, EDGES)
        few = 0 < len(sketch.values) <= len(cuts)
        edges = sketch.values if few else np.unique(sketch.quantiles(cuts))
        row[: len(edges)] = edges
        row[EDGES:] = [*sketch.moments(), *sketch.quantiles(shares)]
    return table


def _vocabulary(total: Any, limits: Any) -> Any:
    pairs = [np.array([[np.iinfo(np.int64).max], [-1]])]  # Every search ends at or before it.
    for counts, (top_k, min_count) in zip(total[1], limits, strict=True):
        top = counts.commonest(top_k)
        hashes = top.hashes[top.counts >= min_count]
        pairs.append(np.stack([hashes, np.arange(len(hashes))]))
    table = np.concatenate(pairs, axis=1)
    return table[:, np.argsort(table[0])]
