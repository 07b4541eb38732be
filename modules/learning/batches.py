"""An endless stream of shuffled, freshly noised batches of one shape."""

from collections.abc import Iterator, Sequence

import numpy as np

from .damage import BLOCK_ROWS, stream_damaged_rows
from .job import Job
from .rows import Block


def stream_batches(
    job: Job, size: int, more: Sequence[tuple[Block, float]] = (), share: float = 1
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yields the matrix, the targets, and weights that average 1.

    The targets [size, 2 + width] are the label, the row's condition, and 1 for each changed value.
    Each block of `more` adds undamaged rows, at the given number for each row of `train`. Rows
    that do not fill a batch open the next one, so none is left out.
    """
    rng, width = np.random.default_rng([job.seed, job.worst, len(more)]), job.train.width
    mean_weight = job.train.sample(BLOCK_ROWS).weight.mean() or 1
    left = np.empty((0, 2 * width + 3), "float32")
    for rows, conditions, clean in stream_damaged_rows(job, rng, share):
        marks = conditions.astype("float32"), rows.x != clean
        tables = [np.column_stack([rows.x, rows.y, *marks, rows.weight])]
        for block, rate in more:
            count = round(rate * len(rows.y))
            own = block.take(rng.choice(len(block.y), count, replace=count > len(block.y)))
            tables.append(np.column_stack([own.x, own.y, np.zeros((count, 1 + width)), own.weight]))
        table = np.concatenate([*tables, left], dtype="float32")
        fresh = len(table) - len(left)
        left = table[np.r_[fresh : len(table), rng.permutation(fresh)]]
        while len(left) >= size:
            batch, left = left[:size], left[size:]
            yield batch[:, :width], batch[:, width:-1], batch[:, -1] / mean_weight
