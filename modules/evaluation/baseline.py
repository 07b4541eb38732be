"""Compares a model with a release, on the test rows that neither was fitted on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ..dataset.fingerprints import RowRecord
from ..dataset.labels import targets
from ..dataset.rereading import as_read_for, unreadable_for
from ..dataset.split import held_out_by
from ..dataset.table import Table
from ..errors import quoted
from ..model.card import Card
from ..model.predictor import load_predictor
from . import rules
from .metrics import curves, metrics
from .result import Comparison, Rule
from .sums import losses, moments, sums


@dataclass(frozen=True)
class Baseline:
    version: int
    model: str
    table: Table
    fingerprints: str | None  # A release of format 1 may have only its split rule.

    def obstacle(self, table: Table) -> str | None:
        """Why the release cannot score the new data, after an accepted change."""
        old, new = self.table, table.target
        needed = {*old.identity, *(column.name for column in Card.of(self.model).inputs)}
        if changed := unreadable_for(old, table.kinds, table.contract.reread, needed):
            return (
                f"it cannot score the new data, where {quoted(changed)} is gone or has another type"
            )
        shared = {item.value for item in old.target.classes} & {item.value for item in new.classes}
        if bool(old.target.classes) != bool(new.classes) or (new.classes and len(shared) < 2):
            return "it cannot score the new data, whose label has other classes"
        return None

    def held_out(self, rows: pa.RecordBatch, table: Table) -> np.ndarray:
        """Which of the table's `test` rows, as the release reads them, it was not fitted on."""
        assert self.table.split
        if not self.fingerprints or self.table.split.by == "copies":  # Copies look all the same.
            return held_out_by(self.table.split, rows, table)
        return ~RowRecord(self.table, self.fingerprints).fitted_on(rows)

    def compare(self, batch: pa.RecordBatch, table: Table, scores: np.ndarray, card: Card) -> dict:
        """Sums for the candidate, whose `scores` are given, and for the release."""
        predictor, rows = load_predictor(self.model), as_read_for(self.table, batch)
        truth, old_truth = (targets(batch[c.label.name], c.label) for c in (card, predictor.card))
        shared = self.held_out(rows, table) & ((old_truth >= 0) | (not card.label.classes))
        if not shared.any():
            return {}
        sides = [
            (truth[shared], scores[shared], card),
            (old_truth[shared], predictor.scores(rows.filter(shared)), predictor.card),
        ]
        new, old = (losses(y, p, c.label) for y, p, c in sides)
        totals = (sums(y, p, c.decide(p), c.label, whole=True) for y, p, c in sides)
        return {self.version: (*totals, moments(new - old))}

    def verdict(
        self, shared: Any, table: Table, tolerance: float
    ) -> tuple[Comparison | None, Rule]:
        """From the merged results of `compare`."""
        if shared is None:
            obstacle = self.obstacle(table)
            why = (
                obstacle
                or "no test row is new to it. Keep the earlier split, or start a new --workspace"
            )
            message = f"Not compared with version {self.version}: {why}."
            return None, Rule(name="not_worse", passed=bool(obstacle), message=message)
        (new, old, differences), label, old_label = shared, table.target, self.table.target
        comparison = Comparison(
            rise=differences[1] / (old["loss"][1] or 1),
            rows=differences[0],
            candidate=metrics(new, label),
            baseline=metrics(old, old_label),
            curves=curves(old, old_label),
        )
        return comparison, rules.not_worse(differences, old, label, self.version, tolerance)
