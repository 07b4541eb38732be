"""Arrow batches in Parquet files, or in scratch files whose name ends in `spool.SUFFIX`."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..reading.limits import BATCH_ROWS
from ..support import files, spool


def write(path: str, rows: pa.RecordBatch) -> None:
    texts = [field.name for field in rows.schema if pa.types.is_string(field.type)]
    with files.create(path) as file:
        if path.endswith(spool.SUFFIX):
            spool.append(file, rows)
            return
        pq.write_table(
            pa.Table.from_batches([rows]),
            file,
            row_group_size=BATCH_ROWS,
            use_dictionary=texts,
            write_statistics=False,
        )


def read(path: str, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
    if path.endswith(spool.SUFFIX):
        yield from (batch.select(columns) if columns else batch for batch in spool.read(path))
        return
    with files.open_arrow(path) as file:
        yield from pq.ParquetFile(file).iter_batches(BATCH_ROWS, columns=columns, use_threads=False)


def join_batches(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    if len(batches) == 1:
        return batches[0]
    columns = [pa.concat_arrays(parts) for parts in zip(*batches, strict=True)]
    return pa.record_batch(columns, schema=batches[0].schema)


def load(paths: Sequence[str], columns: Sequence[str] | None = None) -> pa.RecordBatch:
    return join_batches([batch for path in paths for batch in read(path, columns)])


def sample(paths: Sequence[str], rows: int, most: int) -> pa.RecordBatch:
    """Returns about `most` random rows out of `rows`, from files that are each in random order."""
    chosen = np.random.default_rng(0).permutation(len(paths))[:32]
    share = most / rows * len(paths) / len(chosen)
    heads = []
    for place in sorted(chosen):
        with files.open_arrow(paths[place]) as file:
            parquet = pq.ParquetFile(file)
            size = int(np.ceil(min(share, 1) * parquet.metadata.num_rows))
            heads.append(next(parquet.iter_batches(size)))
    return join_batches(heads)
