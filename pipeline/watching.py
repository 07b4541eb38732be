"""`tabrail evaluate`: a model's metrics on later labels, with a report and a record in lineage."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..modules.registry.finding import Found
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
    from ..modules.registry.monitoring import Monitoring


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
        return f"{subject} has {'not ' * (self.result.status == 'ok')}collapsed."

    def as_json(self) -> dict[str, Any]:
        found, shown = self.result, {"slices", "gaps", "importance", "by_file", "by_time"}
        return found.model_dump(include={"version", "rows", "left_out", "notes", "findings"}) | {
            "status": found.status,
            "metrics": found.metrics,
            "metrics_at_release": self.at_release and self.at_release.overall,
            "evaluation": found.evaluation.model_dump(include=shown),
            "report": self.report,
        }


def watch(data: str, config: Config, model: Found) -> Watched:
    watched = _evaluate_and_record(data, config, model)
    with quiet():
        place = [f"Report: {watched.report}"] if watched.report else []
        lines = [watched.verdict, *name_stops(watched.result.findings), *place]
        notify(config, watched.result.status, lines)
    return watched


def _evaluate_and_record(data: str, config: Config, model: Found) -> Watched:
    """Outside a workspace, or in a read-only one, there is no report and no record."""
    if not (model.version and files.is_writable(Workspace(config).root)):
        return Watched(evaluate(data, model, config))
    with quiet():
        warm_up()
        from .lineage.record import RunRecord
        from .lineage.runs import new_run_id
        from .lineage.store import open_store
        from .lineage.upkeep import record_evaluation
        from .report.page import watched_page

        workspace, store = Workspace(config), open_store(config)
    release = workspace.releases.release(model.version)
    run = RunRecord(config, release.run_id, store)
    as_released = Config.model_validate(
        {key: run.settings.get(key, []) for key in ("slices", "protected")}
    )
    same = {
        key: getattr(config, key) or getattr(as_released, key) for key in ("slices", "protected")
    }
    result = evaluate(data, model, config.model_copy(update=same))
    report = workspace.root / "reports" / f"evaluate-{new_run_id()}.html"
    watched = Watched(
        result, workspace.releases.evaluation(model.version) or run.evaluation, str(report)
    )
    files.write(report, watched_page(watched))
    record_evaluation(store, release, result, str(report))
    return watched
