"""An evaluation, as it is stored and shown."""

from typing import Any

from pydantic import BaseModel

from ..dataset.slices import Key
from ..dataset.table import Label
from .metrics import Value

EVALUATION = "evaluation.json"


class Scored(BaseModel):
    """One slice. All rows have the empty key."""

    key: Key
    rows: int
    metrics: dict[str, Value]


class Part(BaseModel):
    """The rows of one file, or of one period."""

    name: str
    rows: int
    loss: float  # As `Label.report_loss` gives it.


class Rule(BaseModel):
    name: str
    passed: bool
    message: str
    doubtful: bool = False  # Whether it has passed, although a figure falls short of its goal.
    advice: str = ""  # If it has failed: the setting behind it, or what else to look at.
    waiver: dict[str, Any] = {}  # If it has failed: any settings under which it would not.

    @property
    def outcome(self) -> str:
        if not self.passed:
            return "failed"
        return "note" if self.doubtful else "passed"


class Gap(BaseModel):
    """The range of one rate over the groups of a protected column that are large enough."""

    column: str
    rate: str
    gap: float
    groups: dict[str, float]


class Comparison(BaseModel):
    """Both models on the rows that neither trained on."""

    rows: int
    rise: float = 0  # Of the loss, as a share of the baseline's.
    difference: Value | None = None  # The reported loss less the baseline's.
    candidate: dict[str, Value]
    baseline: dict[str, Value]
    curves: dict[str, Any]  # The baseline's.


class Dependence(BaseModel):
    """The mean answer when one column is set to each of some values, in all rows of a sample."""

    column: str
    kind: str
    values: list[float] | list[str]
    answers: dict[str, list[float]]  # By class, or under the label's name.


class Evaluation(BaseModel):
    label: Label
    threshold: float | None
    slices: list[Scored]
    curves: dict[str, Any] = {}
    baseline_version: int | None = None
    comparison: Comparison | None = None
    compared_with: list[int] = []  # The version in service, and the best one if that is another.
    best_version: int | None = None  # Of those, the best that this model does not match.
    tolerance: float = 0
    gaps: list[Gap] = []
    importance: dict[str, float] = {}  # Rise in loss when a column is shuffled.
    dependence: list[Dependence] = []  # For the most important columns.
    least_slice_rows: int = 30  # A slice with fewer is too small to judge.
    damage: dict[str, float] = {}  # Loss on the sample: clean, blank and swap.
    by_file: list[Part] = []
    by_time: list[Part] = []
    agreement: float = 1  # At least this share of the model's differences is in the labels too.
    rules: list[Rule] = []

    @property
    def blessed(self) -> bool:
        return bool(self.rules) and all(rule.passed for rule in self.rules)

    @property
    def overall(self) -> dict[str, float]:
        return {name: item.value for name, item in self.slices[0].metrics.items()}
