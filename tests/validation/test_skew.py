"""What accepting clears, and what a model says of rows that are unlike its own data."""

import gzip
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import TREES, restored
from tfx.orchestration import metadata, pipeline
from tfx.orchestration.local.local_dag_runner import LocalDagRunner

from tabrail.components import BulkInferrer
from tabrail.modules.registry.accepting import accept
from tabrail.modules.registry.pushing import promote
from tabrail.modules.registry.workspace import Workspace
from tabrail.pipeline import Config, InputError, SkewError, SkewWarning, load, run


def month(seed, rows=900):
    rng = np.random.default_rng(seed)
    start = pd.Timestamp("2024-01-01", tz="America/New_York")
    times = start + pd.to_timedelta(rng.integers(0, 300 * 1440, rows), "min")
    price, area = rng.lognormal(3, 0.4, rows).round(2), rng.uniform(30, 150, rows).round(1)
    return pd.DataFrame(
        {
            "at": [time.isoformat() for time in times],
            "price": price,
            "area": area,
            "plan": rng.choice(["basic", "plus"], rows),
            "street": [f"s{n}" for n in rng.zipf(1.6, rows)],
            "y": (area + 2 * price + 40 * (times.hour < 8) + rng.normal(0, 8, rows)).round(1),
        }
    )


@pytest.fixture(scope="module")
def three_months(tmp_path_factory):
    folder = tmp_path_factory.mktemp("skew")
    (folder / "live/in").mkdir(parents=True)
    for number in range(3):
        month(number).to_csv(folder / f"live/in/m{number}.csv", index=False)
    places = {"data": folder / "live/in", "workspace": folder / "live/workspace"}
    config = Config(label="y", split={"by": "hash"}, **places, **TREES)
    assert run(config).status == "pushed"
    shutil.copytree(folder / "live", folder / "saved")
    return folder, config


@pytest.fixture
def config(three_months):
    return restored(*three_months)


def check(config, new=None):
    if new is not None:
        new.to_csv(f"{config.data}/new.csv", index=False)
    return run(config, extend="helpers.data_steps")


def stops(config, new=None):
    return [(f.check, f.column) for f in check(config, new).findings if f.severity == "stop"]


def in_cents(frame, rows=slice(None)):
    frame.loc[rows, "price"] *= 100
    return frame


def misjoined(frame, rows):
    frame.loc[rows, "y"] = np.roll(frame.y.loc[rows], 1)
    return frame


@pytest.mark.parametrize("rows", [slice(600, None), slice(None, None, 3)])
def test_a_changed_unit_in_a_third_of_a_file_stops(config, rows):
    assert stops(config, in_cents(month(9), rows)) == [("changed_unit", "price")]


@pytest.mark.parametrize("rows", [slice(600, None), slice(None, None, 3)])
def test_misjoined_labels_in_a_third_of_a_file_stop(config, rows):
    assert stops(config, misjoined(month(9), rows)) == [("collapse", "y")]


def test_accepting_clears_only_what_was_shown(config):
    new = misjoined(month(9), slice(None)).assign(plan=lambda f: f.plan + " 2025")
    assert stops(config, new) == [("unknown_categories", "plan")]
    accept(config)
    assert stops(config) == [("collapse", "y")]
    accept(config)
    assert stops(config) == []


def test_skew_is_judged_against_the_version_that_answers(config):
    stops(config, in_cents(month(9)))
    accept(config)
    model = load(config.workspace)
    assert len(model.predict(month(8))) == 900
    with pytest.raises(SkewError, match="price"):
        model.predict(in_cents(month(8)))


def test_a_version_that_was_held_before_an_acceptance_is_not_promoted(config):
    assert run(config, release={"approval": "manual"}, seed=1).status == "held"
    stops(config, in_cents(month(9)))
    accept(config)
    with pytest.raises(InputError, match="schema accept"):
        promote(Workspace(config), None)


def test_the_answers_can_be_had_in_spite_of_skew(config):
    with pytest.warns(SkewWarning, match="unit"):
        answers = load(config.workspace).predict(in_cents(month(8)), allow_skew=True)
    assert len(answers) == 900


def test_evaluate_names_a_changed_unit(config):
    found = load(config.workspace).evaluate(in_cents(month(8)))
    assert (found.status, found.findings[0].check) == ("collapsed", "changed_unit")


def test_the_bulk_inferrer_fails_on_a_changed_unit(config, tmp_path):
    in_cents(month(8)).to_csv(tmp_path / "rows.csv", index=False)
    step = BulkInferrer(config=config.model_copy(update={"data": str(tmp_path / "rows.csv")}))
    store = metadata.sqlite_metadata_connection_config(str(tmp_path / "store"))
    with pytest.raises(SkewError, match="price"):
        LocalDagRunner().run(pipeline.Pipeline("score", str(tmp_path), store, [step]))


def test_times_that_have_lost_their_offset_are_skew(config):
    with pytest.raises(SkewError, match="with an offset"):
        load(config.workspace).predict(month(8).assign(at=lambda f: f["at"].str[:19]))


def test_a_time_in_utc_is_not_taken_for_a_local_one(config):
    with pytest.raises(InputError, match="local time"):
        load(config.workspace).predict(month(8, 1).assign(at="2024-03-01T12:00:00Z"))


def test_the_local_hour_counts_in_any_zone_and_any_form(config):
    rows, model = month(8, 1), load(config.workspace)
    times = ["2024-03-01T05:00:00-05:00", "1 Mar 2024 05:00 +09:00", "2024-03-01T12:00:00+02:00"]
    times.append(pd.Timestamp("2024-03-01 05:00", tz="Asia/Tokyo"))
    night, far_night, noon, typed = (model.predict(rows.assign(at=t)).prediction[0] for t in times)
    assert night == far_night == typed
    assert night - noon == pytest.approx(40, abs=12)


def test_a_far_value_gets_a_warning_and_an_interval_that_holds_it(config):
    rows = month(8, 200)
    rows.loc[0, "y"] += 400 - rows.area[0]
    rows.loc[0, "area"] = 400
    with pytest.warns(SkewWarning, match="far outside"):
        answers = load(config.workspace).predict(rows, interval=0.9)
    assert answers.upper[0] > rows.y[0]
    assert (answers.upper - answers.lower)[1:].max() < 150


def test_sound_rows_with_their_usual_unseen_categories_get_no_warning(config):
    rows = month(8)
    assert (~rows.street.isin(pd.concat(map(month, range(3))).street)).mean() > 0.01
    with warnings.catch_warnings(action="error", category=SkewWarning):
        load(config.workspace).predict(rows)


def test_a_file_that_is_delivered_twice_counts_once(config):
    with gzip.open(f"{config.data}/again.csv.gz", "wt") as file:
        month(1)[::-1].to_csv(file, index=False)
    result = check(config)
    assert sum(result.rows.values()) == 2700
    assert '"again.csv.gz" holds the same rows as "m1.csv". They count once.' in result.notes


def test_a_file_that_has_vanished_is_named(config):
    shutil.move(f"{config.data}/m1.csv", f"{config.data}/../m1.csv")
    (finding,) = check(config).findings
    assert '"m1.csv" is gone' in finding.message
