"""The model card: one page about a version, for a reviewer who may not see the data."""

from collections.abc import Iterator

from ...modules.dataset.table import Table
from ...modules.errors import InputError, format_number
from ...modules.evaluation.result import Evaluation
from ...modules.model.card import Card
from ...modules.registry.model_lookup import find_version
from ...modules.registry.workspace import Workspace
from ...modules.settings.config import Config
from ...modules.support import files
from ..lineage.differences import flatten_settings
from ..lineage.history import load_history
from ..lineage.record import RunRecord
from ..lineage.store import get_property
from .evaluation_view import render_evaluation
from .templating import render, render_page
from .views import describe_periods


def write_model_card(config: Config, version: int | None) -> str:
    """Writes the card of a version, by default the one in service, and returns its path."""
    workspace = Workspace(config)
    releases, model = workspace.releases, find_version(workspace.releases, version)
    assert model.version
    version, release = model.version, releases.release(model.version)
    run, table = RunRecord(config, release.run_id), releases.table(version)
    if not (evaluation := releases.evaluation(version) or run.evaluation):
        raise InputError(f"The evaluation of version {version} has been pruned, so it has no card.")
    public = _without_rows(evaluation)
    trainer = run.steps.get("Trainer")
    content = render(
        "model_card",
        version=version,
        state=releases.states()[version],
        release=release,
        card=model.card,
        table=table,
        periods=describe_periods(table),
        e=public,
        metrics=render_evaluation(public),
        limits=list(_list_limits(model.card, table, evaluation)),
        events=[event for event in load_history(config).events if event.version == version],
        settings=flatten_settings(run.settings),
        code=trainer and get_property(trainer.execution, "code"),
    )
    path = workspace.reports / f"card-{version}.html"
    files.write(path, render_page(f"Model card, version {version}", content, links_overview=False))
    return str(path)


def _without_rows(evaluation: Evaluation) -> Evaluation:
    """Leaves out all that rests on one row or a few: the scatter plot, small slices and periods."""
    least = evaluation.least_slice_rows
    changes = {
        "curves": {k: v for k, v in evaluation.curves.items() if k != "predicted_against_actual"},
        "slices": [item for item in evaluation.slices if not item.key or item.rows >= least],
        "by_time": [part for part in evaluation.by_time if part.rows >= least],
        "by_file": [],
    }
    return evaluation.model_copy(update=changes)


def _list_limits(card: Card, table: Table, evaluation: Evaluation) -> Iterator[str]:
    rows = evaluation.slices[0].rows
    if table.time_axis:
        yield (
            f"The figures are from the latest {rows:,} rows, before the model learned them. They "
            "forecast a period like that one, and can be far off in a new season."
        )
    elif table.split and table.split.by == "group":
        name = table.split.column
        yield f'The figures are from {rows:,} rows, whose values of "{name}" were new to the model.'
    else:
        yield (
            f"The figures are from {rows:,} rows that were set aside at random. They hold only "
            "while new rows come from the same source, and the world stays as it was."
        )
    yield from (rule.message for rule in evaluation.rules if rule.doubtful)
    if small := [s for s in evaluation.slices[1:] if s.rows < evaluation.least_slice_rows]:
        yield f"Slices that have too few test rows to be judged are left out: {len(small):,}."
    if not evaluation.gaps:
        yield "Fairness has not been measured: there is no protected column with large groups."
    if damage := evaluation.damage:
        clean, blank, swap = (format_number(damage[name]) for name in ("clean", "blank", "swap"))
        yield (
            f"{card.label.loss_title} goes from {clean} to {blank} if a fifth of the cells are "
            f"empty, and to {swap} if they are wrong."
        )
    yield "A number beyond the training range is answered from what was learned near its edge."
    yield "The curves and the importance describe the model, and not what a change would cause."
