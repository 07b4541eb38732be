"""Scores an exported model on `test`, beside the model in service."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import quoted
from ..parallel import Beam, add
from ..serving.card import Card
from ..serving.predictor import load_predictor
from ..settings.config import Config
from ..tables import storage
from ..tables.labels import targets
from ..tables.slices import Axis, axes, slice_rows
from ..tables.split import held_out_by
from ..tables.table import Table
from . import rules
from .metrics import curves, metrics
from .probes import SAMPLE_ROWS, probe
from .result import Comparison, Evaluation, Rule, Scored
from .sums import losses, moments, sums


@dataclass(frozen=True)
class Baseline:
    version: int
    model: str
    table: Table


def evaluate(
    paths: Sequence[str],
    table: Table,
    model: str,
    baseline: Baseline | None,
    config: Config,
    beam: Beam,
) -> Evaluation:
    card, settings = Card.of(model), config.evaluation
    label, protected = card.label, [table.find(name, "protected") for name in config.protected]
    asked = [
        *config.slices,
        *protected,
        *(bound.slice for bound in settings.thresholds if bound.slice),
    ]
    obstacle = baseline and _obstacle(baseline, table)
    work = partial(
        _score,
        table=table,
        model=model,
        baseline=None if obstacle else baseline,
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
        baseline_version=baseline.version if baseline else None,
        rules=[rules.finite(total["bad"], total["rows"])],
    )
    if total["bad"]:
        return result
    probes = probe(load_predictor(model), storage.sample(paths, total["rows"], SAMPLE_ROWS))
    result.curves, result.importance, result.damage = (
        curves(sliced[()], label),
        probes.importance,
        probes.damage,
    )
    result.rules.append(rules.beats_constant(sliced[()], label, probes.chance))
    if baseline and "shared" in total:
        new, old, differences = total["shared"]
        old_label = baseline.table.target
        result.comparison = Comparison(
            rows=differences[0],
            candidate=metrics(new, label),
            baseline=metrics(old, old_label),
            curves=curves(old, old_label),
        )
        result.rules.append(
            rules.not_worse(differences, old, label, baseline.version, settings.tolerance)
        )
    elif baseline:
        why = obstacle or "the split has changed, and no test row is known to be new to it"
        message = f"Not compared with version {baseline.version}: {why}."
        result.rules.append(
            Rule(
                name="not_worse", passed=bool(obstacle), message=message + RESPLIT * (not obstacle)
            )
        )
    result.gaps = list(rules.gaps(sliced, protected, label, settings.min_slice_rows))
    result.rules += [
        *rules.thresholds(result, table, settings),
        *rules.fairness(result.gaps, settings, label),
    ]
    return result


RESPLIT = " Keep the earlier split, or start a new --workspace."


def _obstacle(baseline: Baseline, table: Table) -> str | None:
    """Why the old model cannot score the new data, after an accepted change."""
    old, new = baseline.table, table.target
    needed: dict[str, str] = {column.name: column.kind for column in Card.of(baseline.model).inputs}
    needed |= old.split.columns if old.split and old.split != table.split else {}
    if changed := [name for name, kind in needed.items() if table.kinds.get(name) != kind]:
        return f"it cannot score the new data, where {quoted(changed)} is gone or has another type"
    shared = {item.value for item in old.target.classes} & {item.value for item in new.classes}
    if bool(old.target.classes) != bool(new.classes) or (new.classes and len(shared) < 2):
        return "it cannot score the new data, whose label has other classes"
    return None


def _score(
    path: str, table: Table, model: str, baseline: Baseline | None, slices: list[tuple[Axis, ...]]
) -> dict[str, Any]:
    predictor, total = load_predictor(model), dict[str, Any]()
    card, label = predictor.card, predictor.card.label
    for batch in storage.read(path):
        scores, truth = predictor.scores(batch), targets(batch[label.name], label)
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
            if baseline:
                found |= _compare(batch, table, baseline, truth, scores, card)
        total = add([total, found])
    return total


def _compare(
    batch: pa.RecordBatch,
    table: Table,
    baseline: Baseline,
    truth: np.ndarray,
    scores: np.ndarray,
    card: Card,
) -> dict[str, Any]:
    predictor = load_predictor(baseline.model)
    old_card = predictor.card
    old_truth = targets(batch[old_card.label.name], old_card.label)
    assert baseline.table.split
    shared = held_out_by(baseline.table.split, batch, table)
    if old_card.label.classes:
        shared &= old_truth >= 0
    if not shared.any():
        return {}
    sides = [
        (truth[shared], scores[shared], card),
        (old_truth[shared], predictor.scores(batch.filter(shared)), old_card),
    ]
    new, old = (losses(y, p, c.label) for y, p, c in sides)
    return {
        "shared": (
            *(sums(y, p, c.decide(p), c.label, whole=True) for y, p, c in sides),
            moments(new - old),
        )
    }
