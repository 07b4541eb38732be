"""One run, as ML Metadata and its artifacts tell it."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ml_metadata import MetadataStore
from ml_metadata.proto import Artifact, Event, Execution

from ..components import artifacts
from ..modules.errors import InputError, did_you_mean, name_key
from ..modules.evaluation.result import Evaluation
from ..modules.files import Path, digest
from ..modules.settings.config import Config
from ..modules.store.workspace import Workspace
from ..modules.tables.table import Table
from ..modules.validation.findings import Finding
from .metadata import linked, open_store, pipeline_name, step_name, value

EXIT_CODES = {"pushed": 0, "up_to_date": 0, "invalid_data": 3, "not_blessed": 4}
CLUSTER_PREFIX = "kubeflow-"


@dataclass(frozen=True)
class StepRecord:
    execution: Execution
    inputs: dict[str, Artifact]
    outputs: dict[str, Artifact]

    @property
    def state(self) -> str:
        """complete, cached, failed or running."""
        return Execution.State.Name(self.execution.last_known_state).lower()

    @property
    def seconds(self) -> float:
        return (
            self.execution.last_update_time_since_epoch - self.execution.create_time_since_epoch
        ) / 1000


class Run:
    """What `run` returns. In a notebook it shows itself as the report."""

    def __init__(self, config: Config, run_id: str, store: MetadataStore | None = None) -> None:
        self.config, self.run_id, self.workspace = config, run_id, Workspace(config)
        store = store or open_store(config)
        context = store.get_context_by_type_and_name("pipeline_run", run_id)
        executions = (
            sorted(store.get_executions_by_context(context.id), key=lambda e: e.id)
            if context
            else []
        )
        inputs, outputs = (
            linked(store, [e.id for e in executions], k) for k in (Event.INPUT, Event.OUTPUT)
        )
        self.steps = {
            step_name(store, e): StepRecord(e, inputs[e.id], outputs[e.id]) for e in executions
        }
        self.started = context.create_time_since_epoch / 1000 if context else 0

    def uri(self, step: str, key: str) -> str | None:
        """Where an output is, unless the step made none or it has been pruned."""
        found = self.steps[step].outputs.get(key) if step in self.steps else None
        return (
            found.uri
            if found and found.state != Artifact.DELETED and Path(found.uri).exists()
            else None
        )

    def _property(self, step: str, key: str, name: str) -> Any:
        found = self.steps[step].outputs.get(key) if step in self.steps else None
        return found and value(found, name)

    @cached_property
    def table(self) -> Table | None:
        return artifacts.table(uri) if (uri := self.uri("CsvExampleGen", "examples")) else None

    @cached_property
    def findings(self) -> list[Finding]:
        return (
            artifacts.findings(uri).findings
            if (uri := self.uri("ExampleValidator", "anomalies"))
            else []
        )

    @cached_property
    def evaluation(self) -> Evaluation | None:
        uri = self.uri("Evaluator", "evaluation")
        return (
            artifacts.evaluation(uri)
            if uri and (Path(uri) / artifacts.EVALUATION).exists()
            else None
        )

    @property
    def outcome(self) -> str | None:
        return self._property("Pusher", "pushed_model", "outcome")

    @cached_property
    def status(self) -> str:
        """pushed, up_to_date, invalid_data, not_blessed, failed or running."""
        if self.outcome:
            return {"withdrawn": "up_to_date", "overtaken": "not_blessed"}.get(
                self.outcome, self.outcome
            )
        if self._property("ExampleValidator", "anomalies", "stopped"):
            return "invalid_data"
        if self._property("Evaluator", "blessing", "blessed") == 0:
            return "not_blessed"
        if any(step.state == "failed" for step in self.steps.values()):
            return "failed"
        alive = self.run_id.startswith(CLUSTER_PREFIX) or self.workspace.active_run() == self.run_id
        return "running" if alive else "failed"

    @property
    def version(self) -> int | None:
        """The version that holds this run's model."""
        version = self._property("Pusher", "pushed_model", "pushed_version")
        return int(version) if version else None

    @property
    def reasons(self) -> list[str]:
        """Why the run was stopped, or its model refused."""
        if self.status == "invalid_data":
            return [finding.message for finding in self.findings if finding.severity == "stop"]
        failed = (
            [rule.message for rule in self.evaluation.rules if not rule.passed]
            if self.evaluation
            else []
        )
        if (uri := self.uri("InfraValidator", "blessing")) and (
            path := Path(uri) / artifacts.INFRA_MESSAGE
        ).exists():
            failed += filter(None, [path.read_text()])
        return failed + ["Another model came into service meanwhile. Run again."] * (
            self.outcome == "overtaken"
        )

    @property
    def verdict(self) -> str:
        if self.outcome == "withdrawn":
            return (
                f"This model is version {self.version}, which was withdrawn. It was not pushed "
                f"again; `tabrail rollback --to {self.version}` restores it."
            )
        return {
            "pushed": f"Pushed as version {self.version}.",
            "up_to_date": f"Up to date: this model is version {self.version}. Nothing was pushed.",
            "invalid_data": "Stopped by data validation. Nothing was trained or pushed.",
            "not_blessed": "The model was not blessed. Nothing was pushed.",
            "failed": "The run failed before its end.",
            "running": "The run has not finished.",
        }[self.status]

    @property
    def rows(self) -> dict[str, int]:
        return self.table.rows if self.table else {}

    @property
    def settings(self) -> dict[str, Any]:
        """What the steps were told, less the defaults, and a digest of the files' content."""
        result: dict[str, Any] = {}
        for step in self.steps.values():
            result |= json.loads(str(value(step.execution, "settings") or "{}"))
        hashes = [source.sha256 for source in self.table.sources] if self.table else []
        return result | {"content": digest(*hashes)[:12]}

    @cached_property
    def left_out(self) -> dict[str, str]:
        """The columns that the model does not take, each with the reason."""
        if self.table is None:
            return {}
        protected, weight = self.settings.get("protected", []), self.settings.get("weight")
        aside = {name_key(name): "protected" for name in protected} | {
            name_key(weight or ""): "the weight"
        }
        found = self.table.left_out | {
            n: aside[name_key(n)] for n in self.table.kinds if name_key(n) in aside
        }
        uri = self.uri("Transform", "transform_graph")
        taken = (
            artifacts.preview(uri).columns
            if uri and (Path(uri) / artifacts.PREVIEW).exists()
            else []
        )
        return {name: why for name, why in found.items() if name not in taken}

    @property
    def used_columns(self) -> list[str]:
        label = self.table and self.table.target.name
        return (
            [n for n in self.table.kinds if n != label and n not in self.left_out]
            if self.table
            else []
        )

    @property
    def metrics(self) -> dict[str, float]:
        return json.loads(self._property("Evaluator", "evaluation", "metrics") or "{}")

    @property
    def seconds(self) -> dict[str, float]:
        return {name: step.seconds for name, step in self.steps.items()}

    @property
    def model(self) -> str | None:
        """The folder of the model that is in service after this run, if the run went through."""
        releases = self.workspace.releases
        version = (
            max(releases.versions(), default=None) if self.outcome == "withdrawn" else self.version
        )
        return str(releases.model(version)) if version else None

    @property
    def report(self) -> str:
        return str(self.workspace.root / "reports" / f"{self.run_id.replace(':', '-')}.html")

    def as_json(self) -> dict[str, Any]:
        table, evaluation = self.table, self.evaluation
        return {
            "status": self.status,
            "run_id": self.run_id,
            "task": table and table.target.task,
            "rows": self.rows,
            "cleaned": table and table.cleaned,
            "left_out": self.left_out,
            "notes": table and table.notes,
            "metrics": self.metrics,
            "findings": [finding.model_dump() for finding in self.findings],
            "evaluation": evaluation
            and evaluation.model_dump(
                include={"rules", "slices", "gaps", "importance", "damage", "baseline_version"}
            ),
            "seconds": self.seconds,
            "cached": [name for name, step in self.steps.items() if step.state == "cached"],
            "version": self.version,
            "model": self.model,
            "report": self.report,
        }

    def predict(self, data: Any) -> Any:
        """`prediction` and `probability_<class>` for a DataFrame, an Arrow table or a path."""
        from .api import predict

        if self.model is None:
            raise InputError(f"This run has no model in service. {self.verdict}")
        return predict(data, self.model)

    def __repr__(self) -> str:
        return f"<Run {self.run_id}: {self.verdict}>"

    def _repr_html_(self) -> str:
        from .report.page import run_fragment

        return run_fragment(self)


def run_ids(store: MetadataStore, config: Config) -> list[str]:
    """This workspace's runs, from the oldest."""
    runs = sorted(store.get_contexts_by_type("pipeline_run"), key=lambda context: context.id)
    # InteractiveContext records each cell as a run, under a name that starts with the pipeline's.
    runs = [run for run in runs if not run.name.startswith(f"{pipeline_name(config)}.")]
    if config.metadata is None:
        return [context.name for context in runs]
    pipeline = store.get_context_by_type_and_name("pipeline", pipeline_name(config))
    ours = (
        {execution.id for execution in store.get_executions_by_context(pipeline.id)}
        if pipeline
        else set()
    )
    return [
        c.name for c in runs if any(e.id in ours for e in store.get_executions_by_context(c.id))
    ]


def find_run(config: Config, wanted: str | None = None) -> Run:
    """The run whose id starts with `wanted`, or the latest."""
    Workspace(config).require()
    store = open_store(config)
    ids = run_ids(store, config)
    matching = [run_id for run_id in ids if run_id.startswith(wanted or "")]
    if not matching:
        raise InputError(
            f'There is no run "{wanted}".{did_you_mean(wanted, ids)}'
            if wanted
            else "There are no runs yet."
        )
    return Run(config, matching[-1], store)
