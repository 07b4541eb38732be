"""Keeps a model within the bins that it has learned.

Under a time split, the bins are laid over all rows. A model that has not learned the latest rows
must treat their bins as the pushed model will treat later ones: as the last that it knows.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import tensorflow as tf

from ..features import MISSING_POSITION
from .job import Job


@dataclass(frozen=True)
class Reach:
    bounds: np.ndarray | None = None  # [2, width]: the lowest and highest value of each column.

    @classmethod
    def after_each_part(cls, job: Job) -> list[Self]:
        """Returns the reach after `train`, and after each held-out part. The last has no bounds."""
        if not job.timeline:
            return [cls()] * (len(job.held_out) + 1)
        binned = [f.kind == "position" and not f.cyclic for f in job.features]
        free = ~np.repeat(binned, [feature.width for feature in job.features])
        low, high = np.full((2, job.train.width), [[np.inf], [-np.inf]], "float32")
        reaches = []
        for rows in [job.train, *job.held_out[:-1]]:
            for block in rows.blocks(65_536):
                present = block.x != MISSING_POSITION
                low = np.minimum(low, block.x.min(axis=0, where=present, initial=np.inf))
                high = np.maximum(high, block.x.max(axis=0, where=present, initial=-np.inf))
            bounds = np.where(free | (low > high), [[-np.inf], [np.inf]], [low, high])
            reaches.append(cls(bounds.astype("float32")))
        return [*reaches, cls()]

    def __call__(self, x: Any) -> Any:
        if self.bounds is None:
            return x
        return tf.where(tf.equal(x, MISSING_POSITION), x, tf.clip_by_value(x, *self.bounds))
