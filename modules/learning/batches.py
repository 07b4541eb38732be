"""An endless stream of shuffled, freshly noised batches of one shape."""

from collections.abc import Iterator

import numpy as np

from .job import Job

BLOCK_ROWS = 16_384
CLEAN, EMPTIED, SWAPPED = range(CONDITIONS := 3)


def batches(job: Job, size: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The matrix, the targets, and weights that average 1.

    The targets [size, 2 + width] are the label, the row's condition, and 1 for each changed value.
    Rows that do not fill a batch open the next one, so none is left out.
    """
    rng, width = np.random.default_rng(job.seed), job.train.width
    mean_weight = job.train.sample(BLOCK_ROWS).weight.mean() or 1
    left = np.empty((0, 2 * width + 3), "float32")
    while True:
        for block in job.train.blocks(BLOCK_ROWS, rng):
            x, conditions = _noised(job, block.x, rng)
            changed = x != block.x
            conditions[~changed.any(axis=1)] = CLEAN
            weight = block.weight / mean_weight
            table = rng.permutation(np.column_stack([x, block.y, conditions, changed, weight]))
            left = np.concatenate([left, table], dtype="float32")
            while len(left) >= size:
                batch, left = left[:size], left[size:]
                yield batch[:, :width], batch[:, width:-1], batch[:, -1]


def _noised(job: Job, x: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    noised, conditions = x.copy(), np.full(len(x), CLEAN, "float32")
    for (part, rates), condition in zip(job.rates.parts(len(x)), (SWAPPED, EMPTIED), strict=True):
        if job.noise and len(x[part]):
            noised[part], conditions[part] = job.noise(x[part], rates, rng), condition
    return noised, conditions
