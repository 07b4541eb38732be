"""A workspace that the released tabrail made opens whole."""

import json
import os
import subprocess

import pandas as pd
import pytest
from helpers import ROOT, STEPS, plain, shop, tabrail

RELEASES = {"0.1.0": "a4f8136", "0.2.0": "b10210c"}

# The releases know `model.heads` as `model.members`.
QUICK_FLAGS = ["--set=training={epochs: 12, batch_size: 64}", "--set=model={width: 32, members: 2}"]


def released(commit, folder):
    """The environment in which `tabrail` runs that commit's code."""
    (package := folder / "released/tabrail").mkdir(parents=True)
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", package], input=archive.stdout, check=True)
    return os.environ | {"PYTHONPATH": str(package.parent)}


def read_format(folder):
    return json.loads((folder / "workspace/workspace.json").read_text())["format"]


@pytest.mark.system
@pytest.mark.parametrize("commit", RELEASES.values(), ids=RELEASES)
def test_a_release_with_a_time_split_is_the_next_baseline(commit, tmp_path):
    rows = plain(2000).assign(day=pd.date_range("2024", periods=2000, freq="h"))
    rows[:1800].to_csv(tmp_path / "rows.csv", index=False)
    train = ["run", "rows.csv", "--label=y", "--set=split={by: time, column: day}", "--json"]
    first = tabrail(*train, *QUICK_FLAGS, cwd=tmp_path, env=released(commit, tmp_path), check=True)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    unlearned = json.loads(first.stdout)["rows"]["test"] + 200
    later = json.loads(tabrail("evaluate", "rows.csv", "--json", cwd=tmp_path).stdout)
    # Without fingerprints, only the rows of an unchanged file are recognised.
    assert later["rows"] == (2000 if commit == RELEASES["0.1.0"] else unlearned)
    second = json.loads(tabrail(*train, *QUICK_FLAGS, cwd=tmp_path, check=True).stdout)
    assert f" {unlearned} rows that both held out" in second["evaluation"]["rules"][2]["message"]


@pytest.mark.system
def test_files_that_it_misread_keep_their_meaning(tmp_path):
    frame = plain().replace({"x": "Москва", "y": "Казань", "z": "Самара"})
    frame.assign(c="'" + frame.c + "'").to_csv(
        tmp_path / "rows.csv", index=False, encoding="cp1251"
    )
    old, train = (
        released(RELEASES["0.1.0"], tmp_path),
        ["run", "rows.csv", "--label=y", *QUICK_FLAGS],
    )

    def chances(*more, env=None):
        tabrail("predict", "rows.csv", "--output=out.csv", *more, cwd=tmp_path, env=env, check=True)
        return pd.read_csv(tmp_path / "out.csv").probability_1.tolist()

    tabrail(*train, cwd=tmp_path, env=old, check=True)
    assert chances(env=old) == chances() == chances("--workspace=workspace/serving/1")
    second = json.loads(tabrail(*train, "--json", cwd=tmp_path).stdout)
    assert (second["evaluation"]["baseline_version"], second["findings"]) == (1, [])
    assert tabrail("check", "rows.csv", cwd=tmp_path).stdout == "These 1,000 rows pass.\n"


@pytest.mark.system
@pytest.mark.parametrize("commit", RELEASES.values(), ids=RELEASES)
def test_it_predicts_traces_compares_and_rolls_back(commit, tmp_path):
    old, folder = released(commit, tmp_path), tmp_path / "before"
    folder.mkdir()

    def call(*words, env=None):
        done = tabrail(*words, cwd=folder, env=env)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout) if "--json" in words else done.stdout

    def predictions(env=None):
        call("predict", "new.csv", "--output", "out.csv", env=env)
        return (folder / "out.csv").read_text()

    def misspelled(frame):
        return frame.assign(**{"class": frame["class"].mask(frame.index % 3 == 0, "Frist")})

    misspelled(shop(3000)).to_csv(folder / "shop.csv", index=False)
    misspelled(shop(300, seed=1)).to_csv(folder / "new.csv", index=False)
    train = [
        "run",
        "shop.csv",
        "--label=bought",
        "--set=replace.class.frist=First",
        *QUICK_FLAGS,
        "--json",
    ]
    first = call(*train, env=old)
    expected, traced = predictions(old), call("lineage", "--json", env=old)
    assert read_format(folder) == 1
    assert (predictions(), call("lineage", "--json")) == (expected, traced)

    folder = folder.rename(tmp_path / "after")
    second = call(*train)
    assert (second["version"], second["evaluation"]["baseline_version"]) == (2, 1)
    assert read_format(folder) == 2
    old_test, new_test = (
        set(pd.read_parquet(path).row)
        for path in sorted(
            folder.glob("workspace/artifacts/CsvExampleGen/examples/*/Split-test"),
            key=os.path.getmtime,
        )
    )
    assert f" {len(old_test & new_test)} rows" in second["evaluation"]["rules"][2]["message"]
    assert [run["run_id"] for run in call("runs", "--json")["runs"]] == [
        first["run_id"],
        second["run_id"],
    ]
    assert "Version 1 is in service" in call("rollback")
    assert predictions() == expected
    assert all(step in call("lineage") for step in STEPS[1:])
