"""One trained part of a model, and the steps that train it: fit, answer and refit."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from .job import Job
from .rows import Block, Rows
from .sizing import refits

BATCH_CELLS = 100_000


class Outputs(NamedTuple):
    answers: tf.Tensor  # [n, heads, outputs]: probabilities, or one standardised value.
    suspicion: tf.Tensor  # [n, 1]: the log odds of a swapped row. [n, 0] without a detector.


class Frozen(NamedTuple):
    """A learner's present state, as a function of the matrix that holds its weights."""

    function: Callable[[Any], Outputs]
    weights: list[np.ndarray]
    size: str


class Learner(Protocol):
    """A network or a set of trees in training."""

    name: str
    job: Job

    def fit(self) -> None:
        """Learns `train`."""

    def answer(self, x: np.ndarray) -> Outputs:
        """Answers rows with what it has learned so far."""

    def refit(self, more: Sequence[Rows]) -> None:
        """Learns `train` together with `more`, of which the last is new to it."""

    def freeze(self) -> Frozen:
        """Returns a copy that later steps do not change."""


@dataclass(frozen=True, eq=False)
class Member:
    name: str
    worst: int  # The worst condition of the rows that it was trained on.
    function: Callable[[Any], Outputs]
    weights: list[np.ndarray]
    size: str
    held_out: Outputs  # Its answers to the held-out samples, each from before it learned them.


def train_member(learner: Learner, samples: Sequence[Block]) -> list[Member]:
    """Returns the member as it stands after each of the job's held-out parts.

    `samples` holds some rows of each part.
    """
    job, answers, members = learner.job, [], []
    learner.fit()
    for count, sample in enumerate(samples, 1):
        answers.append(learner.answer(sample.x))
        if refits(job):
            learner.refit(job.held_out[:count])
        members.append(Member(learner.name, job.worst, *learner.freeze(), _stack(answers)))
    return members


def answer_in_batches(function: Callable[[np.ndarray], Outputs], x: np.ndarray) -> Outputs:
    return _stack(map(function, np.array_split(x, 1 + x.size // BATCH_CELLS)))


def _stack(parts: Iterable[Outputs]) -> Outputs:
    return Outputs(*map(np.concatenate, zip(*parts, strict=True)))
