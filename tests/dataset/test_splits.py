"""Splits whose metrics forecast the next data."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import ADULT, QUICK, TREES, examples, plain, shop

from tabrail.modules.dataset.table import Contract, Label
from tabrail.modules.dataset.trend import with_trend
from tabrail.modules.errors import InputError
from tabrail.pipeline import run

ROWS = 3000


def visits(name, spell=str):
    rng, patient = np.random.default_rng(0), np.arange(ROWS) % 400
    codes, weight, ill = rng.permutation(9000)[:400], rng.normal(size=400), rng.normal(size=400)
    pulse = (weight[patient] + rng.normal(0, 0.3, ROWS)).round(2)
    return pd.DataFrame(
        {name: list(map(spell, codes[patient])), "pulse": pulse, "y": (weight + ill > 0)[patient]}
    )


def hourly(label):
    frame = plain(ROWS).assign(at=pd.date_range("2024", periods=ROWS, freq="h"))
    return frame.assign(y=frame.a + label(frame, np.random.default_rng(0)))


def by_region():
    rng = np.random.default_rng(0)
    region, size = rng.integers(0, 40, ROWS), rng.integers(0, 500, ROWS)
    y = rng.normal(0, 3, 40)[region] + np.sin(size / 30)
    return pd.DataFrame({"where": [f"R{n}" for n in region], "size": size, "y": y})


@pytest.mark.parametrize(
    "frame, settings, by, column",
    [
        (visits("who", "P{}".format), {}, "group", "who"),
        (visits("who", int), {}, "group", "who"),
        (visits("who", int), {"drop": ["who"]}, "group", "who"),
        (hourly(lambda f, rng: rng.normal(size=ROWS).cumsum()), {}, "time", "at"),
        (
            hourly(lambda f, rng: np.sin(f["at"].dt.hour / 4) + rng.normal(size=ROWS)),
            {},
            "hash",
            None,
        ),
        (by_region(), {}, "hash", None),
        (
            plain(ROWS).assign(y=lambda f: f.a > 10, tip=lambda f: f.a.round(1)),
            {"drop": ["tip"]},
            "hash",
            None,
        ),
        (shop().rename(columns={"bought": "y"}), {}, "hash", None),
        (
            pd.read_csv(ADULT).rename(columns=lambda name: name.strip().replace("income", "y")),
            {},
            "hash",
            None,
        ),
    ],
    ids=range(9),
)
def test_auto_finds_what_makes_a_random_split_optimistic(tmp_path, frame, settings, by, column):
    table, _ = examples(frame, tmp_path, label="y", **settings)
    assert (table.split.by, table.split.column) == (by, column)
    assert sum("set split.by to hash" in note for note in table.notes) == (by != "hash")
    assert by != "group" or column not in table.usable


def patients(**columns):
    rng = np.random.default_rng(0)
    age = rng.integers(18 * 365, 91 * 365, ROWS)
    frame = pd.DataFrame({name: spell(age) for name, spell in columns.items()})
    return frame.assign(bmi=rng.normal(27, 4, ROWS).round(1), y=age / 3650 + rng.normal(size=ROWS))


def days_before(days):
    return pd.Timestamp("2024") - pd.to_timedelta(days, "D")


@pytest.mark.parametrize(
    "columns",
    [
        {"patient_age": lambda days: days // 365},
        {"customer_no_of_months": lambda days: days // 120},
        {"d1": days_before},
        {"made": lambda days: days_before(days // 6), "seen": lambda days: days_before(days % 97)},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_a_measurement_is_no_id_and_a_date_of_birth_no_time_axis(tmp_path, columns):
    table, _ = examples(patients(**columns), tmp_path, label="y")
    assert (table.split.by, table.left_out) == ("hash", {})


def test_fifty_years_of_daily_rows_are_a_time_axis(tmp_path):
    days = pd.date_range("1970", "2020")
    level = np.random.default_rng(0).normal(size=len(days)).cumsum()
    table, _ = examples(plain(len(days)).assign(day=days, y=level), tmp_path, label="y")
    assert table.time_axis == "day"


@pytest.mark.parametrize("file_of, by", [(lambda n: n // 600, "time"), (lambda n: n % 5, "hash")])
def test_files_in_date_order_are_split_by_time(tmp_path, file_of, by):
    frame = hourly(lambda f, rng: rng.normal(size=ROWS))
    for number, rows in frame.groupby(file_of):
        rows.to_csv(tmp_path / f"{number}.csv", index=False)
    result = run(tmp_path / "*.csv", label="y", workspace=tmp_path / "workspace", **TREES)
    assert result.table.split.by == by


def test_a_workspace_keeps_its_rule(tmp_path):
    frame = visits("who")
    for first in "hash", "auto":
        table, _ = examples(frame, tmp_path / first, label="y", split={"by": first})
        other = frame if first == "hash" else frame.assign(y=frame.pulse > 0)
        again, _ = examples(other, tmp_path / first / "2", Contract(split=table.split), label="y")
        assert (again.split, again.usable) == (table.split, table.usable)


def test_a_trend_is_followed_past_the_end_of_the_data(tmp_path):
    frame = hourly(lambda f, rng: np.arange(ROWS) / 2)
    result = run(frame[:2000], label="y", workspace=tmp_path, **QUICK)
    assert result.as_json()["split"] == {"by": "time", "column": "at"}
    assert result.metrics["rmse"] < 2
    assert np.abs(result.predict(frame[2000:]).prediction - frame.y[2000:]).mean() < 2
    assert 800 < result.predict(frame[:1].assign(at=None)).prediction[0] < 1050
    assert result.predict(frame[:1].assign(at="2204-01-01")).prediction[0] < 2050


@pytest.mark.parametrize(
    "curve", [np.zeros_like, lambda t: np.sin(t * 9), lambda t: np.minimum(t, 0.5)]
)
def test_a_season_or_a_rise_that_has_ended_is_no_trend(curve):
    times = np.linspace(0, 1, 1000)
    rows = pa.record_batch(
        {"t": times, "y": curve(times) + np.random.default_rng(0).normal(0, 0.1, 1000)}
    )
    assert with_trend(Label(name="y", task="regression"), "t", rows, 1).trend is None


def test_own_test_rows_are_the_test_and_never_trained_on(tmp_path):
    (tmp_path / "in").mkdir()
    plain(2000).to_csv(tmp_path / "in/train.csv", index=False)
    test = pd.concat([plain(300, seed=1), plain(2000)[:50]])
    test[list("ycba")].to_csv(tmp_path / "in/test.csv", index=False, sep=";")
    given = {"label": "y", "workspace": tmp_path / "workspace", **TREES}
    result = run(tmp_path / "in", test_data=tmp_path / "in/test.csv", **given)
    shared = len(plain(2000).merge(test.drop(columns="y").drop_duplicates()))
    assert result.table.cleaned == {"training rows that are also in test_data": shared}
    assert shared >= 50
    assert result.rows["test"] == 350
    assert result.rows["train"] == pytest.approx(1950 * 8 / 9, abs=40)
    assert (result.predict(test).prediction == test.y).mean() == result.metrics["accuracy"]
    with pytest.raises(InputError, match='test_data: "y" holds "2"'):
        run(plain(2000), test_data=test.assign(y=2), **given)
