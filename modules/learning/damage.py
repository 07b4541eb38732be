"""The `train` rows with their damage, whichever way Transform provides it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .job import CLEAN, EMPTIED, SWAPPED, Job
from .rows import Block

BLOCK_ROWS = 16_384
BLOCK_CELLS = 1_500_000  # Larger blocks fall out of the cache, and cause page faults.


class Damaged(NamedTuple):
    rows: Block
    conditions: np.ndarray  # [n]
    clean: np.ndarray  # The matrix without its damage.


def stream_damaged_rows(job: Job, rng: np.random.Generator, share: float = 1) -> Iterator[Damaged]:
    """An endless stream of shuffled blocks. The damage is kept in `share` of the rows."""
    if job.copies:  # The clean rows count as one more copy.
        share *= job.copies.count / (job.copies.count + job.train.count)
    size = int(np.clip(BLOCK_CELLS // job.train.width, 1024, BLOCK_ROWS))
    while True:
        for block in (job.copies or job.train).blocks(size, rng):
            clean = x = block.x[:, : job.train.width]
            swapped = np.zeros(len(x), bool)
            if job.copies:
                x, swapped = block.x[:, job.train.width : -1], block.x[:, -1] > 0
            elif job.noise:
                x, swapped = job.noise(clean, job.rates, rng)
            conditions = np.where(swapped, SWAPPED, EMPTIED)
            kept = (conditions <= job.worst) & (rng.random(len(x)) < share)
            x = np.where(kept[:, None], x, clean)
            conditions[(x == clean).all(axis=1)] = CLEAN
            yield Damaged(block._replace(x=x), conditions, clean)


def find_worst_condition(job: Job) -> int:
    """Returns the worst kind of damage that the augmentation produces."""
    return int(next(stream_damaged_rows(job, np.random.default_rng(0))).conditions.max())
