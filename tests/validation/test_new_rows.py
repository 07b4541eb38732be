"""The data gate on a folder that grows, and on a file that does."""

import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import TREES, examples, plain, restored, tabrail
from hypothesis import given, settings
from hypothesis import strategies as st

from tabrail.modules.dataset.file_sample import NEW_IN_FILE, OF_FILE, OF_NEW, FileSample, Sizes
from tabrail.modules.dataset.odd_values import find_wild_labels
from tabrail.modules.dataset.sketches import QuantileSketch
from tabrail.modules.registry import accepting
from tabrail.modules.validation import learnable
from tabrail.pipeline import Config, run

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul"]


def month(number, rows=600):
    """It gets warmer, two months have been dry, and each file names its own month."""
    rng, frame = np.random.default_rng(number), plain(rows, seed=number)
    return frame.assign(
        day=pd.Timestamp(2024, number + 1, 1) + pd.to_timedelta(rng.integers(0, 28, rows), "D"),
        month=MONTHS[number],
        celsius=rng.normal(1 + 5 * number, 4, rows).round(1),
        rain=rng.exponential(2, rows).round(1) * (rng.random(rows) < 0.3) * (number not in (1, 2)),
        y=(20 * frame.a + frame.b + rng.normal(0, 5, rows)).round(1),
    )


@pytest.fixture(scope="module")
def five_months(tmp_path_factory):
    folder = tmp_path_factory.mktemp("months")
    (folder / "live/in").mkdir(parents=True)
    for number in range(5):
        month(number).to_csv(folder / f"live/in/{MONTHS[number]}.csv", index=False)
    config = Config(
        data=folder / "live/in", label="y", workspace=folder / "live/workspace", **TREES
    )
    first = run(config)
    assert first.status == "pushed"
    assert not first.findings
    shutil.copytree(folder / "live", folder / "saved")
    return folder, config


@pytest.fixture
def config(five_months):
    return restored(*five_months)


def findings(config):
    result = run(config, extend="helpers.data_steps")
    return [
        (f.severity, f.check, f.column, [path.rpartition("/")[2] for path in f.files])
        for f in result.findings
    ]


