import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics as sk

from tabrail.modules.dataset.table import Class, Label, Table
from tabrail.modules.evaluation import rules
from tabrail.modules.evaluation.metrics import compute_curves, compute_metrics
from tabrail.modules.evaluation.paired import Paired
from tabrail.modules.evaluation.sums import Answers, sum_answers
from tabrail.modules.support.merging import add


def scored(classes, rows, seed):
    rng = np.random.default_rng(seed)
    scores = softmax(rng.normal(0, 1.5, (rows, classes)), axis=1)
    truth = (rng.random((rows, 1)) > scores.cumsum(1)).sum(1)
    names = [Class(value=n, name=str(n), rows=1) for n in range(classes)]
    return (
        truth,
        scores,
        Label(name="y", task="binary" if classes == 2 else "multiclass", classes=names),
    )


def summed(truth, scores, label, pieces=1, whole=True, weights=None):
    weights = np.ones(len(truth)) if weights is None else weights
    answers = Answers(truth, scores, scores.argmax(1), weights)
    parts = np.array_split(np.arange(len(truth)), pieces)
    return add([sum_answers(answers.take(part), label, whole) for part in parts])


@settings(derandomize=True, deadline=None, database=None, max_examples=15)
@given(st.integers(2, 4), st.integers(300, 1000), st.floats(0.001, 1000))
def test_a_weight_counts_as_that_many_copies_of_its_row(classes, rows, scale):
    truth, scores, label = scored(classes, rows, rows)
    counts = np.random.default_rng(rows).integers(0, 5, rows)
    weighted = compute_metrics(summed(truth, scores, label, 2, weights=counts * scale), label)
    copied = compute_metrics(
        summed(truth.repeat(counts), scores.repeat(counts, axis=0), label), label
    )
    assert {name: item.value for name, item in weighted.items()} == pytest.approx(
        {name: copied[name].value for name in weighted}
    )
    assert weighted["log_loss"].high > copied["log_loss"].high  # The copies are no more evidence.


@settings(derandomize=True, deadline=None, database=None, max_examples=15)
@given(st.integers(2, 6), st.integers(300, 3000), st.integers(1, 4), st.booleans())
def test_classification_agrees_with_scikit_learn(classes, rows, pieces, whole):
    truth, scores, label = scored(classes, rows, rows)
    total, chosen = summed(truth, scores, label, pieces, whole), scores.argmax(1)
    found = {name: item.value for name, item in compute_metrics(total, label).items()}
    average = "binary" if classes == 2 else "macro"
    exact = dict(
        zip(
            ["precision", "recall", "f1"],
            sk.precision_recall_fscore_support(truth, chosen, average=average),
            strict=False,
        )
    )
    exact |= {"accuracy": sk.accuracy_score(truth, chosen), "log_loss": sk.log_loss(truth, scores)}
    assert {name: found[name] for name in exact} == pytest.approx(exact)
    hot, ranked = np.eye(classes)[truth][:, classes == 2 :], scores[:, classes == 2 :]
    assert found["auc"] == pytest.approx(sk.roc_auc_score(hot, ranked), abs=1e-4 if whole else 2e-3)
    assert found["pr_auc"] == pytest.approx(
        sk.average_precision_score(hot, ranked), abs=5e-4 if whole else 1e-2
    )
    if whole:
        assert (
            compute_curves(total, label)["confusion"] == sk.confusion_matrix(truth, chosen).tolist()
        )


def test_calibration_agrees_with_scikit_learn():
    from sklearn.calibration import calibration_curve

    truth, scores, label = scored(2, 2000, 0)
    found = compute_curves(summed(truth, scores, label), label)["calibration"]
    np.testing.assert_allclose(
        [found["observed"], found["predicted"]], calibration_curve(truth, scores[:, 1], n_bins=10)
    )


