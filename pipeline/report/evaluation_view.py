"""The view of a model's evaluation, for a run's report, `tabrail evaluate` and the model card."""

from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from ...modules.dataset.slices import rank_slice
from ...modules.evaluation.result import Evaluation, Scored
from . import charts
from .templating import make_title, render


class ClassRow(NamedTuple):
    name: str
    rows: int
    precision: float | None  # None if the class is never predicted.
    recall: float | None  # None if no row has it.


def render_evaluation(
    evaluation: Evaluation, at_release: Evaluation | None = None, *, subject: str = "test"
) -> Markup:
    """Renders an evaluation. `subject` says which rows were scored: "test" or "later"."""
    return render(
        "evaluation",
        e=evaluation,
        at_release=at_release,
        subject=subject,
        charts=_draw_curves(evaluation, at_release),
        dependence=_draw_dependence(evaluation),
        classes=list_classes(evaluation),
        slices=mark_slices(evaluation),
    )


def list_classes(evaluation: Evaluation) -> list[ClassRow]:
    if evaluation.label.task != "multiclass" or "confusion" not in evaluation.curves:
        return []
    matrix = np.array(evaluation.curves["confusion"])
    counts = (part.tolist() for part in (matrix.diagonal(), matrix.sum(1), matrix.sum(0)))
    return [
        ClassRow(
            name, rows, right / predicted if predicted else None, right / rows if rows else None
        )
        for name, right, rows, predicted in zip(evaluation.label.class_names, *counts, strict=True)
    ]


def mark_slices(evaluation: Evaluation) -> list[tuple[Scored, str]]:
    """Returns the slices in order. It marks each column's weakest, and those too small to judge."""
    label, marked = evaluation.label, []
    loss = "log_loss" if label.classes else label.loss.metric
    ordered = sorted(evaluation.slices, key=lambda item: rank_slice(item.key))
    for _, group in groupby(ordered, lambda item: list(dict(item.key))):
        items = list(group)
        large = [i for i in items if i.rows >= evaluation.least_slice_rows and loss in i.metrics]
        weakest = max(large, key=lambda item: item.metrics[loss].value) if len(large) > 1 else None
        for item in items:
            is_small = bool(item.key) and item.rows < evaluation.least_slice_rows
            marked.append(
                (item, "too few rows" if is_small else "weakest" if item is weakest else "")
            )
    return marked


def _draw_curves(evaluation: Evaluation, at_release: Evaluation | None) -> dict[str, Markup]:
    curves = {"this model": evaluation.curves}
    if at_release and at_release.curves:
        curves["at release"] = at_release.curves
    if evaluation.comparison:
        curves[f"version {evaluation.baseline_version}"] = evaluation.comparison.curves

    def draw(name: str, x: str, y: str, **options: Any) -> Markup:
        series = {model: (found[name][x], found[name][y]) for model, found in curves.items()}
        return charts.draw_lines(series, make_title(x), make_title(y), **options)

    drawn = {}
    if "roc" in evaluation.curves:
        on_roc, on_recall = _find_operating_points(evaluation)
        rates = "false_positive_rate", "true_positive_rate"
        drawn = {
            "ROC": draw("roc", *rates, diagonal=True, marked=on_roc),
            "Precision and recall": draw(
                "precision_recall", "recall", "precision", marked=on_recall
            ),
            "Calibration": draw("calibration", "predicted", "observed", diagonal=True, points=True),
        }
    if residuals := evaluation.curves.get("residuals"):
        title = "Predicted minus actual"
        drawn["Residuals"] = charts.draw_histogram(residuals["edges"], residuals["rows"], title)
    if pairs := evaluation.curves.get("predicted_against_actual"):
        drawn["Predicted against actual"] = charts.draw_scatter(pairs["actual"], pairs["predicted"])
    if periods := evaluation.by_time:
        loss = evaluation.label.loss_title
        drawn["Error by time"] = charts.draw_in_time(
            {part.name: part.loss for part in periods}, loss
        )
    return drawn


def _find_operating_points(evaluation: Evaluation) -> tuple[Any, Any]:
    """Returns where a binary model's threshold lies on its ROC curve, and on its other curve."""
    found = evaluation.overall
    if evaluation.label.task != "binary" or not {"precision", "recall"} <= set(found):
        return None, None
    right, wrong = evaluation.curves["confusion"][0]
    return (wrong / (right + wrong or 1), found["recall"]), (found["recall"], found["precision"])


def _draw_dependence(evaluation: Evaluation) -> dict[str, Markup]:
    """All charts share one scale, so that a column with a larger effect looks steeper."""
    answers = [v for item in evaluation.dependence for own in item.answers.values() for v in own]
    title = "Mean probability" if evaluation.label.classes else "Mean prediction"
    return {
        item.column: charts.draw_dependence(item, title, (min(answers), max(answers)))
        for item in evaluation.dependence
    }
