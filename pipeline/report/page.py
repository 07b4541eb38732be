"""One run as one self-contained page, built from its artifacts."""

from datetime import datetime
from typing import Any

from markupsafe import Markup

from ...components import artifacts
from ...modules.support import files
from ..lineage.record import RunRecord, StepRecord
from ..lineage.runs import run_ids
from ..lineage.store import open_store
from .views import evaluation_view, render, statistics_view, training_view, trials_view


def write_report(run: RunRecord, error: str | None = None) -> str:
    page = str(render("page", title=f"tabrail run {run.run_id}", content=_content(run, error)))
    files.write(files.Path(run.report), page)
    return page


def watched_page(watched: Any) -> str:
    """The report of `tabrail evaluate`."""
    metrics = evaluation_view(watched.result.evaluation, watched.at_release)
    content = render("watched", watched=watched, metrics=metrics)
    return str(render("page", title="tabrail evaluate", content=content))


def run_fragment(run: RunRecord) -> str:
    return str(render("fragment", content=_content(run, None)))


def _content(run: RunRecord, error: str | None) -> Markup:
    sections = {}
    if run.evaluation:
        sections["Model"] = render("rules", e=run.evaluation) + evaluation_view(run.evaluation)
    if run.uri("ExampleValidator", "anomalies", artifacts.FINDINGS):
        sections["Findings"] = render("findings", findings=run.findings)
    if uri := run.uri("StatisticsGen", "statistics"):
        series = {split: artifacts.statistics(uri, split) for split in ("train", "test")}
        if previous := _previous_statistics(run):
            series["previous run"] = artifacts.statistics(previous, "train")
        sections["Data"] = render("rows", table=run.table) + statistics_view(
            series, run.table, run.left_out
        )
    if uri := run.uri("Transform", "transform_graph", artifacts.PREVIEW):
        sections["Augmentation"] = render("augmentation", preview=artifacts.preview(uri))
    if uri := run.uri("Trainer", "model_run", artifacts.TRAINING):
        trials = run.uri("Tuner", "tuner_results", artifacts.TRIALS)
        sections["Training"] = training_view(uri) + (trials_view(trials) if trials else "")
    sections["Lineage"] = render("lineage", run=run, stages=_stages(run.steps))
    stops = [finding.summary for finding in run.findings if finding.severity == "stop"]
    started = f"{datetime.fromtimestamp(run.started):%Y-%m-%d %H:%M}"
    return render(
        "run",
        run=run,
        sections=sections,
        started=started,
        reasons=[error] if error else stops or run.reasons,
    )


def _previous_statistics(run: RunRecord) -> str | None:
    store = open_store(run.config)
    ids = run_ids(store, run.config)
    earlier = ids[: ids.index(run.run_id)][-5:]
    found = (
        RunRecord(run.config, name, store).uri("StatisticsGen", "statistics")
        for name in reversed(earlier)
    )
    return next(filter(None, found), None)


def _stages(steps: dict[str, StepRecord]) -> list[dict[str, StepRecord]]:
    """The steps by their depth in the graph that their artifacts form."""
    depths: dict[int, int] = {}
    stages: dict[int, dict[str, StepRecord]] = {}
    for name, step in steps.items():
        depth = 1 + max((depths.get(item.id, -1) for item in step.inputs.values()), default=-1)
        depths |= {item.id: depth for item in step.outputs.values()}
        stages.setdefault(depth, {})[name] = step
    return list(stages.values())
