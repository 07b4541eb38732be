"""One run, as ML Metadata and its artifacts tell it."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ml_metadata import MetadataStore
from ml_metadata.proto import Artifact, Event, Execution

from ...components import artifacts
from ...modules.dataset.table import Table
from ...modules.errors import normalise_name
from ...modules.evaluation.result import Evaluation
from ...modules.registry.workspace import Workspace
from ...modules.settings.config import Config
from ...modules.support.files import Path, digest
from ...modules.validation.findings import Finding
from .next_steps import Outcome, list_next_steps
from .store import (
    collect_results,
    find_linked_artifacts,
    find_step_name,
    get_property,
    is_own,
    open_store,
)

EXIT_CODES = {"pushed": 0, "held": 0, "up_to_date": 0, "invalid_data": 3, "not_blessed": 4}
CLUSTER_PREFIX = "kubeflow-"
_STATUSES = {"withdrawn": "up_to_date", "overtaken": "not_blessed"}  # By the Pusher's outcome.
_FATES = {
    "in service": "has been promoted, and is in service",
    "replaced": "was in service, and has been replaced",
    "withdrawn": "has been withdrawn by a rollback",
    "pruned": "is no longer kept",
}


@dataclass(frozen=True)
class StepRecord:
    execution: Execution
    inputs: dict[str, Artifact]
    outputs: dict[str, Artifact]

    @property
    def state(self) -> str:
        """The step's state: complete, cached, failed or running."""
        return Execution.State.Name(self.execution.last_known_state).lower()

    @property
    def seconds(self) -> float:
        ended, began = (
            self.execution.last_update_time_since_epoch,
            self.execution.create_time_since_epoch,
        )
        return (ended - began) / 1000