def test_regression_agrees_with_scikit_learn_far_from_zero():
    rng = np.random.default_rng(0)
    truth = rng.normal(1.7e9, 10, 500)
    guess = truth + rng.normal(1, 5, 500)
    label = Label(name="y", task="regression", mean=1.7e9, deviation=10)
    found = {
        name: item.value
        for name, item in compute_metrics(summed(truth, guess[:, None], label, 3), label).items()
    }
    mse = sk.mean_squared_error(truth, guess)
    assert found == pytest.approx(
        {
            "mse": mse,
            "rmse": mse**0.5,
            "mae": sk.mean_absolute_error(truth, guess),
            "r2": sk.r2_score(truth, guess),
        }
    )


@pytest.mark.parametrize("spread", [0, 0.02, 50])
def test_residuals_are_binned_to_their_own_scale(spread):
    label, errors = (
        Label(name="y", task="regression"),
        np.random.default_rng(0).normal(0, spread, 900),
    )
    found = compute_curves(summed(np.zeros(900), errors[:, None], label), label)["residuals"]
    assert sum(found["rows"]) >= 890
    assert len(found["edges"]) == len(found["rows"]) + 1 <= 32
    assert len(found["rows"]) >= 15 or not spread


def test_intervals_cover_the_true_value():
    true = compute_metrics(summed(*scored(2, 300_000, 0)), scored(2, 1, 0)[2])
    trials = [
        compute_metrics(summed(*scored(2, 300, seed), whole=False), scored(2, 1, 0)[2])
        for seed in range(1, 201)
    ]
    for name in "accuracy", "precision", "recall", "f1", "auc", "pr_auc", "log_loss":
        assert np.mean([t[name].low <= true[name].value <= t[name].high for t in trials]) >= 0.9, (
            name
        )


def test_a_slice_with_one_class_has_no_auc():
    truth, scores, label = scored(2, 20, 0)
    assert "auc" not in compute_metrics(summed(np.zeros_like(truth), scores, label), label)


def compared(rises, **clusters):
    old = np.full(len(rises), 0.5)
    table = Table(columns=[], summaries={}, input={}, label=scored(2, 1, 0)[2])
    return rules.check_not_worse(
        Paired.of(old + rises, old, np.ones(len(old)), clusters), table, 1, 0.005
    )


def test_rows_that_share_a_day_are_less_evidence():
    days = np.arange(400) // 40
    rises = np.where(days % 2, 0.2, -0.1)
    assert not compared(rises).passed
    assert compared(rises, day=days).passed
    assert not compared(rises + 0.2, day=days).passed


def test_great_harm_on_one_day_is_not_taken_for_noise():
    days = np.arange(400) // 40
    assert not compared(np.where(days == 3, 10.0, 0), day=days).passed


def test_a_model_is_worse_only_beyond_noise():
    noise = np.tile([0.2, -0.2], 200)
    assert compared(noise + 0.025).passed
    assert not compared(noise + 0.035).passed
    said = [compared(noise + rise).message for rise in (0.025, 0.2)]
    assert said == [
        "Log loss is 0.5250: 5.0% worse than for version 1, which is within noise on the "
        "400 rows that both held out.",
        "Log loss is 0.7000: 40% worse than for version 1, on the 400 rows that both held out.",
    ]


def test_fairness_gaps_have_a_worked_answer_and_skip_tiny_groups():
    label = scored(2, 1, 0)[2]

    def group(truth, chosen, repeats):
        return summed(np.tile(truth, repeats), np.eye(2)[np.tile(chosen, repeats)], label)

    groups = {
        "a": group([0, 0, 1, 1], [0, 1, 1, 1], 10),
        "b": group([0, 0, 1, 1], [0, 0, 0, 1], 10),
        "c": group([0], [1], 3),
    }
    found = rules.measure_gaps(
        {(("sex", name),): total for name, total in groups.items()}, ["sex"], label, 30
    )
    expected = {
        "positive_rate": 0.5,
        "false_positive_rate": 0.5,
        "false_negative_rate": 0.5,
        "error": 0,
        "calibration": 0.5,
    }
    assert {gap.rate: gap.gap for gap in found} == expected
