"""Holds the model in service, follows pushes and rollbacks, and batches concurrent requests."""

import asyncio
from dataclasses import dataclass

import numpy as np

from ..model.card import GRAPH
from ..model.predictor import Predictor
from ..reading import convert_values
from ..registry.releases import Releases
from ..support.files import Path
from ..support.logs import progress
from .protocol import Query

POLL_SECONDS = 0.5
INLINE_ROWS = 256  # Fewer rows take less time than handing them to a thread.


@dataclass(frozen=True, eq=False)
class Served:
    version: int
    predictor: Predictor
    graph: bytes

    def score(self, queries: list[Query]) -> list[np.ndarray | Exception]:
        """All queries in one call. If one of them is bad, each is tried on its own."""
        predictor = self.predictor
        cells = {
            c.name: [cell for query in queries for cell in query.cells[c.name]]
            for c in predictor.columns
        }
        ends = np.cumsum([query.rows for query in queries])
        try:
            values = convert_values(cells, predictor.columns, predictor.card.input)
            return list(np.split(predictor.scores_of_values(values, ends[-1]), ends[:-1]))
        except Exception as error:
            return [error] if len(queries) == 1 else [self.score([query])[0] for query in queries]


class Service:
    def __init__(self, releases: Releases) -> None:
        self._releases = releases
        self._waiting: dict[Served, list[tuple[Query, asyncio.Future]]] = {}
        self.served = self._load(releases.require_current().version)

    def _load(self, version: int) -> Served:
        predictor = Predictor(str(self._releases.model(version)))
        served = Served(version, predictor, Path(predictor.folder, GRAPH).read_bytes())
        served.score([Query({column.name: [None] for column in served.predictor.columns}, 1, True)])
        return served

    async def follow(self) -> None:
        """The old version answers until the new one is loaded and warm."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                versions = await asyncio.to_thread(self._releases.versions)
                if versions and versions[-1] != self.served.version:
                    self.served = await asyncio.to_thread(self._load, versions[-1])
                    progress.info(f"Serving version {self.served.version}")
            except Exception as error:
                progress.info(f"Still serving version {self.served.version}: {error}")

    async def score(self, served: Served, query: Query) -> np.ndarray:
        if query.rows > INLINE_ROWS:
            (result,) = await asyncio.to_thread(served.score, [query])
        else:
            loop = asyncio.get_running_loop()
            if not self._waiting:  # Requests that have arrived meanwhile join before this runs.
                loop.call_soon(self._flush)
            self._waiting.setdefault(served, []).append((query, future := loop.create_future()))
            result = await future
        if isinstance(result, Exception):
            raise result
        return result

    def _flush(self) -> None:
        waiting, self._waiting = self._waiting, {}
        for served, items in waiting.items():
            for (_, future), result in zip(
                items, served.score([query for query, _ in items]), strict=True
            ):
                if not future.cancelled():
                    future.set_result(result)
