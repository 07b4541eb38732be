"""Searches for better settings on `train` and `eval`, and publishes the best for the Trainer."""

import json
import tempfile
from typing import Any

from tfx.components.tuner import component

from ..modules.learning.tuning import tune
from ..modules.settings.config import Config
from ..modules.support import files
from ..modules.support.logs import progress
from . import artifacts
from .executor import Executor
from .step import Step
from .training_job import AFTER_STOCK_TRANSFORM, SETTINGS, list_lost_noise, open_training_job


class TunerExecutor(Executor):
    DESCRIBED_BY = "transform_graph"

    def run(self) -> None:
        self.run_stock() if self.stock else self._tune()

    def _tune(self) -> None:
        count = max(self.config.tuning.trials, 1)

        def show(trial: dict[str, Any]) -> None:
            progress.info(f"  trial {trial['trial']}/{count}: eval loss {trial['eval_loss']:.4f}")

        with open_training_job(self, None) as (job, _, _), tempfile.TemporaryDirectory() as folder:
            best, trials = tune(job, count, folder, show)
        files.write(self.file("best_hyperparameters", artifacts.HYPERPARAMETERS), json.dumps(best))
        files.write(self.file("tuner_results", artifacts.TRIALS), json.dumps(trials))


class Tuner(Step, component.Tuner):
    EXECUTOR = TunerExecutor
    SETTINGS = (*SETTINGS, "tuning")
    MORE_INPUTS = AFTER_STOCK_TRANSFORM
    FILLERS = {"tuner_fn": "tabrail.modules.learning.tuning.tune"}
    STOCK_ARGUMENTS = ("module_file", "tuner_fn")

    def lost_by_stock(self, config: Config) -> list[str]:
        return list_lost_noise(config)
