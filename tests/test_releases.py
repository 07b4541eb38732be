"""Life in a workspace after its first push."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, QUICK_FLAGS, executed, plain, tabrail
from ml_metadata.proto import Event

from tabrail.components import artifacts, trainer
from tabrail.modules.errors import InputError
from tabrail.pipeline import Config, lineage, run, upkeep
from tabrail.pipeline.metadata import linked, open_store

TRAINING = {"Transform", "Trainer", "Evaluator", "InfraValidator"}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("releases")
    (folder / "live").mkdir()
    plain(2000).to_csv(folder / "live/data.csv", index=False)
    config = Config(
        data=folder / "live/data.csv", label="y", workspace=folder / "live/workspace", **QUICK
    )
    assert run(config).status == "pushed"
    shutil.copytree(folder / "live", folder / "saved")
    return folder, config


@pytest.fixture
def config(first):
    """A workspace that serves version 1, put back in place for each test."""
    folder, config = first
    shutil.rmtree(folder / "live")
    shutil.copytree(folder / "saved", folder / "live")
    return config


def served(config):
    return sorted(os.listdir(f"{config.workspace}/serving"))


def test_only_what_depends_on_a_change_runs_again(config):
    same = run(config)
    assert (same.status, executed(same), same.version) == ("up_to_date", set(), 1) and same.metrics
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
    assert executed(run(config)) == set() and served(config) == ["1", "2"]


def test_a_schema_edit_takes_effect_on_the_next_run(config):
    path = run(config).workspace.schema_path
    text = path.read_text()
    path.write_text(text.replace('name: "b"', 'name: "b" int_domain { max: 10 }'))
    stopped = run(config)
    assert stopped.status == "invalid_data" and "Trainer" not in stopped.steps
    path.write_text(text + "feature {")
    with pytest.raises(InputError, match="not a valid schema"):
        run(config)


def test_broken_data_stops_the_run_until_it_is_accepted(config):
    frame = plain(2000).astype({"b": object})
    frame.loc[1200, "b"] = "twelve"
    frame.to_csv(config.data, index=False)
    words = [config.data, "--workspace", config.workspace, "--json"]
    for command in ["run", *QUICK_FLAGS], ["check"]:
        done = tabrail(*command, *words)
        found = json.loads(done.stdout)
        assert (done.returncode, found["status"]) == (3, "invalid_data")
        assert 'line 1202: column "b" holds "twelve"' in found["findings"][0]["message"]
    assert (
        served(config) == ["1"]
        and len(os.listdir(f"{config.workspace}/artifacts/Trainer/model")) == 1
    )

    assert "+  type: BYTES" in upkeep.accept(config)
    accepted = run(config)
    assert accepted.status == "pushed"
    assert "cannot score the new data" in accepted.evaluation.rules[-1].message
    with pytest.raises(InputError, match="nothing to accept"):
        upkeep.accept(config)


def test_a_new_column_and_a_renumbered_index_move_no_rows(config):
    before = run(config)
    frame = plain(2000)[::-1].assign(index=range(2000), extra=lambda f: f.y)
    after = run(frame, config)
    assert after.rows == before.rows and after.metrics == before.metrics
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
    done = tabrail("run", "d.csv", "--label", "y", *QUICK_FLAGS, cwd=tmp_path)
    assert done.returncode == 4 and "for a constant prediction" in done.stdout
    assert (
        not (tmp_path / "workspace/serving").exists()
        and not (tmp_path / "workspace/schema.pbtxt").exists()
    )


def test_a_model_that_gives_nan_for_some_rows_is_never_pushed(config, monkeypatch):
    class Poisoned:
        trainable_variables = non_trainable_variables = ()

        def stateless_call(self, trainable, fixed, x):
            return [(x[:, :2] - 5) ** 0.5 * 0 + 0.5]

    export = trainer.export
    monkeypatch.setattr(
        trainer, "export", lambda folder, graph, _, *rest: export(folder, graph, Poisoned(), *rest)
    )
    result = run(config, seed=1)
    assert result.status == "not_blessed" and "NaN" in result.reasons[0] and served(config) == ["1"]


def test_a_worse_model_is_never_pushed(config):
    result = run(config, drop=["a"])
    (failed,) = [rule for rule in result.evaluation.rules if not rule.passed]
    assert (result.status, failed.name, served(config)) == ("not_blessed", "not_worse", ["1"])


def test_thresholds_gate_overall_and_by_slice_but_a_tiny_slice_never_blocks(config):
    def failures(**threshold):
        return run(
            config, evaluation={"thresholds": [{"metric": "accuracy", "min": 1.01} | threshold]}
        ).reasons

    assert "on all rows" in failures()[0] and "under 1.01" in failures()[0]
    assert "c = x" in failures(slice={"c": "X"})[0]
    assert not failures(slice={"b": "7"})


def test_a_fairness_gap_can_gate(config):
    result = run(
        config, protected=["c"], evaluation={"max_gaps": {"calibration": 0.01}, "tolerance": 9}
    )
    assert result.status == "not_blessed" and "gap in calibration" in result.reasons[0]


def test_a_rollback_holds_through_reruns_and_pruning(config):
    second = run(config, seed=1)
    assert second.version == 2
    assert "Version 1 is in service" in tabrail("rollback", "--workspace", config.workspace).stdout
    rerun = run(config, seed=1)
    assert (rerun.status, rerun.outcome, served(config)) == ("up_to_date", "withdrawn", ["1"])
    store = open_store(config)
    (record,) = store.get_executions_by_type("tabrail.Rollback")
    assert linked(store, [record.id], Event.INPUT)[record.id]["withdrawn"].uri == second.uri(
        "Trainer", "model"
    )
    assert lineage(config, 2)["state"] == "withdrawn"

    third = run(config, seed=2)
    assert (third.version, third.evaluation.baseline_version) == (3, 1)
    assert upkeep.roll_back(config, 2) == (2, [3]) and served(config) == ["1", "2"]
    before = lineage(config)
    assert upkeep.prune(config, keep=1) and served(config) == ["2"]
    assert (
        lineage(config) == before
        and len(os.listdir(f"{config.workspace}/artifacts/Trainer/model")) == 2
    )
    assert np.isfinite(second.predict(plain(5)).probability_1).all()
    assert artifacts.training(second.uri("Trainer", "model_run")).history
    listed = json.loads(tabrail("runs", "--json", "--workspace", config.workspace).stdout)["runs"]
    assert [item["status"] for item in listed] == ["pushed", "pushed", "up_to_date", "pushed"]
    assert (
        "seed"
        in tabrail("runs", second.run_id, third.run_id, "--workspace", config.workspace).stdout
    )
