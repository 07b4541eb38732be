"""The one shape of Beam job that every step uses: map over pieces of a table, then merge."""

import functools
import os
import pickle
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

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
    def pipeline(self, pieces: int) -> Iterator[Any]:
        import apache_beam as beam
        from apache_beam.options.pipeline_options import PipelineOptions

        # Beam's default runner would download Prism. Workers in memory are threads, which Arrow
        # and TensorFlow keep busy. The user's own flags come last, and win.
        local = ["--runner=FnApiRunner", f"--direct_num_workers={_threads(pieces)}"]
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
        import apache_beam as beam

        from .combining import Refusal, merged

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
        if isinstance(result, Refusal):
            raise InputError(result.message)
        return result


class Threads(Beam):
    """The same jobs in this process, for work outside a pipeline. Importing Beam takes seconds."""

    def reduce(
        self,
        name: str,
        pieces: Sequence[Piece],
        work: Callable[[Piece], Result],
        merge: Callable[[list[Result]], Result],
    ) -> Result:
        with ThreadPoolExecutor(_threads(len(pieces))) as pool:
            return functools.reduce(lambda *two: merge(list(two)), pool.map(work, pieces))


def _threads(pieces: int) -> int:
    return min(len(os.sched_getaffinity(0)), pieces, MOST_THREADS)


@dataclass
class _Sealed:
    """Hides a function from Beam's inspection of arguments."""

    call: Callable[[Any], Any]


def _attempt(pickled: bytes, work: _Sealed) -> Any:
    from .combining import Refusal

    place, piece = pickle.loads(pickled)
    try:
        return work.call(piece)
    except InputError as error:
        return Refusal(place, str(error))


def _save(result: Any, path: str) -> None:
    with files.create(path) as file:
        pickle.dump(result, file)
