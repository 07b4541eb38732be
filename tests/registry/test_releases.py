"""Life in a workspace after its first push."""

import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from helpers import TREES, TREES_FLAGS, executed, flattened, plain, restored, tabrail
from ml_metadata.proto import Event
from sklearn.metrics import log_loss

from tabrail.components import artifacts, example_gen, trainer
from tabrail.modules.dataset.ingest import ingest
from tabrail.modules.errors import InputError
from tabrail.modules.registry import accepting
from tabrail.modules.registry.workspace import Workspace
from tabrail.pipeline import Config, lineage, run
from tabrail.pipeline.lineage import upkeep
from tabrail.pipeline.lineage.runs import find_run
from tabrail.pipeline.lineage.store import find_linked_artifacts, open_store

TRAINING = {"Transform", "Trainer", "Evaluator", "InfraValidator"}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("releases")
    (folder / "live").mkdir()
    plain(2000).to_csv(folder / "live/data.csv", index=False)
    config = Config(
        data=folder / "live/data.csv", label="y", workspace=folder / "live/workspace", **TREES
    )
    assert run(config).status == "pushed"
    shutil.copytree(folder / "live", folder / "saved")
    return folder, config


@pytest.fixture
def config(first):
    """A workspace that serves version 1, put back in place for each test."""
    return restored(*first)


def served(config):
    return sorted(os.listdir(f"{config.workspace}/serving"))


def test_only_what_depends_on_a_change_runs_again(config):
    same = run(config)
    assert (same.status, executed(same), same.version) == ("up_to_date", set(), 1)
    assert same.metrics
    sliced = run(config, slices=["c"], validation={"drift": 0.2})
    assert (sliced.status, executed(sliced)) == (
        "up_to_date",
        {"StatisticsGen", "SchemaGen", "Evaluator"},
    )

    before, text = os.stat(config.data), Path(config.data).read_text()
    with open(config.data, "w") as file:
        file.write(text.replace(",x,", ",y,", 1))
    os.utime(config.data, ns=(before.st_atime_ns, before.st_mtime_ns))
    edited = run(config)
    assert executed(edited) == TRAINING | {"CsvExampleGen", "StatisticsGen", "SchemaGen"}
    assert (edited.version, edited.evaluation.baseline_version) == (2, 1)
    assert (
        edited.steps["Evaluator"].inputs["baseline_model"].id
        == same.steps["Trainer"].outputs["model"].id
    )
    assert executed(run(config)) == set()
    assert served(config) == ["1", "2"]


def test_a_schema_edit_takes_effect_on_the_next_run(config):
    path = run(config).workspace.schema_path
    text = path.read_text()
    path.write_text(text.replace('name: "b"', 'name: "b" int_domain { max: 10 }'))
    stopped = run(config)
    assert stopped.status == "invalid_data"
    assert "Trainer" not in stopped.steps
    path.write_text(text + "feature {")
    with pytest.raises(InputError, match="not a valid schema"):
        run(config)


def test_broken_data_stops_the_run_until_it_is_accepted(config):
    frame = plain(2000).astype({"b": object})
    frame.loc[1200, "b"] = "twelve"
    frame.to_csv(config.data, index=False)
    words = [config.data, "--workspace", config.workspace, "--json"]
    for command in ["run", *TREES_FLAGS], ["check"]:
        done = tabrail(*command, *words)
        found = json.loads(done.stdout)
        assert (done.returncode, found["status"]) == (3, "invalid_data")
        assert 'line 1202: column "b" holds "twelve"' in found["findings"][0]["message"]
    assert served(config) == ["1"]
    assert len(os.listdir(f"{config.workspace}/artifacts/Trainer/model")) == 1

    assert "+  type: BYTES" in accepting.accept(config)
    accepted = run(config)
    assert accepted.status == "pushed"
    assert "cannot score the new data" in accepted.evaluation.rules[-1].message
    with pytest.raises(InputError, match="nothing to accept"):
        accepting.accept(config)