FAULTS = {
    "zero labels": (lambda f: f.assign(y=0), "gone_constant", ["y"]),
    "kelvins": (lambda f: f.assign(celsius=f.celsius + 273.15), "changed_unit", ["celsius"]),
    "gaps": (lambda f: f.assign(b=f.b.where(f.index % 3 == 0)), "missing_jump", ["b"]),
    "recoded": (lambda f: f.assign(c=f.c + "2"), "unknown_categories", ["c"]),
    "swapped": (lambda f: f.assign(a=f.b, b=f.a), "swapped_columns", ["a", "b"]),
    "shuffled": (lambda f: f.assign(y=f.y[::-1].to_numpy()), "collapse", ["y"]),
    "typo": (lambda f: f.assign(y=f.y.mask(f.index == 7, 1e9)), "wild_label", ["y"]),
    "totals": (
        lambda f: f.assign(y=f.y.mask(f.index == 7, f.y.drop(7).sum())),
        "row_of_totals",
        ["y"],
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_one_new_file_is_stopped_by_name_until_it_is_accepted(config, fault):
    plant, check, columns = FAULTS[fault]
    plant(month(5)).to_csv(f"{config.data}/jun.csv", index=False)
    month(6, rows=3000).to_csv(f"{config.data}/jul.csv", index=False)
    stops = [found for found in findings(config) if found[0] == "stop"]
    assert stops == [("stop", check, column, ["jun.csv"]) for column in columns]
    assert "jun.csv" in accepting.accept(config)[0]
    assert not [found for found in findings(config) if found[0] == "stop"]


def test_a_new_season_a_dry_month_and_many_small_files_raise_nothing(config):
    june = month(5, rows=4000).assign(rain=0)
    for number in range(200):
        june[number::200].to_csv(f"{config.data}/jun-{number}.csv", index=False)
    assert [found for found in findings(config) if found[0] == "stop"] == []


def test_a_season_that_spares_the_tail_is_no_changed_unit(tmp_path):
    """Lead times are long in summer and short in winter, but some guests always book early."""

    def land(number, usual, unit=1):
        rng = np.random.default_rng(number)
        lead = np.where(rng.random(1000) < 0.1, rng.uniform(0, 400, 1000), usual)
        lead = (lead * rng.exponential(size=1000) * unit).round(2)
        plain(1000, number).assign(lead=lead).to_csv(tmp_path / f"{number}.csv", index=False)

    config = Config(data=tmp_path / "*.csv", label="y", workspace=tmp_path / "w", **TREES)
    for number, usual in enumerate([150, 100, 60, 40]):
        land(number, usual)
    run(config)
    land(4, 12)
    assert [found for found in findings(config) if found[0] == "stop"] == []
    land(4, 80, unit=1 / 7)
    assert ("stop", "changed_unit", "lead", ["4.csv"]) in findings(config)


def test_a_sound_month_raises_no_warning_either(config):
    month(5).to_csv(f"{config.data}/jun.csv", index=False)
    assert [found for found in findings(config) if found[2] != "celsius"] == []


def test_rows_that_are_added_to_a_file_or_relabelled_are_new(config):
    path = f"{config.data}/may.csv"
    more = month(5, rows=60).assign(a=lambda f: f.a * 10)
    pd.concat([more, month(4)]).sample(frac=1, random_state=0).to_csv(path, index=False, sep=";")
    assert ("stop", "changed_unit", "a", ["may.csv"]) in findings(config)
    month(4).assign(y=lambda f: f.y[::-1].to_numpy()).to_csv(path, index=False)
    assert ("stop", "collapse", "y", ["may.csv"]) in findings(config)


def test_check_sees_shuffled_labels_and_predict_exits_3_on_a_changed_unit(config, tmp_path):
    def call(command, frame, *more):
        frame.to_csv(tmp_path / "new.csv", index=False)
        return tabrail(command, "new.csv", "--workspace", config.workspace, *more, cwd=tmp_path)

    done = call("check", FAULTS["shuffled"][0](month(5)), "--json")
    assert (done.returncode, json.loads(done.stdout)["findings"][0]["check"]) == (3, "collapse")
    done = call("predict", month(5).assign(a=lambda f: f.a * 10), "--output", "out.csv")
    assert done.returncode == 3
    assert '"a"' in done.stderr
    assert len(pd.read_csv(tmp_path / "out.csv")) == 600
    odd = month(4).assign(
        b=None,
        c=lambda f: f.c.mask(f.index == 0, "odd"),
        day=lambda f: f.day + pd.Timedelta(days=900),
    )
    done = call("predict", odd, "--output", "out.csv")
    assert done.returncode == 0
    assert [line.split('"')[1] for line in done.stderr.splitlines()] == ["b"]


def test_on_a_first_run_a_file_unlike_the_others_is_reported(tmp_path):
    for number in range(5):
        frame = month(number)
        frame.assign(a=frame.a * (100 if number == 3 else 1)).to_csv(
            tmp_path / f"{number}.csv", index=False
        )
    config = Config(data=tmp_path / "*.csv", label="y", workspace=tmp_path / "workspace")
    assert findings(config) == [("report", "odd_file", "a", ["3.csv"])]


def test_a_wild_label_is_named_with_its_place(tmp_path):
    frame = plain(3000).assign(y=lambda f: f.a.mask(f.index.isin([4, 9]), -9999))
    (finding,) = learnable.report_odd_labels(examples(frame, tmp_path, label="y")[0], None)
    assert "-9999 is far beyond all other labels, at the table, row 5" in finding.message


@pytest.mark.parametrize("rows", [100, 3000, 100_000])
def test_honest_long_tails_are_not_wild(rows):
    for rng in map(np.random.default_rng, range(30)):
        tails = [
            rng.lognormal(0, 2, rows),
            rng.pareto(1, rows),
            rng.standard_t(2, rows),
            rng.poisson(0.1, rows),
        ]
        tails.append(rng.lognormal(5, 1, rows) * (rng.random(rows) < 0.05))
        assert not any(find_wild_labels(QuantileSketch.of(tail * 1.0)) for tail in tails)


@settings(derandomize=True, deadline=None, database=None, max_examples=25)
@given(st.integers(1, 300), st.integers(1, 5), st.integers(1, 4))
def test_a_sample_does_not_depend_on_batching(rows, files, pieces):
    rng, sizes = np.random.default_rng(rows), Sizes(9, 5, 12)
    file, new, rank = rng.integers(files, size=rows), rng.random(rows) < 0.3, rng.random(rows)

    def sample(part):
        return FileSample.of(pa.record_batch({"n": part}), file[part], new[part], rank[part], sizes)

    first, *others = map(sample, np.array_split(np.arange(rows), pieces)[::-1])
    merged, whole = sum(others, first), sample(np.arange(rows))
    for name in OF_FILE, NEW_IN_FILE, OF_NEW:
        assert sorted(merged.part(name)["n"].to_pylist()) == whole.part(name)["n"].to_pylist()
    assert len(whole.part(OF_NEW)) == min(12, new.sum())
    assert {n: len(part) for n, part in whole.by_file(OF_FILE)} == {
        n: min(9, count) for n, count in enumerate(np.bincount(file)) if count
    }
