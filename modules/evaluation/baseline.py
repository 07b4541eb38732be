"""Compares a model with a release, on the rows and groups that neither has learned."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from ..dataset import split, storage
from ..dataset.fingerprints import RowRecord
from ..dataset.labels import encode_targets
from ..dataset.rereading import as_read_for, list_unreadable_columns, without_cells
from ..dataset.table import Table
from ..errors import quote_values
from ..model.card import Card
from ..model.predictor import load_predictor
from ..support.merging import add
from ..support.parallel import Beam
from . import rules
from .comparison import PairSums, Side, build_comparison, sum_pair, with_loss_of
from .paired import find_clusters
from .result import Comparison, Rule
from .sums import Answers

LEAST_ROWS = 30


@dataclass(frozen=True)
class Baseline:
    """A release, as new data and new models are measured against it."""

    version: int
    model: str
    record: RowRecord
    judged_model: str | None = None  # The model before it learned `test`.
    agreement: float = 1  # See `Evaluation.agreement`.

    @property
    def table(self) -> Table:
        return self.record.table

    def obstacle(self, table: Table) -> str | None:
        """Says why the release cannot score the new data, after an accepted change."""
        old = self.table
        needed = {*old.identity, *(column.name for column in Card.of(self.model).inputs)}
        if changed := list_unreadable_columns(old, table.kinds, table.contract.reread, needed):
            names = quote_values(changed)
            return f"it cannot score the new data, where {names} is gone or has another type"
        if not self.knows_label(table):
            return "it cannot score the new data, whose label has other classes"
        return None

    def knows_label(self, table: Table) -> bool:
        old, new = self.table.target.classes, table.target.classes
        shared = {item.value for item in old} & {item.value for item in new}
        return bool(old) == bool(new) and (not new or len(shared) >= 2)

    def model_before_test(self, table: Table) -> str | None:
        """Returns the release's latest model that has left out `test`, or in time its period."""
        rule, old, axis = table.split, self.table.split, table.time_axis
        if not (rule and rule.tests_latest and axis and old):
            return self.judged_model or self.model
        if self.table.time_axis != axis or old.learned_until is None:
            known = self.table.summaries.get(axis)
            earlier = known and known.percentiles and known.percentiles[-1] < rule.cuts[1]
            return self.model if earlier else None
        if old.learned_until < rule.cuts[1]:
            return self.model
        return self.judged_model if old.cuts[1] <= rule.cuts[1] else None


@dataclass(frozen=True)
class Rival:
    """A release's model, with what it takes to tell the test rows that are fair to score it on."""

    baseline: Baseline
    model: str
    learned_groups: np.ndarray | None = None  # Their hashes, under a group split.

    def compare(self, batch: pa.RecordBatch, table: Table, ours: Answers, card: Card) -> dict:
        """Returns sums for the candidate, whose answers are given, for the release and for both."""
        predictor, rows = load_predictor(self.model), as_read_for(self.baseline.table, batch)
        label = with_loss_of(predictor.card.label, card.label)
        # A column that the user has taken away, perhaps as a leak, helps neither model.
        gone = [c.name for c in predictor.card.inputs if c.name in card.other_columns]
        truth = encode_targets(batch[label.name], label)
        scores = predictor.scores(without_cells(rows, self.baseline.table, gone))
        theirs = Answers(truth, scores, predictor.card.decide(scores), ours.weights)
        fair = ~self._is_learned(batch, rows, table) & ((theirs.truth >= 0) | (not label.classes))
        if not fair.any():
            return {}
        sides = Side(ours.take(fair), card.label), Side(theirs.take(fair), label)
        return {self.baseline.version: sum_pair(*sides, find_clusters(batch.filter(fair), table))}

    def _is_learned(self, batch: pa.RecordBatch, rows: pa.RecordBatch, table: Table) -> np.ndarray:
        assert table.split
        if table.split.tests_latest:  # The model was chosen to have learned no row this late.
            return np.zeros(len(batch), bool)
        if self.learned_groups is not None:
            return np.isin(split.hash_split_keys(batch, table.split), self.learned_groups)
        return self.baseline.record.recognise(rows, may_be_old=True, judged=True).learned


def find_rival(baseline: Baseline, paths: Sequence[str], table: Table, beam: Beam) -> Rival | None:
    """Prepares a comparison on the `test` files, if one can be fair."""
    if baseline.obstacle(table) or not (model := baseline.model_before_test(table)):
        return None
    if not (table.split and table.split.by == "group"):
        return Rival(baseline, model)
    work = partial(_find_learned_groups, record=baseline.record, table=table)
    return Rival(baseline, model, np.concatenate(beam.reduce("Groups", paths, work, add)))


def _find_learned_groups(path: str, record: RowRecord, table: Table) -> list[np.ndarray]:
    """A group lies wholly in `test`, so these are all of its rows that a release can know."""
    assert table.split
    rows = storage.load([path])
    learned = record.recognise(
        as_read_for(record.table, rows), may_be_old=True, judged=True
    ).learned
    return [np.unique(split.hash_split_keys(rows, table.split)[learned])]


def judge_comparison(
    baseline: Baseline, shared: PairSums | None, table: Table, tolerance: float
) -> tuple[Comparison | None, Rule]:
    """Applies the rule `not_worse`, or says why there is no comparison.

    `shared` holds the merged results of `Rival.compare`, if there are any.
    """
    if shared is None or shared[2].rise.rows < LEAST_ROWS:
        why = _explain_no_comparison(baseline, table, shared[2].rise.rows if shared else 0)
        message = f"Not compared with version {baseline.version}: {why}."
        return None, Rule(name="not_worse", passed=True, message=message)
    comparison = build_comparison(shared, table.target, baseline.table.target)
    return comparison, rules.check_not_worse(shared[2], table, baseline.version, tolerance)


def _explain_no_comparison(baseline: Baseline, table: Table, fair_rows: int) -> str:
    if obstacle := baseline.obstacle(table):
        return obstacle
    if not baseline.model_before_test(table):
        return "it has learned the period of the test rows, and this model had not"
    unit = "in groups that are" if table.split and table.split.by == "group" else "that are"
    return f"there are {fair_rows} test rows {unit} new to it, and a comparison needs {LEAST_ROWS}"
