"""An endless stream of shuffled, freshly noised batches of one shape."""

from collections.abc import Iterator

import numpy as np

from .damage import BLOCK_ROWS, damaged
from .job import Job
from .rows import Block


def batches(
    job: Job, size: int, more: Block | None = None, share: float = 1
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The matrix, the targets, and weights that average 1.

    The targets [size, 2 + width] are the label, the row's condition, and 1 for each changed value.
    The rows of `more` come as often as those of `train`, and undamaged. Rows that do not fill a
    batch open the next one, so none is left out.
    """
    rng, width = np.random.default_rng([job.seed, job.worst, bool(more)]), job.train.width
    mean_weight = job.train.sample(BLOCK_ROWS).weight.mean() or 1
    left = np.empty((0, 2 * width + 3), "float32")
    for (x, y, weight), conditions, clean in damaged(job, rng, share):
        tables = [np.column_stack([x, y, conditions.astype("float32"), x != clean, weight])]
        if more:
            picked = rng.permutation(len(more.y))[: len(more.y) * len(y) // job.train.count]
            x, y, weight = (part[picked] for part in more)
            tables.append(np.column_stack([x, y, np.zeros((len(y), 1 + width)), weight]))
        table = np.concatenate([*tables, left], dtype="float32")
        fresh = len(table) - len(left)
        left = table[np.r_[fresh : len(table), rng.permutation(fresh)]]
        while len(left) >= size:
            batch, left = left[:size], left[size:]
            yield batch[:, :width], batch[:, width:-1], batch[:, -1] / mean_weight
