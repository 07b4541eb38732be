"""Writes the answered rows as Parquet files, which `check` and `evaluate` read as they are."""

import re
import time
import uuid
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..dataset.roles import LOGGED, LOGGED_TIME
from ..errors import InputError
from ..support import files
from .loaded_version import Answered

MOST_BYTES = 32 << 20  # Buffered rows beyond this size are written at once.
# A file is written after a tenth of the time that the server has run, within these bounds.
LEAST_SECONDS, MOST_SECONDS = 1, 60
_NAME = re.compile(r"\d{8}-\d{6}-\d{6}-v\d+-[0-9a-f]{8}\.parquet")


class RequestLog:
    """A folder of Parquet files that never change. Beyond `most_bytes`, the oldest are deleted."""

    def __init__(self, folder: str, most_bytes: float) -> None:
        self._folder, self._most_bytes = files.Path(folder), most_bytes
        self._waiting: dict[int, list[pa.RecordBatch]] = {}
        self._sizes: dict[str, int] = {}
        self._started = self._written = time.monotonic()
        try:
            files.write(trial := self._folder / f".{uuid.uuid4().hex}", "")
            trial.unlink()
        except OSError as error:
            raise InputError(f"Cannot write the log to {folder}: {error.strerror}.") from None

    @property
    def rows(self) -> int:
        """The number of buffered rows."""
        return sum(len(batch) for batches in self._waiting.values() for batch in batches)

    def add(self, typed: pa.RecordBatch, answers: list[Answered]) -> None:
        """Buffers answered rows.

        `typed` has the model's columns for `answers`, which are all of one version.
        """
        served, sizes = answers[0].served, [len(answered.scores) for answered in answers]
        card, queries = served.predictor.card, [q for answered in answers for q in answered.queries]
        columns = dict(zip(typed.schema.names, typed.columns, strict=True))
        decimal = card.label_column.decimal if card.label_column else "."  # As it is read back.
        for name in card.other_columns:  # Such as an id, by which late labels are joined.
            cells = (
                cell for query in queries for cell in query.cells.get(name, [None] * query.rows)
            )
            columns[name] = pa.array([_as_text(cell, decimal) for cell in cells], pa.string())
        scores = np.concatenate([a.scores[:, : len(card.label.classes) or 1] for a in answers])
        times = np.repeat([answered.time * 1e6 for answered in answers], sizes)
        columns[LOGGED_TIME] = pa.array(times.astype("datetime64[us]"))
        columns[f"{LOGGED}version"] = pa.array(np.full(len(typed), served.version))
        columns |= {LOGGED + name: own for name, own in served.predictor.table(scores).items()}
        self._waiting.setdefault(served.version, []).append(pa.record_batch(columns))

    def flush(self, now: bool) -> None:
        wait = np.clip((time.monotonic() - self._started) / 10, LEAST_SECONDS, MOST_SECONDS)
        size = sum(batch.nbytes for batches in self._waiting.values() for batch in batches)
        if not size or not (now or size > MOST_BYTES or time.monotonic() > self._written + wait):
            return
        waiting, self._waiting, self._written = self._waiting, {}, time.monotonic()
        for version, batches in waiting.items():
            pq.write_table(pa.Table.from_batches(batches), sink := pa.BufferOutputStream())
            name = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-v{version}-{uuid.uuid4().hex[:8]}.parquet"
            files.write(self._folder / name, sink.getvalue().to_pybytes())
        self._trim()

    def _trim(self) -> None:
        """Deletes the oldest log files beyond the limit. Other files are left alone."""
        paths = sorted(path for path in self._folder.iterdir() if _NAME.fullmatch(path.name))
        self._sizes = {p.name: self._sizes.get(p.name) or p.stat().st_size for p in paths}
        excess = sum(self._sizes.values()) - self._most_bytes
        for path in paths[:-1]:
            if excess > 0:
                path.unlink(missing_ok=True)
                excess -= self._sizes[path.name]


def _as_text(cell: Any, decimal: str) -> str | None:
    if cell is None or cell != cell:
        return None
    if isinstance(cell, str):
        return cell
    return str(cell).lower().removesuffix(".0").replace(".", decimal)
