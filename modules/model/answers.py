"""The columns that a prediction gives for each row."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .predictor import Cells, Predictor


@dataclass(frozen=True)
class Extras:
    """What each prediction comes with."""

    level: float | None = None  # The level of an interval.
    reasons: int | None = None
    supporting: bool = False  # Whether the reasons are only those for the predicted class.


def compute_answers(predictor: "Predictor", cells: "Cells", extras: Extras) -> dict[str, Any]:
    scores = predictor.scores(cells, extras.level)
    answers = predictor.table(scores)
    if extras.reasons is not None:
        from .explain import explain

        answers |= explain(predictor, cells, scores, extras.supporting).table(extras.reasons)
    return answers
