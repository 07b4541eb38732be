"""Everything that one training run depends on."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..features import Feature, Task
from ..loss import SQUARED, Loss
from ..settings.learning import ModelSettings, NoiseRates, TrainingSettings
from .recipe import EFFORTS, Effort
from .rows import Rows

Noise = Callable[[np.ndarray, NoiseRates, np.random.Generator], tuple[np.ndarray, np.ndarray]]
CLEAN, EMPTIED, SWAPPED = range(CONDITIONS := 3)  # A row's condition, from the mildest.


@dataclass(frozen=True)
class Timeline:
    """What training needs to know about a time split, where `eval` comes after `train`."""

    horizon: float  # How far ahead the model must answer, as a share of the data's time span.
    zero: float | None = None  # The standardised value of 0, if effects on the label multiply.


@dataclass(frozen=True)
class Job:
    """The rows and the settings of one training.

    Damaged `train` rows come from `noise` or from `copies`, and `eval` is never damaged.

    `noise` returns a damaged copy of a block, and whether each row was given a wrong value. Each
    row of `copies` holds a clean row, then its damaged copy, then that mark.
    """

    features: list[Feature]
    task: Task
    classes: list[str]
    train: Rows
    eval: Rows
    model: ModelSettings = field(default_factory=ModelSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)
    rates: NoiseRates = field(default_factory=NoiseRates)
    noise: Noise | None = None
    copies: Rows | None = None
    worst: int = SWAPPED  # Rows in a worse condition than this are trained on undamaged.
    refit: bool = True  # Whether a member goes on to learn the rows that it has answered.
    timeline: Timeline | None = None
    test: Rows | None = None  # Learned last, once the model without them has been kept.
    loss: Loss = SQUARED  # Of a regression, for the standardised label.
    seed: int = 0
    log_dir: str | None = None

    @property
    def effort(self) -> Effort:
        return EFFORTS[self.model.effort]

    @property
    def held_out(self) -> list[Rows]:
        """The rows that the members answer and then learn, in that order."""
        return [self.eval, self.test] if self.test else [self.eval]

    @property
    def is_monotone(self) -> bool:
        return any(feature.monotone for feature in self.features)

    @property
    def outputs(self) -> int:
        return 1 if self.task == "regression" else len(self.classes)
