"""Scores an exported model on `test`, beside the model in service."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ..dataset import storage
from ..dataset.slices import Axis, rank_slice, resolve_axes, slice_rows
from ..dataset.table import Table
from ..model.card import USUAL_LEVEL, Card
from ..model.predictor import load_predictor
from ..settings.config import Config
from ..support.merging import add
from ..support.parallel import Beam
from . import breakdown, rules
from .baseline import Baseline, Rival, find_rival, judge_comparison
from .dependence import measure_dependence
from .metrics import compute_curves, compute_metrics
from .paired import Paired, find_clusters
from .permutations import SAMPLE_ROWS, permute
from .result import Evaluation, Scored
from .sums import Answers, compute_losses, score_as_constant, sum_answers


@dataclass(frozen=True)
class _Job:
    table: Table
    model: str
    refitted: str | None
    rivals: list[Rival]
    slices: list[tuple[Axis, ...]]


def evaluate(
    paths: Sequence[str],
    table: Table,
    model: str,
    baselines: Sequence[Baseline],
    config: Config,
    beam: Beam,
    refitted: str | None = None,
) -> Evaluation:
    """Measures a model on the rows in `paths`, and applies the model gate's rules.

    The first of `baselines` is the version in service.

    `refitted` is the model once it has learned these rows too. It is checked, but not measured.
    """
    card, settings = Card.of(model), config.evaluation
    label, protected = card.label, [table.find(name, "protected") for name in config.protected]
    bounded = [bound.slice for bound in settings.thresholds if bound.slice]
    slices = [resolve_axes(spec, table) for spec in [*config.slices, *protected, *bounded]]
    if not label.classes:  # Every comparison is by this model's loss.
        table = table.model_copy(update={"label": label})
    rivals = [rival for b in baselines if (rival := find_rival(b, paths, table, beam))]
    job = _Job(table, model, refitted, rivals, slices)
    total = beam.reduce("Score", paths, partial(_score_file, job=job), add)

    sliced = total.get("slices", {})
    scored = [
        Scored(key=key, rows=s["loss"].rows, metrics=compute_metrics(s, label))
        for key, s in sorted(sliced.items(), key=lambda item: rank_slice(item[0]))
    ]
    result = Evaluation(
        label=label,
        threshold=card.threshold,
        slices=scored or [Scored(key=(), rows=0, metrics={})],
        baseline_version=baselines[0].version if baselines else None,
        compared_with=[baseline.version for baseline in baselines],
        tolerance=settings.tolerance,
        least_slice_rows=settings.min_slice_rows,
        rules=[rules.check_finite(total["bad"], total["rows"])],
    )
    if total["bad"]:
        return result
    sample = storage.sample(paths, total["rows"], SAMPLE_ROWS)
    permuted = permute(load_predictor(model), sample, table)
    result.curves = compute_curves(sliced[()], label) | permuted.points
    result.importance, result.damage = permuted.importance, permuted.damage
    result.dependence = measure_dependence(
        load_predictor(model), sample, table, permuted.importance
    )
    result.agreement = permuted.agreement
    result.by_file = breakdown.list_losses_by_file(total, table, label)
    result.by_time = breakdown.list_losses_by_time(total, label)
    result.rules += [
        *rules.check_decision(card, result.overall),
        *rules.check_coverage(result.slices[0]),
    ]
    forecast = total.get("against constant")
    result.rules.append(rules.check_against_constant(sliced[()], label, permuted, forecast))
    _add_comparisons(result, baselines, total["shared"], table)
    if refitted:
        result.rules.append(
            rules.check_refit(total.get("refit"), total["bad refit"], Card.of(refitted))
        )
    result.gaps = list(rules.measure_gaps(sliced, protected, label, settings.min_slice_rows))
    result.rules += [
        *rules.check_thresholds(result, table, settings),
        *rules.check_fairness(result.gaps, protected, settings, label),
    ]
    return result


def _add_comparisons(
    result: Evaluation, baselines: Sequence[Baseline], shared: dict[int, Any], table: Table
) -> None:
    rises = {}
    for baseline in baselines:
        own = shared.get(baseline.version)
        comparison, rule = judge_comparison(baseline, own, table, result.tolerance)
        if baseline is baselines[0]:
            result.comparison = comparison
            result.rules.append(rule)
        elif comparison:
            message = f"{rule.message} That is the best release since the last accepted change."
            changes = {"name": "not_worse_than_best", "message": message}
            result.rules.append(rule.model_copy(update=changes))
        if comparison and comparison.rise > 0:
            rises[baseline.version] = comparison.rise
    result.best_version = max(rises, key=rises.__getitem__, default=None)


def _score_file(path: str, job: _Job) -> dict[str, Any]:
    total: dict[str, Any] = {}
    for batch in storage.read(path):
        total = add([total, _score_batch(batch, job)])
    return total


def _score_batch(batch: pa.RecordBatch, job: _Job) -> dict[str, Any]:
    predictor, table = load_predictor(job.model), job.table
    card, label = predictor.card, predictor.card.label
    scores = predictor.scores(batch, USUAL_LEVEL if card.error_ratios else None)
    found: dict[str, Any] = {"rows": len(batch), "bad": _count_bad(scores)}
    if found["bad"]:
        return found
    answers = Answers.of(batch, scores, card)
    found["slices"] = {
        key: sum_answers(answers.take(rows), label, whole=not key)
        for key, rows in [((), np.arange(len(batch))), *slice_rows(batch, job.slices)]
        if answers.weights[rows].any()
    }
    loss = compute_losses(answers.truth, scores, label)
    found |= breakdown.sum_losses(batch, loss, answers.weights, table.date_column)
    found["shared"] = add([{}, *(r.compare(batch, table, answers, card) for r in job.rivals)])

    def pair(first: np.ndarray, second: np.ndarray) -> Paired:
        return Paired.of(first, second, answers.weights, find_clusters(batch, table))

    if table.time_axis:
        constant = compute_losses(answers.truth, score_as_constant(batch, label), label)
        found["against constant"] = pair(loss, constant)
    if job.refitted:
        later = load_predictor(job.refitted).scores(batch)
        found["bad refit"] = _count_bad(later)
        found["refit"] = pair(compute_losses(answers.truth, later, label), loss)
    return found


def _count_bad(scores: np.ndarray) -> int:
    return int((~np.isfinite(scores).all(1)).sum())
