"""Prometheus metrics and the request log, kept up away from the requests."""

import threading
from collections import deque
from itertools import chain, groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from ..dataset.canonical import make_canonical
from ..support.logs import progress
from .loaded_version import Answered, Served
from .request_log import RequestLog

MOST_WAITING_CELLS = 5_000_000
RECENT_ROWS = 2000  # About as many make up a share.
LATENCIES = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Monitor:
    def __init__(self, log: RequestLog | None) -> None:
        self._log, self._waiting, self._lock = log, deque[Answered](), threading.Lock()
        self._registry = registry = CollectorRegistry()
        self._cells = 0  # That wait.
        self._recent: dict[tuple[str, str], np.ndarray] = {}

        def metric(kind: type, name: str, meaning: str, *labels: str, **more: object) -> Any:
            return kind(name, meaning, labels, namespace="tabrail", registry=registry, **more)

        self.requests = metric(Counter, "requests", "Requests.", "route", "status")
        self.errors = metric(Counter, "errors", "Requests that were refused, or failed.")
        self.latency = metric(
            Histogram, "latency_seconds", "Time to answer.", "route", buckets=LATENCIES
        )
        self.version = metric(Gauge, "model_version", "The version in service.")
        self._rows = metric(Counter, "rows", "Rows that were answered.", "version")
        self._dropped = metric(
            Counter, "unrecorded_rows", "Rows that could not be counted or logged."
        )
        self._counts, self._shares = {}, {}
        for state in "missing", "unseen":
            self._counts[state] = metric(
                Counter, f"{state}_cells", f"Cells that were {state}.", "column"
            )
            self._shares[state] = metric(
                Gauge, f"{state}_share", f"Share of recent cells that were {state}.", "column"
            )

    def observe(self, answered: Answered) -> None:
        """Queues answered rows. This is all the work that a request waits for."""
        if self._cells > MOST_WAITING_CELLS:
            self._dropped.inc(len(answered.scores))
            return
        self._cells += len(answered.scores) * len(answered.values)
        self._waiting.append(answered)

    def exposition(self) -> bytes:
        self.catch_up()
        return generate_latest(self._registry)

    def catch_up(self, closing: bool = False) -> None:
        with self._lock:
            taken, self._cells = [self._waiting.popleft() for _ in range(len(self._waiting))], 0
            taken.sort(key=lambda answered: answered.served.version)
            rows = sum(len(answered.scores) for answered in taken)
            try:
                for served, group in groupby(taken, lambda answered: answered.served):
                    typed = _join_typed_cells(own := list(group), served)
                    self._count(typed, served)
                    if self._log:
                        self._log.add(typed, own)
                if self._log:
                    rows = self._log.rows
                    self._log.flush(closing)
            except Exception as error:
                self._dropped.inc(rows)
                cause = error.strerror if isinstance(error, OSError) else type(error).__name__
                progress.warning(f"{rows:,} rows were answered, but not recorded: {cause}.")

    def _count(self, typed: pa.RecordBatch, served: Served) -> None:
        self._rows.labels(served.version).inc(len(typed))
        rows = make_canonical(typed, served.predictor.card.spellings)
        counts = {("missing", name): rows[name].null_count for name in rows.schema.names}
        for name, values in served.known.items():
            seen = pc.is_in(rows[name], pa.array(values, pa.string())).true_count
            counts["unseen", name] = len(rows) - rows[name].null_count - seen
        for (state, name), count in counts.items():
            recent = self._recent.get((state, name), 0) * np.exp(-len(rows) / RECENT_ROWS)
            self._recent[state, name] = recent = recent + np.array([count, len(rows)])
            self._counts[state].labels(name).inc(count)
            self._shares[state].labels(name).set(recent[0] / recent[1])


def _join_typed_cells(answers: list[Answered], served: Served) -> pa.RecordBatch:
    columns = {}
    for column in served.predictor.columns:
        parts = [answered.values[column.name] for answered in answers]
        columns[column.name] = (
            pa.array(list(chain(*parts)), pa.string())
            if column.kind == "text"
            else pa.array(np.concatenate(parts), from_pandas=True)
        )
    return pa.record_batch(columns)
