"""Runs one TFX node inside a KFP task, and shows its results in the UI."""

import json
import re
import sys
from pathlib import Path
from typing import Any

from ....components.tfx_internals import launch_node
from ....modules.errors import DataRefused, InputError
from ....modules.registry.workspace import Workspace
from ....modules.settings.config import Config
from ....modules.support import files
from ....modules.support.logs import progress
from ...config import build_config, save_config
from ...graph import build_pipeline
from ...lineage.record import CLUSTER_PREFIX, EXIT_CODES, RunRecord
from ...lineage.store import find_pipeline_name, open_workspace
from ...notifying import notify_of_error, notify_of_run
from ...preflight import check_config, complete_config
from ...report.page import report_failure, write_report
from .checks import require_cluster_ready

LATER = (
    '<p style="font-family: sans-serif">This step passed, so the report is on a later one: the '
    "Pusher or, if it refuses the model, the Evaluator.</p>"
)


def run_step(
    node: str,
    config: str,
    run_id: str,
    data: str,
    label: str,
    epochs: int,
    seed: int,
    settings: list[str],
    **outputs: Any,
) -> None:
    """A task that is retried takes up its own execution, and does nothing if that has finished."""
    run_id, chosen = CLUSTER_PREFIX + run_id, Config.model_validate_json(config)
    try:
        if "{{" in run_id:  # Every run would have this id, and find its steps done already.
            raise InputError(
                "The run has no id of its own. tabrail needs Kubeflow Pipelines 2.5 or later."
            )
        chosen = _build_run_config(
            config, {"data": data, "label": label or None, "seed": seed}, epochs, settings
        )
        if node == "WorkspaceReader":
            check_config(chosen)
            open_workspace(chosen)
            save_config(complete_config(chosen), Workspace(chosen).config_of(run_id))
        files.remove(Workspace(chosen).error_of(run_id))  # This may be a second attempt.
        progress.info(f"Running {node} of run {run_id} in {chosen.workspace}")
        launch_node(
            build_pipeline(complete_config(chosen), find_pipeline_name(chosen)), run_id, node
        )
    except (InputError, DataRefused) as error:
        print(error, file=sys.stderr)
        if isinstance(error, InputError):  # The validator's own task has told of a stop.
            _tell_of_failure(chosen, run_id, node, error)
        sys.exit(EXIT_CODES["invalid_data"] if isinstance(error, DataRefused) else 2)
    except Exception as error:
        _tell_of_failure(chosen, run_id, node, error)
        raise
    if outputs:
        run = RunRecord(chosen, run_id)
        _publish(run, node, **outputs)
        if node == "Pusher" or run.status == "invalid_data":
            notify_of_run(run)
        # KFP shows no outputs of a failed task, so it is the task after a gate that fails.
        if node == "Pusher" and run.status == "not_blessed":
            print(run.verdict, *run.reasons, *run.next_steps, sep="\n", file=sys.stderr)
            sys.exit(EXIT_CODES["not_blessed"])


def _tell_of_failure(config: Config, run_id: str, node: str, error: Exception) -> None:
    places = [f"It is in {node} of {run_id}."]
    if report := report_failure(config, run_id, error):
        places.append(f"Report: {report}")
    notify_of_error(config, error, places)


def _build_run_config(
    fixed: str, parameters: dict[str, Any], epochs: int, settings: list[str]
) -> Config:
    def shape(config: Config) -> tuple:
        devices = config.training.accelerator, config.training.devices
        steps = config.tuning.trials > 0, config.decision is None
        return config.workspace, config.metadata, config.kubeflow, devices, steps

    config = build_config(
        json.loads(fixed) | parameters, [f"training.epochs={epochs or 'null'}", *settings]
    )
    if shape(config) != shape(Config.model_validate_json(fixed)):
        raise InputError(
            "The workspace, the database, `kubeflow`, the accelerator and whether there is a "
            "Tuner or a `decision` are part of the compiled pipeline. To change them, compile it."
        )
    require_cluster_ready(config)
    return config


def _publish(
    run: RunRecord, node: str, verdict: Any, report: Any, metrics: Any = None, curves: Any = None
) -> None:
    ended = run.status != "running"
    lines = [f"{'Stop' if f.severity == 'stop' else 'Note'}: {f.message}" for f in run.findings]
    if node != "ExampleValidator" and run.evaluation:
        lines = [f"{r.outcome.capitalize()}: {r.message}" for r in run.evaluation.rules]
    lines += run.next_steps
    title = run.verdict if ended else f"{node} passed."
    items = "".join(f"- {_escape_markdown(line)}\n" for line in lines) or "There are no findings.\n"
    Path(verdict.path).write_text(f"# {_escape_markdown(title)}\n\n{items}", encoding="utf-8")
    page = write_report(run) if ended else LATER
    Path(report.path).write_text(page, encoding="utf-8")
    if metrics is None or run.evaluation is None:
        return
    for name, value in run.metrics.items():
        metrics.log_metric(name, value)
    if roc := run.evaluation.curves.get("roc"):
        curves.log_roc_curve(
            roc["false_positive_rate"], roc["true_positive_rate"], roc["threshold"]
        )
        curves.log_confusion_matrix(
            run.evaluation.label.class_names, run.evaluation.curves["confusion"]
        )


def _escape_markdown(text: str) -> str:
    """Keeps cells and column names from being read as Markdown or HTML."""
    return re.sub(r"([\\`*_\[\]<>&|~!#])", r"\\\1", " ".join(text.split())).replace("://", "\\://")
