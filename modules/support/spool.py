"""Arrow batches in scratch files, as they lie in memory. Parquet would take longer."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa

from .files import open_arrow

SUFFIX = ".arrows"


def append(file: IO[bytes], batch: pa.RecordBatch) -> None:
    """Each batch may have a schema of its own."""
    with pa.ipc.new_stream(file, batch.schema) as writer:
        writer.write_batch(batch)


def read(path: str) -> Iterator[pa.RecordBatch]:
    with open_arrow(path) as file:
        size = file.size()
        while file.tell() < size:
            yield from pa.ipc.open_stream(file)
