"""An endless stream of shuffled, freshly noised batches of one shape."""

from collections.abc import Iterator

import numpy as np

from .job import Job
from .rows import Block
from .weighting import class_weights, weighted

BLOCK_ROWS = 16_384


def batches(job: Job, size: int) -> Iterator[tuple[np.ndarray, ...]]:
    """Rows that do not fill a batch open the next one, so none is ever left out."""
    rng = np.random.default_rng(job.seed)
    weights = class_weights(job)
    mean_weight = weighted(job.train.sample(BLOCK_ROWS), weights).weight.mean() or 1
    left = np.empty((0, job.train.width + 2), "float32")
    while True:
        for block in job.train.blocks(BLOCK_ROWS, rng):
            x, y, weight = weighted(block, weights)
            table = np.column_stack(Block(_noised(job, x, rng), y, weight / mean_weight))
            left = np.concatenate([left, table[rng.permutation(len(table))]], dtype="float32")
            while len(left) >= size:
                batch, left = left[:size], left[size:]
                yield batch[:, :-2], batch[:, -2], batch[:, -1]


def _noised(job: Job, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if job.noise is None or len(x) < 4:
        return x
    first, second = np.array_split(x, 2)
    return np.concatenate(
        [
            job.noise(first, job.rates.model_copy(update={"swap": 0.0}), rng),
            job.noise(second, job.rates.model_copy(update={"dropout": 0.0}), rng),
        ]
    )
