"""What each `model.effort` changes in the one recipe."""

from typing import NamedTuple

from .job import Job


class Effort(NamedTuple):
    networks: int  # The number of networks for clean rows, each from a seed of its own.
    forests: int  # The same for each kind of plain trees.
    epochs: float  # A factor on the networks' epochs.
    heads: int  # The number of heads of each network for clean rows.
    tree_rate: float  # A factor on the trees' learning rate. The most rounds are divided by it.
    left_out: tuple[str, ...] = ()  # The names of the members that are not trained.


EFFORTS = {
    "quick": Effort(
        1, 1, 0.3, 2, 2, ("robust network", "robust trees", "shallow trees", "random trees")
    ),
    "default": Effort(1, 1, 1, 4, 1, ("random trees",)),
    "best": Effort(8, 2, 1.5, 4, 0.4),
}


def effort_of(job: Job) -> Effort:
    return EFFORTS[job.model.effort]
