"""One analysis for all columns, since each of tf.Transform's analyzers has a large fixed cost.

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

from ..dataset.sketches import QuantileSketch, merge_counts
from ..settings.preprocessing import ColumnSettings
from ..support.merging import add

EDGES = 128
# Later dates then count as the end of the training period, and not as its very last row.
TIME_CUTS = (np.arange(64) + 0.5) / 64
COUNTED_VALUES = 1_000_000
MISSING_HASH = -1


class Question(NamedTuple):
    """What is to be found out about all rows, besides the numbers' edges and moments."""

    name: str
    shares: Sequence[float]  # Those of the quantiles.
    vocabularies: Sequence[ColumnSettings] = ()
    times: int = 0  # How many of the last numbers are times.


class Analysis(NamedTuple):
    edges: tf.Tensor  # [numbers, EDGES]: rising, then padded with infinity.
    mean: tf.Tensor  # [numbers]
    deviation: tf.Tensor  # [numbers]
    quantiles: tf.Tensor  # [numbers, shares]
    hashes: tf.Tensor  # [values]: of all vocabularies, in order.
    ranks: tf.Tensor  # [values]: the place of each in its own vocabulary, the commonest first.

    @classmethod
    def of(cls, table: Any, vocabulary: Any) -> Self:
        """Builds an analysis from the two arrays that `answer` returns."""
        parts = table[:, :EDGES], table[:, EDGES], table[:, EDGES + 1], table[:, EDGES + 2 :]
        return cls(*map(tf.convert_to_tensor, [*parts, vocabulary[0], vocabulary[1]]))


def as_analyzer(question: Question, numbers: tf.Tensor, hashes: tf.Tensor) -> Analysis:
    """Has tf.Transform answer a question, inside a `preprocessing_fn`.

    It takes float64 numbers [n, rows], and int64 hashes [m, rows] that differ between columns.
    """
    found = tft.experimental.ptransform_analyzer(
        [tf.transpose(numbers), tf.transpose(hashes)],
        _Analyzer(question),
        output_dtypes=[tf.float64, tf.int64],
        output_shapes=[[numbers.shape[0] or None, EDGES + 2 + len(question.shares)], [2, None]],
        name=question.name,
    )
    return Analysis.of(*found)


def count(numbers: np.ndarray, hashes: np.ndarray) -> Any:
    """The counts of some rows, which `add` merges."""
    counted = (np.unique(row[row != MISSING_HASH], return_counts=True) for row in hashes)
    return tuple(map(QuantileSketch.of, numbers)), tuple(_Counts(*pair) for pair in counted)


def answer(total: Any, question: Question) -> tuple[np.ndarray, np.ndarray]:
    """Turns the counts of all rows into a table of the numbers, and the vocabularies."""
    return _summarise_numbers(total[0], question), _build_vocabulary(total[1], question)


@dataclass
class _Counts:
    hashes: np.ndarray
    counts: np.ndarray

    def __add__(self, other: Self) -> Self:
        both = type(self)(*merge_counts((self.hashes, other.hashes), (self.counts, other.counts)))
        return both.commonest(COUNTED_VALUES) if len(both.hashes) > 2 * COUNTED_VALUES else both

    def commonest(self, most: int) -> Self:
        order = np.argsort(-self.counts, kind="stable")[:most]
        return type(self)(self.hashes[order], self.counts[order])


class _Analyzer(beam.PTransform):
    def __init__(self, question: Question) -> None:
        super().__init__()
        self._question = question

    def expand(self, batches: Any) -> tuple[Any, Any]:
        counts = batches | beam.MapTuple(lambda numbers, hashes: count(numbers.T, hashes.T))
        total = counts | beam.CombineGlobally(_Sum()).without_defaults()
        found = total | beam.Map(answer, self._question)
        return found | beam.Keys(), found | beam.Values()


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


def _summarise_numbers(sketches: Sequence[QuantileSketch], question: Question) -> np.ndarray:
    table = np.full((len(sketches), EDGES + 2 + len(question.shares)), np.inf)
    for place, (row, sketch) in enumerate(zip(table, sketches, strict=True)):
        cuts = TIME_CUTS if place >= len(table) - question.times else np.linspace(0, 1, EDGES)
        few = 0 < len(sketch.values) <= len(cuts)
        edges = sketch.values if few else np.unique(sketch.quantiles(cuts))
        row[: len(edges)] = edges
        row[EDGES:] = [*sketch.moments(), *sketch.quantiles(question.shares)]
    return table


def _build_vocabulary(columns: Sequence[_Counts], question: Question) -> np.ndarray:
    pairs = [np.array([[np.iinfo(np.int64).max], [-1]])]  # Every search ends at or before it.
    for counts, options in zip(columns, question.vocabularies, strict=True):
        top = counts.commonest(options.top_k)
        hashes = top.hashes[top.counts >= options.min_count]
        pairs.append(np.stack([hashes, np.arange(len(hashes))]))
    table = np.concatenate(pairs, axis=1)
    return table[:, np.argsort(table[0])]
