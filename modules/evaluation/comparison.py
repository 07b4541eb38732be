"""Two models' answers to the same rows: their sums, and the comparison that follows from them."""

from typing import NamedTuple

import numpy as np

from ..dataset.table import Label
from .metrics import Value, Z, compute_curves, compute_metrics
from .paired import Paired
from .result import Comparison
from .sums import Answers, Sums, compute_losses, sum_answers

PairSums = tuple[Sums, Sums, Paired]
"""Mergeable sums of the candidate, of the baseline, and of the difference of their losses."""


class Side(NamedTuple):
    answers: Answers
    label: Label


def with_loss_of(label: Label, candidate: Label) -> Label:
    """Returns a baseline's label under the candidate's loss, by which both are judged."""
    return label.model_copy(update={"loss": candidate.loss})


def sum_pair(candidate: Side, baseline: Side, clusters: dict[str, np.ndarray]) -> PairSums:
    new, old = (
        compute_losses(own.truth, own.scores, label) for own, label in (candidate, baseline)
    )
    paired = Paired.of(new, old, candidate.answers.weights, clusters)
    return sum_answers(*candidate, whole=True), sum_answers(*baseline, whole=True), paired


def build_comparison(pair: PairSums, label: Label, baseline_label: Label) -> Comparison:
    (new, old, paired), baseline_label = pair, with_loss_of(baseline_label, label)
    before, rise, margin = paired.second.mean, paired.rise.mean, paired.margin(Z)
    value, low, high = (
        label.report_loss(before + change) - label.report_loss(before)
        for change in (rise, rise - margin, rise + margin)
    )
    return Comparison(
        rise=rise / (before or 1),
        difference=Value(value=value, low=low, high=high),
        rows=paired.rise.rows,
        candidate=compute_metrics(new, label),
        baseline=compute_metrics(old, baseline_label),
        curves=compute_curves(old, baseline_label),
    )
