"""The one shape of Beam job that every step uses: map over pieces of a table, then merge."""

import functools
import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..errors import InputError
from . import files
from .cpus import count_cpus
from .internals import patch_beam

MOST_THREADS = 8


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
        local = ["--runner=FnApiRunner", f"--direct_num_workers={_count_threads(pieces)}"]
        flags = [*local, "--no_pipeline_type_check", *self.args]
        with patch_beam(), beam.Pipeline(options=PipelineOptions(flags)) as pipeline:
            yield pipeline

    def reduce[Piece, Result](
        self,
        name: str,
        pieces: Sequence[Piece],
        work: Callable[[Piece], Result],
        merge: Callable[[list[Result]], Result],
    ) -> Result:
        """Does `work` on each of one or more pieces, and merges the results.

        Results come back through `scratch`, since Beam would encode them again at each stage.
        """
        import apache_beam as beam

        folder = f"{self.scratch}/{name}-{uuid.uuid4().hex}"
        paths = [files.Path(f"{folder}/{place}") for place in range(len(pieces))]
        tasks = [pickle.dumps(task) for task in zip(pieces, map(str, paths), strict=True)]
        with self.pipeline(len(pieces)) as pipeline:
            _ = (
                pipeline  # `beam.Create` would deal the tasks out too, in twice the time.
                | beam.Impulse()
                | beam.FlatMap(_number_tasks, tasks)
                | beam.GroupByKey()
                | name >> beam.Map(_attempt, pickle.dumps(work))
            )
        return _fold_results(map(_take_result, paths), merge)


class Threads(Beam):
    """Runs the jobs on threads, for work outside a pipeline. Importing Beam takes seconds."""

    def reduce[Piece, Result](
        self,
        name: str,
        pieces: Sequence[Piece],
        work: Callable[[Piece], Result],
        merge: Callable[[list[Result]], Result],
    ) -> Result:
        with ThreadPoolExecutor(_count_threads(len(pieces))) as pool:
            return _fold_results(pool.map(work, pieces), merge)


def _count_threads(pieces: int) -> int:
    return min(count_cpus(), pieces, MOST_THREADS)


def _fold_results[Result](
    results: Iterable[Result], merge: Callable[[list[Result]], Result]
) -> Result:
    return functools.reduce(lambda *two: merge(list(two)), results)


def _number_tasks(_: bytes, tasks: list[bytes]) -> Iterable[tuple[int, bytes]]:
    return enumerate(tasks)


def _attempt(grouped: tuple[int, Iterable[bytes]], work: bytes) -> None:
    piece, path = pickle.loads(*grouped[1])
    try:
        result = pickle.loads(work)(piece)
    except InputError as error:  # As a result, its message survives any runner.
        result = InputError(str(error))
    with files.create(path) as file:
        pickle.dump(result, file, pickle.HIGHEST_PROTOCOL)


def _take_result(path: files.Path) -> Any:
    with path.open("rb") as file:
        result = pickle.load(file)
    path.unlink()
    if isinstance(result, InputError):
        raise result
    return result
