"""Holds the model in service, follows pushes and rollbacks, and batches concurrent requests."""

import asyncio
import ctypes
import gc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ..errors import normalise_name
from ..model.card import Card
from ..model.explain import Explanation
from ..registry.releases import Releases
from ..support import files
from ..support.logs import progress
from .loaded_version import Answered, Served
from .protocol import Query

POLL_SECONDS = 0.5
INLINE_ROWS = 256  # Fewer rows take less time than handing them to a thread.
MOST_LOADED = 3  # Earlier versions, besides the one in service.
NEWEST_VERSIONS = 20  # Clients may send the columns of any of these.


class Service:
    def __init__(self, releases: Releases, observe: Callable[[Answered], None]) -> None:
        self._releases, self._observe = releases, observe
        self._waiting: dict[tuple[Served, float | None], list[tuple[Query, asyncio.Future]]] = {}
        self._earlier: dict[int, Served] = {}
        self._explainer = ThreadPoolExecutor(1)
        self._loading = asyncio.Lock()
        self.served = Served.load(releases, releases.require_current().version)
        self.versions, self.columns = releases.versions(), self._list_known_columns()

    def _list_known_columns(self) -> set[str]:
        """Lists the newest versions' columns, so that their clients survive a rollback."""
        cards = map(Card.of, self._releases.newest_models(NEWEST_VERSIONS))
        return {
            normalise_name(n)
            for c in cards
            for n in [*c.other_columns, *(i.name for i in c.inputs)]
        }

    def _list_versions(self) -> list[int]:
        """Lists the versions. While the folder is unchanged, a store gets one request."""
        names = [path.name for path in files.list_children(self._releases.serving)]
        listed = sorted(int(name) for name in names if name.isdecimal())
        return listed if listed == self.versions else self._releases.versions()

    async def follow(self) -> None:
        """Follows pushes and rollbacks. The old version answers until the new one is warm."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                self.versions = versions = await asyncio.to_thread(self._list_versions)
                if versions and versions[-1] != self.served.version:
                    self.columns |= await asyncio.to_thread(self._list_known_columns)
                    self.served = await asyncio.to_thread(Served.load, self._releases, versions[-1])
                    _release_memory()
                    progress.info(f"Serving version {self.served.version}")
            except Exception as error:
                progress.info(f"Still serving version {self.served.version}: {error}")

    async def version(self, number: int) -> Served | None:
        """Returns any version in `serving/`, and loads it if it is not in service."""
        if number == self.served.version:
            return self.served
        if number not in self.versions:
            return None
        async with self._loading:
            found = self._earlier.pop(number, None)
            found = found or await asyncio.to_thread(Served.load, self._releases, number)
            self._earlier = dict([*self._earlier.items(), (number, found)][-MOST_LOADED:])
        return found

    async def score(self, served: Served, query: Query) -> np.ndarray:
        if query.rows > INLINE_ROWS:
            (result,) = await asyncio.to_thread(served.score, [query], self._observe)
        else:
            loop = asyncio.get_running_loop()
            if not self._waiting:  # Requests that have arrived meanwhile join before this runs.
                loop.call_soon(self._flush)
            future = loop.create_future()
            self._waiting.setdefault((served, query.level), []).append((query, future))
            result = await future
        if isinstance(result, Exception):
            raise result
        return result

    async def explain(self, served: Served, query: Query) -> tuple[np.ndarray, Explanation]:
        """Explains rows on a thread of its own, so that no prediction is held up."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._explainer, served.explain, query)

    def _flush(self) -> None:
        waiting, self._waiting = self._waiting, {}
        for (served, _), items in waiting.items():
            results = served.score([query for query, _ in items], self._observe)
            for (_, future), result in zip(items, results, strict=True):
                if not future.cancelled():
                    future.set_result(result)


def _release_memory() -> None:
    """Gives the memory of a replaced version back to the system."""
    gc.collect()  # A loaded model is full of cycles, and collections are rare here.
    ctypes.CDLL(None).malloc_trim(0)  # glibc would keep the holes that it leaves in the heap.
