"""The figures that pages draw are those of the rows."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tabrail.modules.dataset import storage
from tabrail.modules.dataset.slices import rank_slice
from tabrail.modules.dataset.table import Class, Label
from tabrail.modules.evaluation import rules
from tabrail.modules.evaluation.metrics import Value, compute_metrics
from tabrail.modules.evaluation.result import Evaluation, Scored
from tabrail.modules.evaluation.sums import Answers, sum_answers
from tabrail.modules.model.card import Decision
from tabrail.modules.support.parallel import Threads
from tabrail.modules.validation.statistics import compute_statistics
from tabrail.pipeline.report.distributions import bin_columns
from tabrail.pipeline.report.evaluation_view import mark_slices
from tabrail.pipeline.report.templating import mark_code

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=60)
NUMBER = Label(name="y", task="regression")
# Each kind of column, with the share of its rows by which a bar may be off.
COLUMNS = {
    "few values": (
        lambda rng, n: rng.choice([1, 2, 8, 9, 10, 16], n, p=[0.01, 0.02, 0.01, 0.6, 0.3, 0.06]),
        0,
    ),
    "ages": (lambda rng, n: rng.poisson(38, n), 0),
    "constant": (lambda rng, n: np.full(n, 3), 0),
    "skewed": (lambda rng, n: rng.lognormal(0, 2, n), 0.02),
    "mostly zero": (lambda rng, n: rng.exponential(900, n).round() * (rng.random(n) < 0.1), 0.02),
    "lumpy": (lambda rng, n: np.where(rng.random(n) < 0.4, 2.5, rng.normal(size=n)), 0.02),
}


@SEEDED
@given(st.sampled_from(list(COLUMNS)), st.integers(0, 2**16), st.integers(1, 4000))
def test_the_drawn_shares_are_those_of_the_rows(tmp_path_factory, kind, seed, count):
    (draw, slack), rng, folder = (
        COLUMNS[kind],
        np.random.default_rng(seed),
        tmp_path_factory.mktemp("d"),
    )
    splits = {"train": draw(rng, count), "test": draw(rng, 1 + count // 8)}
    for name, values in splits.items():
        storage.write(f"{folder}/{name}", pa.record_batch({"x": values}))
    table = SimpleNamespace(kinds={"x": "number"}, left_out={})
    statistics = compute_statistics(
        {n: [f"{folder}/{n}"] for n in splits}, table, [], Threads([], "")
    )
    drawn = bin_columns(statistics, table.kinds)["x"]
    for name, values in splits.items():
        own = np.bincount(np.searchsorted(drawn.cuts, values), minlength=len(drawn.bins))
        assert drawn.shares[name] == pytest.approx(own / len(values), abs=slack + 1e-9)


@SEEDED
@given(st.integers(0, 2**16), st.integers(2, 60))
def test_the_interval_of_the_rmse_is_never_under_that_of_the_mae(seed, count):
    errors, zeros = np.random.default_rng(seed).standard_cauchy(count), np.zeros(count)
    found = compute_metrics(
        sum_answers(Answers(zeros, errors[:, None], zeros, zeros + 1), NUMBER, False), NUMBER
    )
    assert found["rmse"].low >= found["mae"].low - 1e-9
    assert found["rmse"].high >= found["mae"].high - 1e-9


def test_rows_without_a_positive_one_have_no_recall_and_no_precision():
    label = Label(name="y", task="binary", classes=[Class(value=n, name=n, rows=1) for n in "01"])
    negative = np.zeros(5, int)
    answers = Answers(negative, np.tile([0.9, 0.1], (5, 1)), negative, np.ones(5))
    assert set(compute_metrics(sum_answers(answers, label, False), label)) == {
        "accuracy",
        "log_loss",
        "calibration_error",
    }


@pytest.mark.parametrize(("precision", "outcome"), [(0.86, "passed"), (0.81, "note")])
def test_a_precision_under_its_goal_is_not_shown_as_passed(precision, outcome):
    goal = Decision(goal="a precision of at least 0.85", met=True, least={"precision": 0.85})
    (rule,) = rules.check_decision(
        SimpleNamespace(decision=goal, threshold=0.7), {"precision": precision}
    )
    assert rule.outcome == outcome


@pytest.mark.parametrize(
    "values",
    [
        ["-10", "-2", "2", "2.5", "10", "(missing)"],
        ["under 9", "9 to under 25", "25 to under 100", "100 and over"],
        ["mon", "tue", "sat"],
        ["2023-12-01", "2024-02-01", "2024-10-01"],
        ["north", "store 2", "store 10"],
    ],
)
def test_slices_come_in_their_natural_order(values):
    assert sorted(sorted(values), key=lambda value: rank_slice((("x", value),))) == values


def test_the_weakest_slice_is_chosen_among_those_that_are_large_enough():
    def score(value, rows, rmse):
        key = (("x", value),) if value else ()
        return Scored(key=key, rows=rows, metrics={"rmse": Value(value=rmse, low=0, high=9)})

    slices = [score("", 205, 2), score("a", 100, 1), score("b", 100, 2), score("c", 5, 8)]
    marked = mark_slices(Evaluation(label=NUMBER, threshold=None, slices=slices))
    assert [mark for _, mark in marked] == ["", "", "weakest", "too few rows"]


def test_a_command_is_shown_as_code_and_a_cell_stays_as_it_is():
    shown = mark_code('It holds "`<b>`". Run `tabrail run <x>`.')
    assert shown == "It holds &#34;`&lt;b&gt;`&#34;. Run <code>tabrail run &lt;x&gt;</code>."
