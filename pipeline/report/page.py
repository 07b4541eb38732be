"""One run as one self-contained page, built from its artifacts."""

from contextlib import suppress
from typing import Any

from markupsafe import Markup

from ...components import artifacts
from ...modules.registry.workspace import Workspace
from ...modules.settings.config import Config
from ...modules.support import files
from ...modules.validation.described import STATISTICS, Statistics
from ..lineage.record import RunRecord, StepRecord
from ..lineage.runs import record_failure
from .evaluation_view import render_evaluation
from .overview import write_overview
from .templating import render, render_page
from .views import render_rows, render_statistics, render_training, render_trials


def write_report(run: RunRecord) -> str:
    """Writes a run's report and the workspace's overview, and returns the report."""
    page = render_page(f"tabrail run {run.run_id}", _render_run(run))
    files.write(files.Path(run.report), page)
    write_overview(run.config, run.run_id)
    return page


def report_failure(config: Config, run_id: str, error: Exception) -> str | None:
    """Records a failed run and returns its report's path, if the workspace allows that."""
    with suppress(Exception):  # The first error is the one to tell, such as a full disk.
        if (workspace := Workspace(config)).exists():
            config = config.anchored().model_copy(update={"metadata": workspace.state().metadata})
            run = record_failure(config, run_id, str(error) or type(error).__name__)
            write_report(run)
            return run.report
    return None


def refresh_pages(config: Config, versions: list[int]) -> None:
    """After a promotion or a rollback, rewrites the overview and the versions' reports."""
    write_overview(config)
    for release in map(Workspace(config).releases.release, versions):
        with suppress(Exception):  # The database may be down, and the overview is right anyway.
            run = RunRecord(config, release.run_id)
            if run.evaluation and run.table:  # A pruned run could no longer fill its report.
                write_report(run)


def render_watched_page(watched: Any) -> str:
    """Renders the report of `tabrail evaluate`."""
    metrics = render_evaluation(watched.result.evaluation, watched.at_release, subject="later")
    return render_page("tabrail evaluate", render("watched", watched=watched, metrics=metrics))


def render_run_fragment(run: RunRecord) -> str:
    return str(render("fragment", content=_render_run(run)))


def _render_run(run: RunRecord) -> Markup:
    sections = {}
    if run.evaluation:
        sections["Model"] = render("rules", e=run.evaluation) + render_evaluation(run.evaluation)
    if run.uri("ExampleValidator", "anomalies", artifacts.FINDINGS):
        sections["Findings"] = render("findings", findings=run.findings)
    if uri := run.uri("StatisticsGen", "statistics"):
        series = {split: artifacts.load_statistics(uri, split) for split in ("train", "test")}
        if version := run.served_before:
            path = run.workspace.releases.records(version) / STATISTICS
            series[f"version {version}"] = Statistics.FromString(path.read_bytes())
        sections["Data"] = render_rows(run.table) + render_statistics(
            series, run.table, run.left_out
        )
    if uri := run.uri("Transform", "transform_graph", artifacts.PREVIEW):
        sections["Augmentation"] = render("augmentation", preview=artifacts.load_preview(uri))
    if uri := run.uri("Trainer", "model_run", artifacts.TRAINING):
        trials = run.uri("Tuner", "tuner_results", artifacts.TRIALS)
        sections["Training"] = render_training(uri) + (render_trials(trials) if trials else "")
    if run.steps:
        sections["Lineage"] = render("lineage", run=run, stages=_group_stages(run.steps))
    stops = [finding.summary for finding in run.findings if finding.severity == "stop"]
    state = run.workspace.releases.states().get(run.version or 0)
    return render("run", run=run, sections=sections, reasons=stops or run.reasons, state=state)


def _group_stages(steps: dict[str, StepRecord]) -> list[dict[str, StepRecord]]:
    """The steps by their depth in the graph that their artifacts form."""
    depths: dict[int, int] = {}
    stages: dict[int, dict[str, StepRecord]] = {}
    for name, step in steps.items():
        depth = 1 + max((depths.get(item.id, -1) for item in step.inputs.values()), default=-1)
        depths |= {item.id: depth for item in step.outputs.values()}
        stages.setdefault(depth, {})[name] = step
    return list(stages.values())
