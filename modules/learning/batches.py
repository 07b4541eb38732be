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
    """Some rows are only swapped and the others only emptied, as real faults tend to be."""
    if job.noise is None:
        return x
    rates = job.rates
    swapped = rates.swapped_rows if rates.swap and rates.dropout else float(rates.swap > 0)
    parts = zip(np.split(x, [round(len(x) * swapped)]), ("dropout", "swap"), strict=True)
    return np.concatenate(
        [
            job.noise(part, rates.model_copy(update={off: 0.0}), rng)
            for part, off in parts
            if len(part)
        ]
    )
