"""Everything that one training run depends on."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..features import Feature, Task
from ..settings.learning import ModelSettings, NoiseRates, TrainingSettings
from .rows import Rows

Noise = Callable[[np.ndarray, NoiseRates, np.random.Generator], np.ndarray]


@dataclass(frozen=True)
class Job:
    """`noise` returns a damaged copy of a block of `train` rows. It never sees `eval`."""

    features: list[Feature]
    task: Task
    classes: list[str]
    train: Rows
    eval: Rows
    model: ModelSettings = field(default_factory=ModelSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)
    rates: NoiseRates = field(default_factory=NoiseRates)
    noise: Noise | None = None
    seed: int = 0
    log_dir: str | None = None

    @property
    def outputs(self) -> int:
        return 1 if self.task == "regression" else len(self.classes)
