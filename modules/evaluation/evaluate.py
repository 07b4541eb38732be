"""Scores an exported model on `test`, beside the model in service."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..dataset import storage
from ..dataset.labels import targets
from ..dataset.slices import Axis, axes, slice_rows
from ..dataset.table import Table
from ..model.card import USUAL_LEVEL, Card
from ..model.predictor import load_predictor
from ..settings.config import Config
from ..support.merging import add
from ..support.parallel import Beam
from . import breakdown, rules
from .baseline import Baseline
from .collapse import has_collapsed
from .metrics import curves, metrics
from .permutations import SAMPLE_ROWS, permute
from .result import Evaluation, Rule, Scored
from .sums import sums


def evaluate(
    paths: Sequence[str],
    table: Table,
    model: str,
    baselines: Sequence[Baseline],
    config: Config,
    beam: Beam,
) -> Evaluation:
    """The first of `baselines` is the model in service."""
    card, settings = Card.of(model), config.evaluation
    label, protected = card.label, [table.find(name, "protected") for name in config.protected]
    asked = [
        *config.slices,
        *protected,
        *(bound.slice for bound in settings.thresholds if bound.slice),
    ]
    work = partial(
        _score,
        table=table,
        model=model,
        baselines=[baseline for baseline in baselines if not baseline.obstacle(table)],
        slices=[axes(spec, table) for spec in asked],
    )
    total = beam.reduce("Score", paths, work, add)

    sliced = total.get("slices", {})
    scored = [
        Scored(key=key, rows=s["loss"][0], metrics=metrics(s, label))
        for key, s in sorted(sliced.items())
    ]
    result = Evaluation(
        label=label,
        threshold=card.threshold,
        slices=scored or [Scored(key=(), rows=0, metrics={})],
        baseline_version=baselines[0].version if baselines else None,
        compared_with=[baseline.version for baseline in baselines],
        tolerance=settings.tolerance,
        rules=[rules.finite(total["bad"], total["rows"])],
    )
    if total["bad"]:
        return result
    permuted = permute(load_predictor(model), storage.sample(paths, total["rows"], SAMPLE_ROWS))
    result.curves, result.importance, result.damage = (
        curves(sliced[()], label),
        permuted.importance,
        permuted.damage,
    )
    result.curves |= permuted.points
    result.by_file, result.by_time = (
        breakdown.by_file(total, table, label),
        breakdown.by_time(total, label),
    )
    each = {table.sources[n].path: own for n, own in total["files"].items() if result.by_file}
    each[""] = sum(total["files"].values())
    result.collapsed = [path for path in each if has_collapsed(each[path], card, len(each))]
    result.rules += rules.decision(card, result.overall)
    result.rules.append(rules.beats_constant(sliced[()], label, permuted.p_value))
    rises = {}
    for baseline in baselines:
        shared = total.get("shared", {}).get(baseline.version)
        comparison, rule = baseline.verdict(shared, table, settings.tolerance)
        if baseline is baselines[0]:
            result.comparison = comparison
            result.rules.append(rule)
        elif comparison:
            message = f"{rule.message} That is the best release since the last accepted change."
            result.rules.append(
                Rule(name="not_worse_than_best", passed=rule.passed, message=message)
            )
        if comparison and comparison.rise > 0:
            rises[baseline.version] = comparison.rise
    result.best_version = max(rises, key=rises.__getitem__, default=None)
    result.gaps = list(rules.gaps(sliced, protected, label, settings.min_slice_rows))
    result.rules += [
        *rules.thresholds(result, table, settings),
        *rules.fairness(result.gaps, protected, settings, label),
    ]
    return result


def _score(
    path: str, table: Table, model: str, baselines: list[Baseline], slices: list[tuple[Axis, ...]]
) -> dict[str, Any]:
    predictor, total = load_predictor(model), dict[str, Any]()
    card, label = predictor.card, predictor.card.label
    level, time = USUAL_LEVEL if card.error_ratios else None, breakdown.time_column(table)
    for batch in storage.read(path):
        scores, truth = predictor.scores(batch, level), targets(batch[label.name], label)
        found: dict[str, Any] = {
            "rows": len(batch),
            "bad": int((~np.isfinite(scores).all(1)).sum()),
        }
        if not found["bad"]:
            chosen = card.decide(scores)
            found["slices"] = {
                key: sums(truth[rows], scores[rows], chosen[rows], label, whole=not key)
                for key, rows in [((), np.arange(len(batch))), *slice_rows(batch, slices)]
            }
            found |= breakdown.partial_sums(batch, truth, scores, label, time)
            found["shared"] = add([{}, *(b.compare(batch, table, scores, card) for b in baselines)])
        total = add([total, found])
    return total