def test_a_new_column_and_a_renumbered_index_move_no_rows(config):
    before = run(config)
    frame = plain(2000)[::-1].assign(index=range(2000), extra=lambda f: f.y)
    after = run(frame, config)
    assert after.rows == before.rows
    assert after.metrics == before.metrics
    assert after.left_out == dict.fromkeys(["index", "extra"], "not in the schema")


def test_a_workspace_refuses_another_label_or_task_and_a_newer_format(config):
    for change in {"label": "c"}, {"task": "regression"}:
        with pytest.raises(InputError, match="--workspace"):
            run(config, **change)
    with open(f"{config.workspace}/workspace.json", "w") as file:
        json.dump({"format": 99}, file)
    with pytest.raises(InputError, match="format 99"):
        run(config)


def test_a_model_of_shuffled_labels_is_never_pushed(tmp_path):
    plain(2000).assign(y=lambda f: f.y.sample(frac=1, random_state=0).to_numpy()).to_csv(
        tmp_path / "d.csv", index=False
    )
    done = tabrail("run", "d.csv", "--label", "y", *TREES_FLAGS, cwd=tmp_path)
    assert done.returncode == 4
    assert "for a constant prediction" in done.stdout
    assert not (tmp_path / "workspace/serving").exists()
    assert not (tmp_path / "workspace/schema.pbtxt").exists()


def test_a_model_that_gives_nan_for_some_rows_is_never_pushed(config, monkeypatch):
    def poisoned(x):
        return (x[:, :2] - 5) ** 0.5 * 0 + 0.5

    export = trainer.export
    monkeypatch.setattr(
        trainer, "export", lambda folder, graph, _, *rest: export(folder, graph, poisoned, *rest)
    )
    result = run(config, seed=1)
    assert result.status == "not_blessed"
    assert "NaN" in result.reasons[0]
    assert served(config) == ["1"]


def test_a_worse_model_is_never_pushed(config):
    result = run(config, **flattened("a"))
    (failed,) = [rule for rule in result.evaluation.rules if not rule.passed]
    assert (result.status, failed.name, served(config)) == ("not_blessed", "not_worse", ["1"])


def test_thresholds_gate_overall_and_by_slice_but_a_tiny_slice_never_blocks(config):
    def failures(**threshold):
        return run(
            config, evaluation={"thresholds": [{"metric": "accuracy", "min": 1.01} | threshold]}
        ).reasons

    assert "on all rows" in failures()[0]
    assert "under 1.01" in failures()[0]
    assert "c = x" in failures(slice={"c": "X"})[0]
    assert not failures(slice={"b": "7"})
    assert 'No test row has "xx" in "c"' in failures(slice={"c": ["y", "xx"]}, min=0)[0]
    assert "No test rows define" in failures(slice={"b": "77"}, min=0)[0]


def test_a_fairness_gap_can_gate(config):
    result = run(
        config, protected=["c"], evaluation={"max_gaps": {"calibration": 0.01}, "tolerance": 9}
    )
    assert result.status == "not_blessed"
    assert "gap in calibration" in result.reasons[0]
    nothing = {"max_gaps": {"calibration": 1}, "tolerance": 9, "min_slice_rows": 5000}
    assert 'No group of "c"' in run(config, protected=["c"], evaluation=nothing).reasons[0]