class RunRecord:
    def __init__(self, config: Config, run_id: str, store: MetadataStore | None = None) -> None:
        self.config, self.run_id, self.workspace = config, run_id, Workspace(config)
        store = store or open_store(config)
        context = store.get_context_by_type_and_name("pipeline_run", run_id)
        executions = store.get_executions_by_context(context.id) if context else []
        executions.sort(key=lambda e: e.id)
        ids = [e.id for e in executions]
        inputs, outputs = (
            find_linked_artifacts(store, ids, Event.INPUT),
            find_linked_artifacts(store, ids, Event.OUTPUT),
        )
        self.steps = {
            find_step_name(store, e): StepRecord(e, inputs[e.id], outputs[e.id]) for e in executions
        }
        self.started = context.create_time_since_epoch / 1000 if context else 0

    def uri(self, step: str, key: str, holding: str = "") -> str | None:
        """Where an output is, unless it was never made, is pruned or lacks the file `holding`."""
        found = self._output(step, key)
        uri = found and found.state != Artifact.DELETED and self.workspace.locate(found.uri)
        return uri if uri and (Path(uri) / holding).exists() else None

    def _output(self, step: str, key: str) -> Artifact | None:
        return self.steps[step].outputs.get(key) if step in self.steps else None

    def _property(self, step: str, key: str, name: str) -> Any:
        found = self._output(step, key)
        return found and get_property(found, name)

    @cached_property
    def table(self) -> Table | None:
        return artifacts.load_table(uri) if (uri := self.uri("CsvExampleGen", "examples")) else None

    @cached_property
    def findings(self) -> list[Finding]:
        uri = self.uri("ExampleValidator", "anomalies", artifacts.FINDINGS)
        return artifacts.load_findings(uri).findings if uri else []

    @cached_property
    def evaluation(self) -> Evaluation | None:
        uri = self.uri("Evaluator", "evaluation", artifacts.EVALUATION)
        return artifacts.load_evaluation(uri) if uri else None

    @property
    def outcome(self) -> str | None:
        return self._property("Pusher", "pushed_model", "outcome")

    @cached_property
    def error(self) -> str | None:
        """The message that the run has failed with."""
        path = self.workspace.error_of(self.run_id)
        return path.read_text(encoding="utf-8") if path.exists() else None

    @property
    def served_before(self) -> int | None:
        """The version that was in service when the run began."""
        found = self._property("WorkspaceReader", "snapshot", "served_version")
        return found or self._property("Evaluator", "blessing", "baseline_version") or None

    @cached_property
    def status(self) -> str:
        """The outcome: pushed, held, up_to_date, invalid_data, not_blessed, failed or running."""
        if self.outcome:
            return _STATUSES.get(self.outcome, self.outcome)
        if self._property("ExampleValidator", "anomalies", "stopped"):
            return "invalid_data"
        if self._property("Evaluator", "blessing", "blessed") == 0:
            return "not_blessed"
        if self.error or any(step.state == "failed" for step in self.steps.values()):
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
        """Why the run has failed or was stopped, or why its model was refused."""
        if self.status == "failed" and self.error:
            return [self.error]
        if self.status == "invalid_data":
            return [finding.message for finding in self.findings if finding.severity == "stop"]
        rules = self.evaluation.rules if self.evaluation else []
        failed = [rule.message for rule in rules if not rule.passed]
        if uri := self.uri("InfraValidator", "blessing", artifacts.INFRA_MESSAGE):
            failed += filter(None, [(Path(uri) / artifacts.INFRA_MESSAGE).read_text()])
        if self.outcome == "overtaken":
            failed.append("Another model came into service meanwhile. Run again.")
        return failed

    @property
    def verdict(self) -> str:
        """What came of the run, and of its version if that has changed since."""
        if self.status in ("pushed", "held"):
            state = self.workspace.releases.states().get(self.version or 0, "pruned")
            if state != {"pushed": "in service", "held": "held"}[self.status]:
                return f"Version {self.version} {_FATES[state]}."
        if self.outcome == "withdrawn":
            return (
                f"This model is version {self.version}, which was withdrawn. It was not pushed "
                f"again; `tabrail rollback --to {self.version}` restores it."
            )
        return {
            "pushed": f"Pushed as version {self.version}.",
            "held": f"Held as version {self.version}. `tabrail promote` puts it in service.",
            "up_to_date": f"Up to date: this model is version {self.version}. Nothing was pushed.",
            "invalid_data": "Stopped by data validation. Nothing was trained or pushed.",
            "not_blessed": "The model was not blessed. Nothing was pushed.",
            "failed": "The run failed before its end.",
            "running": "The run has not finished.",
        }[self.status]

    @property
    def next_steps(self) -> list[str]:
        """After a stop, a refusal or a hold: what is in service, and the commands to go on with."""
        rules = self.evaluation.rules if self.evaluation and self.status == "not_blessed" else []
        facts = Outcome(self.run_id, self.status, self.version, self.findings, rules, self.reasons)
        return list_next_steps(facts, self.workspace)

    @property
    def rows(self) -> dict[str, int]:
        return self.table.rows if self.table else {}

    @property
    def learned_until(self) -> str | None:
        """The latest date that this run's version has learned, under a time split."""
        return self.table.learned_until if self.table and self.version else None

    @property
    def settings(self) -> dict[str, Any]:
        """What the steps were told, less the defaults, and a digest of the files' content."""
        result: dict[str, Any] = {}
        for step in self.steps.values():
            result |= json.loads(str(get_property(step.execution, "settings") or "{}"))
        hashes = [source.sha256 for source in self.table.sources] if self.table else []
        return result | {"content": digest(*hashes)[:12]}

    @cached_property
    def left_out(self) -> dict[str, str]:
        """The columns that the model does not take, each with the reason."""
        if self.table is None:
            return {}
        aside = {normalise_name(name): "protected" for name in self.settings.get("protected", [])}
        aside[normalise_name(self.settings.get("weight") or "")] = "the weight"
        found = self.table.left_out | {
            n: aside[normalise_name(n)] for n in self.table.kinds if normalise_name(n) in aside
        }
        uri = self.uri("Transform", "transform_graph", artifacts.PREVIEW)
        taken = artifacts.load_preview(uri).columns if uri else []
        return {name: why for name, why in found.items() if name not in taken}

    @property
    def notes(self) -> list[str]:
        """Remarks on how the files were read, and on what the features leave out."""
        uri = self.uri("Transform", "transform_graph", artifacts.PREVIEW)
        of_features = artifacts.load_preview(uri).notes if uri else []
        return [*(self.table.notes if self.table else []), *of_features]

    @property
    def used_columns(self) -> list[str]:
        if self.table is None:
            return []
        unused = {self.table.target.name, *self.left_out}
        return [name for name in self.table.kinds if name not in unused]

    @property
    def metrics(self) -> dict[str, float]:
        return json.loads(self._property("Evaluator", "evaluation", "metrics") or "{}")

    @property
    def results(self) -> dict[str, dict[str, Any]]:
        """The custom properties of the outputs of each component that `extend` has added."""
        return {
            n: collect_results(step.outputs)
            for n, step in self.steps.items()
            if not is_own(step.execution)
        }

    @property
    def seconds(self) -> dict[str, float]:
        return {name: step.seconds for name, step in self.steps.items()}

    @property
    def model(self) -> str | None:
        """The folder of the model that is in service or held after this run, if it went through."""
        releases = self.workspace.releases
        if self.status == "held" and self.version in releases.versions(releases.held):
            return str(releases.held / str(self.version))
        version = (
            max(releases.versions(), default=None) if self.outcome == "withdrawn" else self.version
        )
        return str(releases.model(version)) if version else None

    @property
    def report(self) -> str:
        return str(self.workspace.reports / f"{self.run_id.replace(':', '-')}.html")

    def as_json(self) -> dict[str, Any]:
        table, evaluation = self.table, self.evaluation
        rule = table and table.split
        return {
            "status": self.status,
            "run_id": self.run_id,
            "task": table and table.target.task,
            "rows": self.rows,
            "split": rule and {"by": rule.by.replace("copies", "hash"), "column": rule.column},
            "learned_until": self.learned_until,
            "cleaned": table and table.cleaned,
            "left_out": self.left_out,
            "notes": table and self.notes,
            "metrics": self.metrics,
            "next_steps": self.next_steps,
            "findings": [finding.model_dump() for finding in self.findings],
            "evaluation": evaluation
            and evaluation.model_dump(
                include={"rules", "slices", "gaps", "importance", "damage", "baseline_version"}
            ),
            "results": self.results,
            "seconds": self.seconds,
            "cached": [name for name, step in self.steps.items() if step.state == "cached"],
            "version": self.version,
            "model": self.model,
            "report": self.report,
        }

    def __repr__(self) -> str:
        return f"<Run {self.run_id}: {self.verdict}>"
