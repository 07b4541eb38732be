"""Each view of an artifact, written once for the report and for notebooks."""

import json
from collections.abc import Mapping

from markupsafe import Markup

from ...components import artifacts
from ...modules.dataset.canonical import format_value
from ...modules.dataset.table import SPLITS, Table
from ...modules.support.files import Path
from ...modules.validation.described import Statistics
from . import charts
from .distributions import bin_columns
from .templating import render


def render_rows(table: Table | None) -> Markup:
    return render("rows", table=table, periods=describe_periods(table) if table else {})


def describe_periods(table: Table) -> dict[str, str]:
    """Returns the times of each split under a time split, and else those of all rows."""
    name = table.time_axis or table.date_column
    if not (name and name in table.summaries and table.summaries[name].percentiles):
        return {}
    first, *_, last = table.summaries[name].percentiles
    if not (table.time_axis and table.split):
        start, end = format_value(first, "datetime"), format_value(last, "datetime")
        return {f"“{name}”": f"from {start} to {end}"}
    starts = [
        format_value(time, table.kinds[name]) for time in (first, *table.split.cuts) if time <= last
    ]
    ends = [*(f"before {start}" for start in starts[1:]), format_value(last, table.kinds[name])]
    return {split: f"from {a} to {b}" for split, a, b in zip(SPLITS, starts, ends, strict=False)}


def render_statistics(
    series: Mapping[str, Statistics], table: Table | None, left_out: Mapping[str, str]
) -> Markup:
    kinds = table.kinds if table else {}
    found = bin_columns(series, kinds)
    label = table.label.name if table and table.label else None
    roles = {
        name: "label" if name == label else left_out.get(name, "feature") for name in kinds or found
    }
    counts = {
        name: {dataset.name: dataset.num_examples for dataset in statistics.datasets[1:]}
        for name, statistics in series.items()
    }
    # Only the first series names slices, since another run may have cut its ranges elsewhere.
    slices = {
        key: {name: own[key] for name, own in counts.items() if key in own}
        for key in next(iter(counts.values()), {})
    }
    return render(
        "statistics", series=list(series), columns=found, roles=roles, kinds=kinds, slices=slices
    )


def render_training(model_run: str) -> Markup:
    training = artifacts.load_training(model_run)
    epochs = [row["epoch"] for row in training.history]
    if not epochs:
        return render("training", training=training, chart=None)
    series = {
        name: (epochs, [row[key] for row in training.history])
        for name, key in (("train", "loss"), ("eval", "eval_loss"))
    }
    chart = charts.draw_lines(series, "Epoch", "Loss", unit=False, points=len(epochs) < 4)
    return render("training", training=training, chart=chart, hint=describe_fit(series["eval"][1]))


def describe_fit(eval_losses: list[float]) -> str:
    best, last = min(eval_losses), eval_losses[-1]
    slack = 0.01 * (eval_losses[0] - best)  # Near zero, a share of the loss is only noise.
    if last > 1.03 * best + slack:
        return (
            "It overfits: the eval loss rose again after its lowest point. "
            "Try more augmentation, a smaller model or more rows."
        )
    if len(eval_losses) < 4 or eval_losses[len(eval_losses) * 3 // 4 - 1] > 1.03 * last + slack:
        return "It may underfit: the eval loss was still falling. Try more epochs or a wider model."
    return "The eval loss levelled off, with no sign of underfitting or overfitting."


def render_trials(tuner_results: str) -> Markup:
    return render("trials", trials=json.loads((Path(tuner_results) / artifacts.TRIALS).read_text()))