def test_a_rollback_holds_through_reruns_and_pruning(config):
    second = run(config, seed=1)
    assert second.version == 2
    assert "Version 1 is in service" in tabrail("rollback", "--workspace", config.workspace).stdout
    rerun = run(config, seed=1)
    assert (rerun.status, rerun.outcome, served(config)) == ("up_to_date", "withdrawn", ["1"])
    store = open_store(config)
    (record,) = store.get_executions_by_type("tabrail.Rollback")
    assert find_linked_artifacts(store, [record.id], Event.INPUT)[record.id][
        "withdrawn"
    ].uri == second.uri("Trainer", "model")
    assert lineage(config, 2)["state"] == "withdrawn"

    third = run(config, seed=2)
    assert (third.version, third.evaluation.baseline_version) == (3, 1)
    assert upkeep.roll_back(config, 2) == (2, [3])
    assert served(config) == ["1", "2"]
    before = lineage(config)
    best = second.evaluation.best_version  # Version 1, if it is the better one by chance.
    assert upkeep.prune(config, keep=1)
    assert served(config) == ["1"] * bool(best) + ["2"]
    assert lineage(config) == before
    assert len(os.listdir(f"{config.workspace}/artifacts/Trainer/model")) == 2
    assert np.isfinite(second.predict(plain(5)).probability_1).all()
    assert artifacts.load_training(second.uri("Trainer", "model_run")).members
    listed = json.loads(tabrail("runs", "--json", "--workspace", config.workspace).stdout)["runs"]
    assert [item["status"] for item in listed] == ["pushed", "pushed", "up_to_date", "pushed"]
    assert (
        "seed"
        in tabrail("runs", second.run_id, third.run_id, "--workspace", config.workspace).stdout
    )


def fitted_rows(result):
    folder = result.uri("CsvExampleGen", "examples")
    return pd.concat(pd.read_parquet(f"{folder}/Split-{name}") for name in ("train", "eval"))


@pytest.mark.parametrize(
    "change",
    [
        {"input": {"missing_values": {"b": list(map(str, range(10)))}}},
        {"replace": {"c": {"z": "y"}}},
        {"input": {"types": {"b": "text"}}},
        {"split": {"by": "hash", "train": 5, "eval": 1, "test": 4}},
    ],
)
def test_the_baseline_is_scored_on_just_the_rows_that_it_was_not_fitted_on(config, change):
    first = run(config)
    frame = pd.concat([plain(2000), plain(500, seed=1)]).assign(row=lambda f: range(len(f)))
    second = run(frame, config, **change)
    test = frame.iloc[pd.read_parquet(f"{second.uri('CsvExampleGen', 'examples')}/Split-test").row]
    seen = fitted_rows(first)[["a", "b", "c"]].drop_duplicates()
    fresh = test.merge(seen, how="left", indicator=True).query("_merge == 'left_only'")
    comparison = second.evaluation.comparison
    assert comparison.rows == len(fresh) > 50
    in_service = log_loss(fresh.y, first.predict(fresh[["a", "b", "c"]]).probability_1)
    assert comparison.baseline["log_loss"].value == pytest.approx(in_service, abs=1e-5)


def test_reader_settings_reach_predictions_only_through_a_release(config):
    marked = {"missing_values": {"a": ["-999", "n.a."]}}
    first = run(config)
    first.config = config.model_copy(update={"input": Config(input=marked).input})
    same = plain(1).loc[[0, 0, 0]].assign(a=[-999, None, "n.a."])
    low, missing, word = first.predict(same).probability_1
    assert low < missing == word
    second = run(config, input=marked)
    assert second.version == 2
    assert second.predict(same).probability_1.nunique() == 1


def test_a_moved_or_linked_workspace_keeps_its_cache_and_survives_pruning(config):
    folder = Path(config.workspace).parent
    count = len(list(folder.glob("workspace/artifacts/*/*/[0-9]*")))
    (folder / "new").mkdir()
    for name in "workspace", "data.csv":
        (folder / name).rename(folder / "new" / name)
    (folder / "link").symlink_to(folder / "new")
    for place in "new", "link":
        there = {"workspace": f"{folder}/{place}/workspace", "data": f"{folder}/{place}/data.csv"}
        moved = config.model_copy(update=there)
        assert find_run(moved).table
        assert upkeep.prune(moved, keep=9) == 0
        assert len(list(folder.glob("new/workspace/artifacts/*/*/[0-9]*"))) >= count
        again = run(moved)
        assert (again.status, executed(again)) == ("up_to_date", set())
    assert (
        run(moved, seed=1)
        .steps["Evaluator"]
        .inputs["baseline_model"]
        .uri.startswith(f"{folder}/new/")
    )


