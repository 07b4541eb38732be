"""Under a time split, the pushed model has learned the last row, and its figures look forward."""

import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, TREES, examples, executed, restored
from hypothesis import given, settings
from hypothesis import strategies as st

from tabrail.components import trainer
from tabrail.modules.dataset.odd_values import find_wild_dates
from tabrail.modules.dataset.sketches import QuantileSketch
from tabrail.modules.dataset.table import Contract
from tabrail.modules.learning.levels import compute_running_means
from tabrail.modules.learning.recipe import LEVEL_STEPS as STEPS
from tabrail.modules.model.card import Card
from tabrail.pipeline import Config, load, run
from tabrail.pipeline.lineage import upkeep

BY_DAY = {"by": "time", "column": "day"}
START = pd.Timestamp("2024-01-01")


def sales(first, last):
    """Ten stores' daily units. Store s0 grows from 5 to 30 on day 340, when s10 opens."""
    days, stores = (part.ravel() for part in np.mgrid[:500, :11])
    rng = np.random.default_rng(0)
    offer = rng.random(len(days)) < 0.3
    means = np.where((stores == 0) & (days >= 340), 30, 5 + 5 * stores) * (1 + offer)
    frame = pd.DataFrame(
        {
            "day": START + pd.to_timedelta(days, "D"),
            "store": [f"s{store}" for store in stores],
            "offer": offer * 1,
            "units": rng.poisson(means),
        }
    )
    return frame[(first <= days) & (days < last) & ((stores < 10) | (days >= 340))]


@pytest.fixture(scope="module")
def a_year(tmp_path_factory):
    folder = tmp_path_factory.mktemp("year")
    (folder / "live/in").mkdir(parents=True)
    sales(0, 364).to_csv(folder / "live/in/year.csv", index=False)
    places = {"data": folder / "live/in", "workspace": folder / "live/workspace"}
    config = Config(label="units", split=BY_DAY, **places, **TREES)
    assert run(config).status == "pushed"
    shutil.copytree(folder / "live", folder / "saved")
    return folder, config


@pytest.fixture
def config(a_year):
    return restored(*a_year)


def usual_forecasts(model):
    rows = sales(364, 371).query("offer == 0")
    return model.predict(rows).prediction.groupby(rows.store).mean()


def test_the_pushed_model_knows_the_last_weeks(config):
    forecasts = usual_forecasts(load(config.workspace))
    assert forecasts["s0"] == pytest.approx(30, rel=0.25)
    assert forecasts["s10"] == pytest.approx(55, rel=0.15)


def test_a_network_learns_the_last_weeks_too(tmp_path):
    given = QUICK | {"model": {"kind": "network"}, "augmentation": {"swap": 0}}
    result = run(sales(0, 364), label="units", split=BY_DAY, workspace=tmp_path, **given)
    assert usual_forecasts(result)["s10"] == pytest.approx(55, rel=0.2)


def test_the_run_and_the_card_say_up_to_when_it_has_learned(config):
    result = run(config)
    assert executed(result) == set()
    assert result.as_json()["learned_until"] == "2024-12-29"
    assert Card.of(result.model).learned_until == "2024-12-29"


def test_the_reported_error_is_that_of_a_model_that_had_not_learned_test(config):
    result = run(config)
    test = sales(0, 364)[-result.rows["test"] :]
    in_sample = np.sqrt(np.mean((result.predict(test).prediction - test.units) ** 2))
    assert result.metrics["rmse"] > 1.5 * in_sample


def test_evaluate_leaves_out_the_test_rows_that_were_learned_in_the_end(config):
    assert load(config.workspace).evaluate(sales(0, 394)).rows == len(sales(364, 394))


def test_a_retrained_model_is_judged_on_the_rows_that_came_since(config):
    sales(364, 394).to_csv(f"{config.data}/january.csv", index=False)
    result = run(config)
    assert (result.status, result.learned_until) == ("pushed", "2025-01-28")
    assert result.evaluation.comparison.rows == result.rows["test"] == 330
    in_service = load(config.workspace, 1).evaluate(sales(364, 394)).metrics["rmse"]
    assert result.evaluation.comparison.baseline["rmse"].value == pytest.approx(in_service)


@pytest.mark.parametrize("new_days", [0, 2, 30])
def test_a_worse_model_is_refused_however_few_rows_are_new(config, new_days):
    sales(0, 364 + new_days).to_csv(f"{config.data}/year.csv", index=False)
    result = run(config, columns={"store": {"levels": ["no store"]}})
    assert "not_worse" in [rule.name for rule in result.evaluation.rules if not rule.passed]


