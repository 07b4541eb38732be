"""The member whose answers are those of a word model, which Transform has put in the matrix."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..features import ANSWER_SCALES, compute_offsets
from .boosting import as_answers
from .job import CLEAN, Job
from .member import Frozen, Outputs
from .rows import Rows


class WordLearner:
    """It has nothing left to learn. For `train` and `eval`, the answers are out of fold."""

    name = "words"

    def __init__(self, job: Job, place: int) -> None:
        """Takes the answers from the job's feature at this `place`."""
        self.job, self._column = replace(job, worst=CLEAN), job.features[place].columns[0]
        self._span = slice(*compute_offsets(job.features)[place : place + 2])

    def fit(self) -> None:
        pass

    def refit(self, more: Sequence[Rows]) -> None:
        pass

    def answer(self, x: Any) -> Outputs:
        scores = x[:, self._span] * np.float32(ANSWER_SCALES[self.job.task])
        return Outputs(as_answers(scores, self.job.task), x[:, :0])

    def freeze(self) -> Frozen:
        return Frozen(self.answer, [], f'all of "{self._column}"')