def test_a_file_that_changes_while_it_is_read_stops_the_run(config, monkeypatch):
    def ingest_another(*arguments, **more):
        plain(3000).to_csv(config.data, index=False)
        return ingest(*arguments, **more)

    plain(2100).to_csv(config.data, index=False)
    monkeypatch.setattr(example_gen, "ingest", ingest_another)
    with pytest.raises(InputError, match="data.csv changed while it was being read"):
        run(config)


def test_a_rollback_needs_no_database_and_is_recorded_once_there_is_one(config):
    run(config, seed=1)
    database = Path(config.workspace, "metadata.sqlite")
    whole = database.read_bytes()
    database.write_bytes(whole[: len(whole) // 2])
    done = tabrail("rollback", "--workspace", config.workspace)
    assert (done.returncode, served(config)) == (0, ["1"])
    assert "metadata.sqlite" in done.stderr
    database.write_bytes(whole)
    run(config)
    assert len(open_store(config).get_executions_by_type("tabrail.Rollback")) == 1


def test_prune_waits_for_a_rollback(config):
    with ThreadPoolExecutor() as pool:
        with Workspace(config).lock("push"):
            pruning = pool.submit(upkeep.prune, config, 1)
            assert not wait([pruning], timeout=1).done
        assert pruning.result() == 0


def test_no_change_to_the_workspaces_state_is_lost(config):
    def add_name(name):
        with Workspace(config).editing() as state:
            state.dropped.append(name)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add_name, "abcdefgh"))
    assert sorted(Workspace(config).state().dropped) == list("abcdefgh")


def test_ctrl_c_inside_beam_is_an_interruption(config, monkeypatch):
    monkeypatch.setattr(trainer, "train", lambda *_: signal.raise_signal(signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run(config, seed=1)
    finally:
        signal.signal(signal.SIGINT, before)
    assert find_run(config).status == "failed"


def test_the_gate_cannot_be_ratcheted_down(tmp_path):
    frame = pd.DataFrame(
        np.random.default_rng(0).normal(size=(3000, 4)).round(3), columns=list("abcd")
    )
    frame["y"] = frame.sum(axis=1) + np.random.default_rng(1).normal(0, 2, 3000)

    def spoil(names, tolerance=0.35):
        given = {**flattened(*names), "evaluation": {"tolerance": tolerance}, **TREES}
        return run(frame, label="y", workspace=tmp_path, **given)

    assert [spoil("").version, spoil("a").version] == [1, 2]
    upkeep.prune(Config(workspace=tmp_path), keep=1)
    refused = spoil("ab")
    assert [rule.name for rule in refused.evaluation.rules if not rule.passed] == [
        "not_worse_than_best"
    ]
    assert "worse than for version 1" in refused.reasons[0]
    assert spoil("ab", tolerance=9).version == 3
    assert (
        run(frame, label="y", workspace=tmp_path, seed=1, **flattened("a", "b"), **TREES).version
        == 4
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_class_weights_move_the_decision_and_not_the_probabilities(tmp_path, classes):
    frame = plain(3000).assign(y=lambda f: np.where(f.y & (f.a > 12), "rare", "usual"))
    frame.loc[frame.index % 2 + 2 < classes, "y"] += "" if classes == 2 else "2"
    frame["y"] = frame.y.replace("rare2", "rare")
    given = TREES | {"training": {"class_weights": {"RARE": 20}}}
    result = run(frame, label="y", workspace=tmp_path, **given)
    found = result.predict(frame)
    assert result.status == "pushed"
    assert found.probability_rare.mean() == pytest.approx((frame.y == "rare").mean(), abs=0.03)
    weighed = found.filter(like="probability").assign(probability_rare=found.probability_rare * 20)
    assert (weighed.idxmax(axis=1) == "probability_" + found.prediction).all()
    signature = tf.saved_model.load(result.model).signatures["serving_default"]
    exported = signature(
        a=tf.constant(frame.a), b=tf.constant(frame.b * 1.0), c=tf.constant(frame.c)
    )
    assert exported["prediction"].numpy().astype(str).tolist() == found.prediction.tolist()