def test_a_release_that_has_learned_the_test_period_is_not_compared(config):
    result = run(config, split=BY_DAY | {"train": 6, "eval": 2, "test": 2})
    (rule,) = [rule for rule in result.evaluation.rules if rule.name == "not_worse"]
    assert rule.message.startswith("Not compared with version 1: it has learned the period")


def test_a_model_that_the_last_rows_spoil_is_not_pushed(config, monkeypatch):
    def export(folder, graph, model, *rest):
        spoiled = model if "judged" in folder else lambda x: model(x) + 3
        real(folder, graph, spoiled, *rest)

    real = trainer.export
    monkeypatch.setattr(trainer, "export", export)
    result = run(config, seed=1)
    assert [rule.name for rule in result.evaluation.rules if not rule.passed] == ["refit"]


def test_pruning_a_version_deletes_its_judged_model(config):
    second = run(config, seed=1)
    upkeep.prune(config, keep=1)
    releases = second.workspace.releases
    assert [v for v in (1, 2) if releases.judged_model(v)] == releases.versions()


def test_a_decision_is_fitted_for_both_models(tmp_path):
    frame = sales(0, 364).assign(units=lambda f: f.units > 35)
    given = {"decision": {"min_precision": 0.9}, "split": BY_DAY, **TREES}
    result = run(frame, label="units", workspace=tmp_path, **given)
    later = sales(364, 500)
    flagged = later.units[result.predict(later).prediction]
    assert (flagged > 35).mean() >= 0.9
    assert Card.of(result.workspace.releases.judged_model(1)).decision.met


def test_intervals_allow_for_a_level_that_wanders(tmp_path):
    covered = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame({"day": pd.date_range("2024", periods=2200, freq="h")})
        rows["a"] = rng.normal(size=2200).round(3)
        rows["y"] = 5 * rows.a + 0.1 * rng.normal(size=2200).cumsum() + rng.normal(0, 0.3, 2200)
        run(rows[:2000], label="y", workspace=tmp_path / str(seed), split=BY_DAY, **TREES)
        found = load(tmp_path / str(seed)).predict(rows[2000:], interval=0.9)
        covered.append(rows.y[2000:].between(found.lower, found.upper).mean())
    assert np.mean(covered) > 0.8


def test_days_of_zeros_are_named_and_not_taken_for_shuffled_labels(config):
    week = sales(364, 371)
    week.assign(units=week.units * (week.day.dt.day != 1) * (week.day.dt.day != 2)).to_csv(
        f"{config.data}/week.csv", index=False
    )
    stops = [finding for finding in run(config).findings if finding.severity == "stop"]
    assert [(f.check, f.examples) for f in stops] == [("zero_days", ["2025-01-01", "2025-01-02"])]


@pytest.mark.parametrize("typo", ["2204-03-01", "2025-09-01", "1970-01-01"])
def test_a_wild_date_is_named_with_its_line(config, typo):
    week = sales(364, 371).astype({"day": str}).reset_index(drop=True)
    week.loc[5, "day"] = typo
    week.to_csv(f"{config.data}/week.csv", index=False)
    (finding,) = [item for item in run(config).findings if item.severity == "stop"]
    assert finding.check == "wild_date"
    assert f"{typo} at {config.data}/week.csv, line 7" in finding.message


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.integers(20, 5000), st.integers(6, 2000), st.sampled_from([1, 2, 4]))
def test_honest_dates_are_not_wild(rows, days, growth):
    times = (np.random.default_rng(rows).random(rows) ** (1 / growth) * days).round()
    assert find_wild_dates(QuantileSketch.of(times)) == []


@settings(derandomize=True, deadline=None, database=None, max_examples=20)
@given(st.integers(0, 2**16), st.integers(0, STEPS - 1))
def test_a_level_never_rests_on_a_rows_own_label_or_a_later_one(seed, cut):
    rng = np.random.default_rng(seed)
    groups, steps = rng.integers(3, size=300), rng.integers(STEPS, size=300)
    known, residuals = np.maximum(steps - rng.integers(9, size=300), 0), rng.normal(size=300)
    before, after = (
        compute_running_means(groups, 3, steps, known, own, np.ones(300), 1.0)[0]
        for own in (residuals, residuals + 9 * (steps >= cut))
    )
    assert np.array_equal(before[steps <= cut], after[steps <= cut])


def test_test_stays_a_bounded_share_after_a_long_pause(tmp_path):
    first, _ = examples(sales(0, 100), tmp_path / "1", label="units", split=BY_DAY)
    contract = Contract(split=first.split, served_split=first.split)
    table, _ = examples(sales(0, 300), tmp_path / "2", contract, label="units", split=BY_DAY)
    assert table.rows == {"train": 2400, "eval": 300, "test": 300}
