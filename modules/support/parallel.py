"""The one shape of Beam job that every step uses: map over pieces of a table, then merge."""

import functools
import os
import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeVar

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from ..errors import InputError
from . import files
from .internals import beam_without_scripts

MOST_THREADS = 8

Piece = TypeVar("Piece")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Beam:
    """Runs jobs with the given pipeline options. Workers must be able to reach `scratch`."""

    args: Sequence[str]
    scratch: str

    @contextmanager
    def pipeline(self, pieces: int) -> Iterator[beam.Pipeline]:
        # Beam's default runner would download Prism. Workers in memory are threads, which Arrow
        # and TensorFlow keep busy. The user's own flags come last, and win.
        threads = min(len(os.sched_getaffinity(0)), pieces, MOST_THREADS)
        local = ["--runner=FnApiRunner", f"--direct_num_workers={threads}"]
        flags = [*local, "--no_pipeline_type_check", *self.args]
        with beam_without_scripts(), beam.Pipeline(options=PipelineOptions(flags)) as pipeline:
            yield pipeline

    def reduce(
        self,
        name: str,
        pieces: Sequence[Piece],
        work: Callable[[Piece], Result],
        merge: Callable[[list[Result]], Result],
    ) -> Result:
        """`merge` of `work(piece)` over one or more pieces. `merge` must not depend on order."""
        path = f"{self.scratch}/{name}-{uuid.uuid4().hex}"
        with self.pipeline(len(pieces)) as pipeline:
            _ = (
                pipeline
                | beam.Create([pickle.dumps(pair) for pair in enumerate(pieces)])
                | name >> beam.Map(_attempt, _Sealed(work))
                | merged(merge)
                | beam.Map(_save, path)
            )
        result = pickle.loads(files.Path(path).read_bytes())
        files.Path(path).unlink()
        if isinstance(result, _Refusal):
            raise InputError(result.message)
        return result


def merged(merge: Callable[[list[Any]], Any]) -> beam.PTransform:
    """Merges all elements into one."""
    return beam.CombineGlobally(_Merge(merge)).without_defaults()


@dataclass
class _Sealed:
    """Hides a function from Beam's inspection of arguments."""

    call: Callable[[Any], Any]


@dataclass(order=True)
class _Refusal:
    """Bad input travels back as a value, so that its message survives any runner."""

    piece: int
    message: str


def _attempt(pickled: bytes, work: _Sealed) -> Any:
    place, piece = pickle.loads(pickled)
    try:
        return work.call(piece)
    except InputError as error:
        return _Refusal(place, str(error))


class _Merge(beam.CombineFn):
    """An accumulator is a list of at most one result."""

    def __init__(self, merge: Callable[[list[Any]], Any]) -> None:
        self._merge = merge

    def create_accumulator(self) -> list[Any]:
        return []

    def add_input(self, accumulator: list[Any], element: Any) -> list[Any]:
        results = [*accumulator, element]
        if refusals := [result for result in results if isinstance(result, _Refusal)]:
            return [min(refusals)]
        return results if len(results) < 2 else [self._merge(results)]

    def merge_accumulators(self, accumulators: Iterable[list[Any]]) -> list[Any]:
        return functools.reduce(self.add_input, chain.from_iterable(accumulators), [])

    def extract_output(self, accumulator: list[Any]) -> Any:
        return accumulator[0]


def _save(result: Any, path: str) -> None:
    with files.create(path) as file:
        pickle.dump(result, file)
