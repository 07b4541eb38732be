"""Trains the model, and exports it behind the transform graph."""

import json

import pyarrow as pa
from tfx.components.trainer import component

from ..modules.dataset import storage
from ..modules.dataset.ranges import Range
from ..modules.dataset.roles import could_be_times
from ..modules.dataset.table import Table
from ..modules.learning.calibration import compute_mean_loss
from ..modules.learning.training import Trained, train
from ..modules.learning.tuning import apply_hyperparameters
from ..modules.model.card import JUDGED, Card
from ..modules.model.export import export
from ..modules.preprocessing.fitting import load_graph
from ..modules.preprocessing.plan import Plan
from ..modules.settings.config import Config
from ..modules.support import files
from ..modules.support.logs import progress
from . import artifacts
from .example_validator import require_passed
from .executor import Executor
from .step import Step
from .training_job import AFTER_STOCK_TRANSFORM, SETTINGS, list_lost_noise, open_training_job


class TrainerExecutor(Executor):
    DESCRIBED_BY = "transform_graph"

    def run(self) -> None:
        require_passed(self.inputs.get("anomalies"))
        self.run_stock() if self.stock else self._train()
        self.hand_on("model")

    def _train(self) -> None:
        with (
            files.upload_afterwards(self.outputs["model_run"].uri) as logs,
            open_training_job(self, logs) as (job, encoding, table),
        ):
            if best := self.inputs.get("hyperparameters"):
                job = apply_hyperparameters(
                    job, json.loads((files.Path(best.uri) / artifacts.HYPERPARAMETERS).read_text())
                )
            trained = train(job, _show_epoch)
        graph, model = load_graph(self.inputs["transform_graph"].uri), self.outputs["model"]

        def save(stage: Trained, folder: str, learned_until: str | None) -> Card:
            card = _build_card(stage, encoding.plan, table, learned_until)
            exported = artifacts.locate_saved_model(folder)
            export(exported, graph, stage.model, job.features, card, stage.spread)
            rows, answers = stage.rows, stage.model.held_out[:, -1]
            held_out = {"answer": answers, "label": rows.y, "weight": rows.weight}
            storage.write(f"{folder}/{artifacts.HELD_OUT}", pa.record_batch(held_out))
            return card

        if trained.judged:
            save(trained.judged, f"{model.uri}/{JUDGED}", None)
        card = save(trained, model.uri, table.learned_until)
        model.set_string_custom_property("digest", card.digest)
        record = artifacts.Training(
            history=trained.history,
            best_epoch=trained.best_epoch,
            summary=trained.summary,
            members=trained.members,
        )
        files.save(self.file("model_run", artifacts.TRAINING), record)


def _show_epoch(epoch: int, epochs: int, loss: float, eval_loss: float) -> None:
    line = f"  epoch {epoch}/{epochs}: loss {loss:.4f}, eval loss {eval_loss:.4f}"
    progress.info(line, extra={"passing": True})


def _build_card(trained: Trained, plan: Plan, table: Table, learned_until: str | None) -> Card:
    card = Card(
        inputs=[column for column in table.columns if column.name in plan.kinds],
        other_columns=[name for name in table.kinds if name not in plan.kinds],
        label=table.target,
        threshold=trained.threshold,
        class_weights=trained.class_weights,
        never_negative=table.target.task == "regression"
        and table.summaries[table.target.name].percentiles[0] >= 0,
        error_ratios=trained.spread.ratios if trained.spread else [],
        eval_loss=compute_mean_loss(trained.model.held_out, trained.rows)
        * table.target.deviation**2,
        label_column=next(column for column in table.columns if column.name == table.target.name),
        weight=plan.weight,
        required=plan.required,
        learned_until=learned_until,
        ranges={
            name: Range.of(summary)
            for name in plan.names("number")
            if (summary := table.summaries[name]).distinct > 1
            and name not in [plan.time, *plan.codes, *table.partition_keys]
            and not could_be_times(summary.percentiles)
        },
        input=table.input,
        spellings={name: table.spellings[name] for name in [*plan.kinds, table.target.name]},
    )
    # The graph follows from the plan and the columns' values.
    summaries = [table.summaries[name].model_dump_json() for name in plan.kinds]
    weights = [array.tobytes() for array in trained.model.parameters()]
    card.digest = files.digest(
        card.model_dump_json(),
        plan.model_dump_json(),
        json.dumps(trained.summary),
        *summaries,
        *weights,
    )
    return card


class Trainer(Step, component.Trainer):
    EXECUTOR = TrainerExecutor
    SETTINGS = SETTINGS
    MORE_INPUTS = AFTER_STOCK_TRANSFORM
    FILLERS = {"run_fn": "tabrail.modules.learning.training.train"}
    STOCK_ARGUMENTS = ("module_file", "run_fn")

    def lost_by_stock(self, config: Config) -> list[str]:
        return list_lost_noise(config)
