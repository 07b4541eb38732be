"""Compares two models' losses on the same rows, allowing for rows that belong together."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.special import ndtr, stdtrit

from ..dataset import split
from ..dataset.canonical import as_floats, number_days
from ..dataset.table import Table
from ..support.merging import add
from .sums import Moments

STANDARD_ERRORS = 3  # Retraining has noise of its own, beyond that of the test rows.
BUCKETS = 4096  # Clusters are dealt into this many, so that their sums stay small.
LEAST_CLUSTERS = 5
PERIODS = 8
# Of the second model's loss. Harm that is done in a few clusters would otherwise pass for noise.
MOST_CLUSTER_NOISE = 0.5


def find_clusters(rows: pa.RecordBatch, table: Table) -> dict[str, np.ndarray]:
    """Numbers the rows in each way in which their errors may go together.

    Those are copies of a row or rows of a group, a day, and a part of a time split's `test`.
    """
    rule, clusters = table.split, {}
    if rule and rule.by in ("hash", "group") and set(rule.columns) <= set(rows.schema.names):
        clusters["group"] = split.hash_split_keys(rows, rule)
    if table.date_column:
        clusters["day"] = number_days(rows[table.date_column])
    if rule and rule.tests_latest and rule.column in rows.schema.names:
        assert rule.learned_until is not None
        edges = np.linspace(rule.cuts[1], rule.learned_until, PERIODS + 1)[1:-1]
        clusters["period"] = np.searchsorted(edges, as_floats(rows[rule.column]))
    return clusters


@dataclass(frozen=True)
class Paired:
    """Mergeable sums of the first model's loss less the second's."""

    rise: Moments
    second: Moments  # Of the second model's loss.
    clusters: dict[str, np.ndarray]  # [2, BUCKETS]: the weights, and the weighted rises.

    @classmethod
    def of(
        cls,
        first: np.ndarray,
        second: np.ndarray,
        weights: np.ndarray,
        clusters: dict[str, np.ndarray],
    ) -> Self:
        terms = weights, weights * (first - second)
        sums = {
            name: np.stack([np.bincount((ids % BUCKETS).astype(int), t, BUCKETS) for t in terms])
            for name, ids in clusters.items()
        }
        return cls(Moments.of(first - second, weights), Moments.of(second, weights), sums)

    def __add__(self, other: Self) -> Self:
        clusters = add([self.clusters, other.clusters])
        return type(self)(self.rise + other.rise, self.second + other.second, clusters)

    @property
    def noise(self) -> float:
        """The largest rise that chance may explain."""
        clustered = min(
            self._reach_of_clusters(STANDARD_ERRORS), MOST_CLUSTER_NOISE * self.second.mean
        )
        return max(STANDARD_ERRORS * self.rise.error, clustered)

    def margin(self, standard_errors: float) -> float:
        """Returns how far a confidence interval of the rise reaches either way."""
        return max(standard_errors * self.rise.error, self._reach_of_clusters(standard_errors))

    def _reach_of_clusters(self, standard_errors: float) -> float:
        reaches = [0.0]
        for weights, rises in self.clusters.values():
            if (count := np.count_nonzero(weights)) >= LEAST_CLUSTERS:
                squares = np.square(rises - weights * self.rise.mean).sum() * count / (count - 1)
                errors = stdtrit(count - 1, ndtr(standard_errors))
                reaches.append(errors * np.sqrt(squares) / self.rise.weight)
        return max(reaches)
