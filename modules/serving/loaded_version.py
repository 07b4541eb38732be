"""One loaded version, and the rows that it has answered."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ..model.card import GRAPH
from ..model.explain import Explanation, explain
from ..model.predictor import Cells, Predictor
from ..registry.releases import Releases
from ..support.files import Path
from .protocol import Query, read_signatures


class Answered(NamedTuple):
    """Requests that were scored together."""

    served: "Served"
    time: float
    queries: list[Query]
    values: dict[str, Any]  # The typed cells of the model's columns.
    scores: np.ndarray


@dataclass(frozen=True, eq=False)
class Served:
    version: int
    predictor: Predictor
    signatures: dict[str, Any]
    known: dict[str, list[str]]  # The values of each text column that has few enough to be kept.

    @classmethod
    def load(cls, releases: Releases, version: int) -> Self:
        predictor, summaries = (
            Predictor(str(releases.model(version))),
            releases.table(version).summaries,
        )
        whole = (
            n for n in predictor.texts if sum(summaries[n].values.values()) == summaries[n].present
        )
        known = {name: list(summaries[name].values) for name in whole}
        served = cls(
            version, predictor, read_signatures(Path(predictor.folder, GRAPH).read_bytes()), known
        )
        warm_up = Query({column.name: [None] for column in predictor.columns}, 1)
        served.score([warm_up], lambda _: None)
        return served

    def score(
        self, queries: list[Query], observe: Callable[[Answered], None]
    ) -> list[np.ndarray | Exception]:
        """Queries of one level, in one call. If one of them is bad, each is tried on its own."""
        try:
            values, cells = self._convert(queries)
            scores = self.predictor.scores(cells, queries[0].level)
        except Exception as error:
            return [error] if len(queries) == 1 else [self.score([q], observe)[0] for q in queries]
        observe(Answered(self, time.time(), queries, values, scores))
        return list(np.split(scores, np.cumsum([query.rows for query in queries[:-1]], dtype=int)))

    def explain(self, query: Query) -> tuple[np.ndarray, Explanation]:
        _, cells = self._convert([query])
        scores = self.predictor.scores(cells, query.level)
        return scores, explain(self.predictor, cells, scores, query.supporting)

    def _convert(self, queries: list[Query]) -> tuple[dict[str, Any], Cells]:
        predictor = self.predictor
        cells = {
            c.name: [cell for query in queries for cell in query.cells[c.name]]
            for c in predictor.columns
        }
        return predictor.convert(cells, sum(query.rows for query in queries))
