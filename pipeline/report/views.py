"""Each view of an artifact, written once for the report and for notebooks."""

import functools
import json
from collections.abc import Mapping
from typing import Any

import jinja2
from markupsafe import Markup

from ...components import artifacts
from ...modules.dataset.slices import slice_name
from ...modules.dataset.table import Label, Table
from ...modules.errors import number
from ...modules.evaluation.metrics import TOP_PERCENTS
from ...modules.evaluation.result import Evaluation
from ...modules.support.files import Path
from ...modules.validation.described import Statistics
from . import charts
from .distributions import distributions

METRICS = {
    "auc": "AUC",
    "pr_auc": "PR-AUC",
    "f1": "F1",
    "rmse": "RMSE",
    "mse": "MSE",
    "mae": "MAE",
    "r2": "R²",
    "share_under": "Labels under the answer",
    "interval_coverage": "Coverage of 90% intervals",
    **{
        f"{kind}_top_{n}": f"{kind.title()} in the top {n}%"
        for kind in ("precision", "lift")
        for n in TOP_PERCENTS
    },
}
RARE = 0.4  # Of an even share. With a class that is rarer, accuracy misleads.


def headline(label: Label) -> list[str]:
    """The metrics to lead with."""
    if not label.classes:
        others = ["share_under"] if label.loss.name == "quantile" else ["rmse", "mae", "r2"]
        return list(dict.fromkeys([label.loss.metric, *others]))[:3]
    rare = min(label.class_shares) < RARE / len(label.classes)
    return ["pr_auc", "auc", "log_loss"] if rare else ["auc", "accuracy", "log_loss"]


def _words(name: str) -> str:
    return METRICS.get(name, name.replace("_", " ").capitalize())


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(
        loader=loader,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=number,
        headline=headline,
        words=_words,
        slice_name=slice_name,
        count="{:,}".format,
        percent="{:.1%}".format,
    )
    return environment


def render(template: str, **values: Any) -> Markup:
    return Markup(_templates().get_template(f"{template}.html").render(values))


def statistics_view(
    series: Mapping[str, Statistics], table: Table | None, left_out: Mapping[str, str]
) -> Markup:
    kinds = table.kinds if table else {}
    found = distributions(series, kinds)
    label = table.label.name if table and table.label else None
    roles = {
        name: "label" if name == label else left_out.get(name, "feature") for name in kinds or found
    }
    slices: dict[str, dict[str, int]] = {}
    for name, statistics in series.items():
        for dataset in statistics.datasets[1:]:
            slices.setdefault(dataset.name, {})[name] = dataset.num_examples
    return render(
        "statistics", series=list(series), columns=found, roles=roles, kinds=kinds, slices=slices
    )


def training_view(model_run: str) -> Markup:
    training = artifacts.training(model_run)
    epochs = [row["epoch"] for row in training.history]
    if not epochs:
        return render("training", training=training, chart=None)
    series = {
        name: (epochs, [row[key] for row in training.history])
        for name, key in (("train", "loss"), ("eval", "eval_loss"))
    }
    chart = charts.lines(series, "Epoch", "Loss", unit=False, points=len(epochs) < 4)
    return render("training", training=training, chart=chart, hint=fit_hint(series["eval"][1]))


def fit_hint(eval_losses: list[float]) -> str:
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


def trials_view(tuner_results: str) -> Markup:
    return render("trials", trials=json.loads((Path(tuner_results) / artifacts.TRIALS).read_text()))


def evaluation_view(evaluation: Evaluation, at_release: Evaluation | None = None) -> Markup:
    curves = {"this model": evaluation.curves}
    if at_release and at_release.curves:
        curves["at release"] = at_release.curves
    if evaluation.comparison:
        curves[f"version {evaluation.baseline_version}"] = evaluation.comparison.curves

    def chart(name: str, x: str, y: str, **options: Any) -> Markup:
        series = {model: (found[name][x], found[name][y]) for model, found in curves.items()}
        return charts.lines(series, _words(x), _words(y), **options)

    drawn = {}
    if "roc" in evaluation.curves:
        roc = recall = None
        if evaluation.label.task == "binary":  # Where the model's own threshold lies.
            found, (right, wrong) = evaluation.overall, evaluation.curves["confusion"][0]
            roc, recall = (
                (wrong / (right + wrong or 1), found["recall"]),
                (found["recall"], found["precision"]),
            )
        drawn = {
            "ROC": chart(
                "roc", "false_positive_rate", "true_positive_rate", diagonal=True, marked=roc
            ),
            "Precision and recall": chart("precision_recall", "recall", "precision", marked=recall),
            "Calibration": chart(
                "calibration", "predicted", "observed", diagonal=True, points=True
            ),
        }
    if residuals := evaluation.curves.get("residuals"):
        drawn["Residuals"] = charts.histogram(
            residuals["edges"], residuals["rows"], "Predicted minus actual"
        )
    if pairs := evaluation.curves.get("predicted_against_actual"):
        drawn["Predicted against actual"] = charts.scatter(pairs["actual"], pairs["predicted"])
    if periods := evaluation.by_time:
        loss = evaluation.label.loss_title
        drawn["Error by time"] = charts.in_time({part.name: part.loss for part in periods}, loss)
    return render("evaluation", e=evaluation, charts=drawn, at_release=at_release)
