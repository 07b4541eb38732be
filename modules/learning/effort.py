"""What each `model.effort` changes in the one recipe."""

from typing import NamedTuple

from .job import Job


class Effort(NamedTuple):
    copies: int  # Of each member for clean rows, from different seeds.
    epochs: float  # A factor on the networks' epochs.
    heads: int  # Of the first network.
    tree_rate: float  # A factor on the trees' learning rate. The most rounds are divided by it.
    left_out: tuple[str, ...] = ()  # Members.


EFFORTS = {
    "quick": Effort(1, 0.3, 2, 2, ("robust network", "robust trees", "shallow trees")),
    "default": Effort(1, 1, 4, 1),
    "best": Effort(4, 1.5, 4, 0.5),
}


def effort_of(job: Job) -> Effort:
    return EFFORTS[job.model.effort]
