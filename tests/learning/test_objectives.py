"""The user's say in the model: its loss, its task, monotone columns and the effort."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import QUICK, TREES
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from tabrail.components import artifacts
from tabrail.modules.dataset.task import infer_task
from tabrail.modules.loss import Loss
from tabrail.modules.model.predictor import load_predictor
from tabrail.modules.reading import Column
from tabrail.pipeline import Config, InputError, load, run

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=25)
BY_DAY = {"by": "time", "column": "day"}


def demand(rows=4000, seed=0):
    """Skewed amounts, whose mean, median and upper quantile lie far apart."""
    rng = np.random.default_rng(seed)
    price, store = rng.uniform(1, 9, rows).round(2), rng.integers(4, size=rows)
    frame = pd.DataFrame({"price": price, "store": [f"s{n}" for n in store]})
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(200, size=rows), "D")
    frame["mean"] = (1 + store) * 40 / price
    frame["units"] = rng.exponential(frame["mean"]).round(1)
    return frame


@SEEDED
@given(st.integers(0, 2**16), st.floats(0.05, 0.95))
def test_each_loss_is_scikit_learns(seed, quantile):
    rng = np.random.default_rng(seed)
    truth, values = rng.poisson(2, 50) * 1.0, rng.uniform(0.1, 5, 50)
    expected = {
        Loss(): metrics.mean_squared_error(truth, values),
        Loss(name="absolute"): metrics.mean_absolute_error(truth, values),
        Loss(name="poisson"): metrics.mean_poisson_deviance(truth, values),
        Loss(name="quantile", quantile=quantile): metrics.mean_pinball_loss(
            truth, values, alpha=quantile
        ),
    }
    for loss, mean in expected.items():
        assert loss.measure(values, truth).mean() == pytest.approx(mean)


ANSWERS = {
    "median by trees": ("absolute", np.log(2), TREES),
    "mean by networks": ("poisson", 1, QUICK),
    "quantile by networks": ({"quantile": 0.9}, np.log(10), QUICK),
    "quantile in time": ({"quantile": 0.9}, np.log(10), TREES | {"split": BY_DAY}),
    "mean in time": ("poisson", 1, TREES | {"split": BY_DAY}),
    "monotone quantile": (
        {"quantile": 0.9},
        np.log(10),
        TREES | {"columns": {"price": {"monotone": "down"}}},
    ),
}


@pytest.mark.parametrize("case", ANSWERS)
def test_the_model_answers_what_its_loss_asks_for(tmp_path, case):
    loss, ratio, more = ANSWERS[case]
    result = run(
        demand().drop(columns="mean"), label="units", loss=loss, workspace=tmp_path, **more
    )
    assert result.status == "pushed", result.reasons
    rows = demand(1000, 1)
    assert np.median(result.predict(rows).prediction / rows["mean"]) == pytest.approx(
        ratio, rel=0.17
    )


def test_a_new_loss_is_compared_by_that_loss_and_leads_the_report(tmp_path):
    rows, config = demand().drop(columns="mean"), Config(label="units", workspace=tmp_path, **TREES)
    run(rows, config)
    result = run(rows, config, loss={"quantile": 0.9})
    (rule,) = (rule for rule in result.evaluation.rules if rule.name == "not_worse")
    assert rule.message.startswith("Pinball loss at 0.9")
    assert "better than for version 1" in rule.message
    assert "Pinball loss" in result._repr_html_()
    later = load(tmp_path).evaluate(demand(3000, 2)).metrics
    assert later["share_under"] == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"label": "store", "loss": "absolute"}, "for a regression"),
        ({"label": "x", "loss": "poisson"}, "from 0 up"),
    ],
)
def test_a_loss_that_does_not_suit_the_label_is_refused(tmp_path, given, words):
    rows = demand(300).assign(x=lambda f: f.units - 5).drop(columns=["mean", "units"])
    with pytest.raises(InputError, match=words):
        run(rows, workspace=tmp_path, **given, **TREES)


RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 3000))
CELL = np.digitize(A, [-1, -0.5, -0.2, 0, 0.2, 0.5, 1]) * 3 + np.digitize(B, [-0.4, 0.4])
LABELS = {
    "a count": (RNG.poisson(np.exp(1 + A / 2)), "regression"),
    "a count that nothing predicts": (RNG.poisson(3, 3000), "regression"),
    "stars": (np.digitize(A + RNG.normal(size=3000), [-2, -1, 0, 1]) + 1, "regression"),
    "an age": ((40 + 8 * A + RNG.normal(0, 5, 3000)).round(), "regression"),
    "a price list": (RNG.choice(np.arange(5, 900, 5), 24, replace=False)[CELL], "regression"),
    "codes": (RNG.choice(np.arange(1000, 9999), 24, replace=False)[CELL], "multiclass"),
    "numbered classes": (RNG.permutation(12)[CELL // 2], "multiclass"),
    "three classes": (np.digitize(A, [-0.5, 0.5]), "multiclass"),
}


@pytest.mark.parametrize("case", LABELS)
def test_whole_numbers_are_classes_unless_their_order_means_something(case):
    values, task = LABELS[case]
    rows = pa.record_batch({"a": A, "b": B, "y": values * 1.0})
    assert infer_task(Column("y", "number", integer=True), len(set(values)), rows)[0] == task


def applicants(rows=3000, seed=0):
    """The risk falls with the rate in one stretch, which a monotone model must not follow."""
    rng = np.random.default_rng(seed)
    rate, income, branch = (
        rng.uniform(2, 20, rows),
        rng.lognormal(4, 0.5, rows),
        rng.integers(150, size=rows),
    )
    score = rate / 4 + np.sin(rate) - income / 30 + branch % 3 - 2
    frame = pd.DataFrame(
        {"rate": rate.round(2), "income": income.round(), "branch": [f"b{n}" for n in branch]}
    )
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(200, size=rows), "D")
    return frame.assign(bad=(score + rng.logistic(size=rows) > 0) * 1)


@pytest.fixture(scope="module", params=[{"by": "hash"}, BY_DAY], ids=["hash", "time"])
def monotone(request, tmp_path_factory):
    columns = {"rate": {"monotone": "up"}, "income": {"monotone": "down", "log": True}}
    workspace = tmp_path_factory.mktemp("monotone")
    result = run(
        applicants(), label="bad", workspace=workspace, columns=columns, split=request.param
    )
    assert result.metrics["auc"] > 0.78
    return load(workspace)


@SEEDED
@given(
    other=st.none() | st.floats(-50, 500),
    branch=st.none() | st.sampled_from(["b1", "b2", "b77", "unseen"]),
    day=st.none() | st.floats(1.70e9, 1.73e9),
)
def test_the_exported_model_never_moves_the_wrong_way(monotone, other, branch, day):
    predictor, steps = load_predictor(monotone.found.folder), np.linspace(-5, 250, 1500)
    for name, partner, way in ("rate", "income", 1), ("income", "rate", -1):
        fixed = {partner: (other, "float64"), "branch": (branch, "string"), "day": (day, "float64")}
        cells = {key: pa.array([value] * len(steps), kind) for key, (value, kind) in fixed.items()}
        risks = predictor.scores(pa.record_batch(cells | {name: steps}))[:, 1]
        assert (way * np.diff(risks)).min() >= -1e-6


def test_supporting_reasons_all_push_towards_the_predicted_class(monotone):
    found = monotone.explain(applicants(40, 1), supporting=True)
    towards = found.filter(like="_effect").mul(2 * found.prediction - 1, axis=0)
    assert towards.min().min() > 0
    assert towards.isna().equals(
        found.filter(regex=r"reason_\d$").isna().set_axis(towards.columns, axis=1)
    )
    assert set(found.prediction) == {0, 1}


def test_a_network_cannot_be_asked_to_be_monotone():
    with pytest.raises(ValueError, match="only trees"):
        Config(columns={"rate": {"monotone": "up"}}, model={"kind": "network"})


@pytest.mark.parametrize(("effort", "sets"), [("quick", 1), ("best", 2)])
def test_the_effort_sets_how_many_members_there_are(tmp_path, effort, sets):
    model = TREES["model"] | {"effort": effort}
    result = run(demand(1500).drop(columns="mean"), label="units", workspace=tmp_path, model=model)
    names = [
        member["name"]
        for member in artifacts.load_training(result.uri("Trainer", "model_run")).members
    ]
    assert (result.status, names.count("trees")) == ("pushed", sets)


@pytest.fixture(scope="module")
def learned_all(tmp_path_factory):
    """Two versions that have each learned `test` too, the second from twice as many rows."""
    workspace = tmp_path_factory.mktemp("all")
    config = Config(label="units", workspace=workspace, split={"learn_test": True}, **TREES)
    rows = demand().drop(columns=["mean", "day"])
    rows["price"] += np.random.default_rng(0).random(len(rows)) / 100  # No row repeats another.
    return run(rows[:2000], config), run(rows, config), rows


def test_a_model_that_learns_test_is_judged_before_it_does(learned_all):
    first, _, rows = learned_all
    test = pd.read_parquet(f"{first.uri('CsvExampleGen', 'examples')}/Split-test")
    judged = load(first.workspace.releases.judged_model(1)).predict(test).prediction
    assert first.metrics["rmse"] == pytest.approx(
        metrics.root_mean_squared_error(test.units, judged)
    )
    assert not np.allclose(load(first.config.workspace, 1).predict(test).prediction, judged)


def test_the_next_model_is_compared_with_the_judged_one_on_all_of_test(learned_all):
    _, second, _ = learned_all
    assert second.evaluation.comparison.rows == second.rows["test"]


def test_evaluate_leaves_out_the_test_rows_that_a_model_has_learned(learned_all):
    first, _, rows = learned_all
    assert load(first.config.workspace, 1).evaluate(rows).rows == pytest.approx(2000, abs=5)
