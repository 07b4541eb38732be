"""`tabrail evaluate`: a model's metrics on later labels, with a report and a record in lineage."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..modules.errors import InputError, format_number
from ..modules.registry.model_lookup import Found, find_version
from ..modules.registry.workspace import Workspace
from ..modules.settings.config import Config
from ..modules.support import files
from ..modules.support.logs import quiet
from ..modules.validation.findings import Findings
from .model import evaluate
from .notifying import name_stops, notify
from .report.drawing import warm_up

if TYPE_CHECKING:
    from ..modules.evaluation.result import Evaluation
    from ..modules.registry.late_labels import Monitoring


@dataclass(frozen=True)
class Watched:
    result: "Monitoring"
    at_release: "Evaluation | None" = None
    report: str | None = None

    @property
    def verdict(self) -> str:
        subject = f"Version {self.result.version}" if self.result.version else "The model"
        if Findings(findings=self.result.findings).misleading:
            return f"{subject} was given rows that are unlike its training data."
        if self.result.status == "out_of_bounds":
            return f"{subject} no longer meets its bounds."
        if self.result.status == "ok":
            return f"{subject} has not collapsed."
        return f"{subject} has collapsed."

    @property
    def difference(self) -> str | None:
        """Says how the loss differs from that of the version given with `--against`."""
        evaluation = self.result.evaluation
        if not (evaluation.comparison and (found := evaluation.comparison.difference)):
            return None
        other, verdict = (
            f"version {evaluation.baseline_version}",
            "These rows cannot tell them apart",
        )
        if found.high < 0 or found.low > 0:
            better = f"Version {self.result.version}" if found.high < 0 else other.capitalize()
            verdict = f"{better} is better"
        return (
            f"{evaluation.label.loss_title} minus that of {other} is {format_number(found.value)}, "
            f"with a 95% interval of {format_number(found.low)} to {format_number(found.high)}. "
            f"{verdict}."
        )

    def as_json(self) -> dict[str, Any]:
        found, shown = self.result, {"slices", "gaps", "importance", "by_file", "by_time"}
        return found.model_dump(include={"version", "rows", "left_out", "notes", "findings"}) | {
            "status": found.status,
            "metrics": found.metrics,
            "metrics_at_release": self.at_release and self.at_release.overall,
            "evaluation": found.evaluation.model_dump(include=shown),
            "comparison": self._describe_comparison(),
            "report": self.report,
        }

    def _describe_comparison(self) -> dict[str, Any] | None:
        evaluation, label = self.result.evaluation, self.result.evaluation.label
        if not ((found := evaluation.comparison) and found.difference):
            return None
        return {
            "version": evaluation.baseline_version,
            "rows": found.rows,
            "metrics": {name: item.value for name, item in found.baseline.items()},
            "loss": "log_loss" if label.classes else label.loss.metric,
            "difference": found.difference.model_dump(),
        }


def watch(data: str, config: Config, model: Found, against: int | None = None) -> Watched:
    rival = None if against is None else _find_rival(config, model, against)
    with quiet():
        watched = _evaluate_and_record(data, config, model, rival)
        place = [f"Report: {watched.report}"] if watched.report else []
        lines = [watched.verdict, *name_stops(watched.result.findings), *place]
        notify(config, watched.result.status, lines)
    return watched


def _find_rival(config: Config, model: Found, version: int) -> Found:
    if not model.version:
        raise InputError("--against needs a workspace, since a copied model has no other versions.")
    rival = find_version(Workspace(config).releases, version)
    if version == model.version:
        raise InputError(f"--against names version {version} itself. Name another one.")
    if bool(rival.card.label.classes) != bool(model.card.label.classes):
        raise InputError(f"Version {version} has another task, so the two cannot be compared.")
    return rival


def _evaluate_and_record(data: str, config: Config, model: Found, rival: Found | None) -> Watched:
    """Scores the model and, in a workspace that can be written to, reports and records it."""
    if not (model.version and files.is_writable(Workspace(config).root)):
        return Watched(evaluate(data, model, config, rival))
    warm_up()
    from .lineage.record import RunRecord
    from .lineage.runs import make_run_id
    from .lineage.store import open_store
    from .lineage.upkeep import record_evaluation
    from .report.overview import write_overview
    from .report.page import render_watched_page

    workspace, store = Workspace(config), open_store(config)
    release = workspace.releases.release(model.version)
    run = RunRecord(config, release.run_id, store)
    as_released = Config.model_validate(
        {key: run.settings.get(key, []) for key in ("slices", "protected")}
    )
    same = {
        key: getattr(config, key) or getattr(as_released, key) for key in ("slices", "protected")
    }
    result = evaluate(data, model, config.model_copy(update=same), rival)
    report = workspace.reports / f"evaluate-{make_run_id()}.html"
    watched = Watched(
        result, workspace.releases.evaluation(model.version) or run.evaluation, str(report)
    )
    files.write(report, render_watched_page(watched))
    record_evaluation(store, config, release, result, str(report))
    write_overview(config)
    return watched
