"""Beam's side of merging results."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import apache_beam as beam


@dataclass(order=True)
class Refusal:
    """Bad input travels back as a value, so that its message survives any runner."""

    piece: int
    message: str


def merged(merge: Callable[[list[Any]], Any]) -> beam.PTransform:
    """Merges all elements into one."""
    return beam.CombineGlobally(_Merge(merge)).without_defaults()


class _Merge(beam.CombineFn):
    """An accumulator is a list of at most one result."""

    def __init__(self, merge: Callable[[list[Any]], Any]) -> None:
        self._merge = merge

    def create_accumulator(self) -> list[Any]:
        return []

    def add_input(self, accumulator: list[Any], element: Any) -> list[Any]:
        results = [*accumulator, element]
        if refusals := [result for result in results if isinstance(result, Refusal)]:
            return [min(refusals)]
        return results if len(results) < 2 else [self._merge(results)]

    def merge_accumulators(self, accumulators: Iterable[list[Any]]) -> list[Any]:
        return functools.reduce(self.add_input, chain.from_iterable(accumulators), [])

    def extract_output(self, accumulator: list[Any]) -> Any:
        return accumulator[0]
