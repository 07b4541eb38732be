"""Watching a model in service, and approving the next one."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import TREES, plain, shop, tabrail, wait_until
from prometheus_client.parser import text_string_to_metric_families
from serve_client import serving

from tabrail.modules.errors import InputError
from tabrail.pipeline import lineage, load, run


def make_rows(count, seed):
    return plain(count, seed).assign(id=np.arange(count) + 10_000 * seed)


def command(workspace, *words, status=0):
    done = tabrail(*words, "--workspace", workspace)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout) if "--json" in words else done.stdout + done.stderr


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A model that has logged 600 rows with a changed unit, gaps and a new category."""
    folder = tmp_path_factory.mktemp("served")
    workspace, log = folder / "workspace", folder / "log"
    first = run(make_rows(1500, 0), label="y", workspace=workspace, slices=["c"], **TREES)
    live = make_rows(600, 1)
    sent = live.drop(columns="y").assign(b=live.b * 1000)
    sent.loc[:59, "c"], sent.loc[60:179, "c"] = None, "new"
    with serving(workspace, "--log", log) as (client, root):
        for part in sent[:1], sent[1:]:
            answer = client.post("/tabrail:predict", json={"instances": part.to_dict("records")})
        refusal = client.post("/tabrail:predict", json={"instances": [{"a": "secret"}]})
        health, metrics = (client.get(f"{root}/{route}") for route in ("healthz", "metrics"))
    return SimpleNamespace(**locals())


@pytest.mark.system
def test_the_metrics_count_requests_gaps_and_unseen_cells(served):
    families = text_string_to_metric_families(served.metrics.text)
    found = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert served.health.json() == {"status": "ok", "version": 1}
    assert found["tabrail_model_version",] == 1
    assert found["tabrail_missing_share", "c"] == pytest.approx(0.1, abs=0.01)
    assert found["tabrail_unseen_cells_total", "c"] == 120
    assert found["tabrail_requests_total", "predict", "200"] == 2
    assert found["tabrail_errors_total",] == 1


@pytest.mark.system
def test_a_refused_request_is_logged_without_its_cells(served):
    assert served.refusal.status_code == 400
    assert 'Column "a"' in served.client.errors
    assert "secret" not in served.client.errors


@pytest.mark.system
def test_the_request_log_holds_the_answers(served):
    answers = [row["probabilities"][1] for row in served.answer.json()["predictions"]]
    logged = pd.read_parquet(served.log)["tabrail.probability_1"]
    assert logged[1:].tolist() == pytest.approx(answers)


@pytest.mark.system
def test_check_finds_a_changed_unit_in_the_request_log(served):
    found = command(served.workspace, "check", served.log, "--json", status=3)["findings"]
    stops = [(f["check"], f["column"]) for f in found if f["severity"] == "stop"]
    assert stops == [("changed_unit", "b")]


@pytest.mark.system
def test_evaluate_reads_the_request_log_once_it_has_labels(served, tmp_path):
    logged, labels = (
        pd.read_parquet(served.log),
        served.live.set_index(served.live.id.astype(str)).y,
    )
    logged.assign(y=logged.id.map(labels), b=logged.b / 1000).to_parquet(tmp_path / "a.parquet")
    later = command(served.workspace, "evaluate", tmp_path, "--json")
    # One of the rows equals a training row by chance.
    assert (later["version"], later["rows"], later["findings"]) == (1, 599, [])
    assert later["metrics"]["auc"] > 0.9
    assert later["metrics_at_release"] == served.first.metrics
    assert len(later["evaluation"]["slices"]) > 3
    assert "At its release" in Path(later["report"]).read_text()
    assert lineage(served.first.config)["evaluations"][0]["metrics"] == later["metrics"]


@pytest.fixture(scope="module")
def waiting(tmp_path_factory):
    """Version 1 is in service. Versions 2 and 3 are held, and only 3 takes the new column."""
    workspace = tmp_path_factory.mktemp("waiting")
    run(make_rows(1500, 0), label="y", workspace=workspace, **TREES)
    rows = pd.concat([make_rows(1500, 0), make_rows(3600, 2)]).assign(d=lambda f: f.a + f.id % 3)
    manual = {"label": "y", "workspace": workspace, "release": {"approval": "manual"}, **TREES}
    run(rows, **manual)
    command(workspace, "schema", "accept")
    held, again = run(rows, **manual), run(rows, **manual)
    return SimpleNamespace(workspace=workspace, rows=rows, held=held, again=again)


@pytest.fixture
def promoted(waiting, tmp_path):
    workspace = shutil.copytree(waiting.workspace, tmp_path / "workspace")
    assert "Version 3 is in service" in command(workspace, "promote")
    return workspace


@pytest.mark.system
def test_a_held_version_is_held_once_and_can_be_tried(waiting):
    assert (waiting.held.status, waiting.held.version, waiting.again.version) == ("held", 3, 3)
    assert load(waiting.workspace).version == 1
    assert load(waiting.workspace, 3).evaluate(waiting.rows).rows == waiting.held.rows["test"]


@pytest.mark.system
def test_a_version_whose_baseline_is_gone_is_not_promoted(promoted):
    assert "version 3 is now in service" in command(promoted, "promote", 2, status=2)


@pytest.mark.system
def test_a_promotion_and_a_rollback_are_recorded(waiting, promoted):
    command(promoted, "rollback")
    states = {
        item["version"]: item["state"] for item in command(promoted, "runs", "--json")["runs"]
    }
    assert states == {1: "in service", 2: "held", 3: "withdrawn"}
    assert "Promotion" in command(promoted, "lineage", waiting.held.config.data)


@pytest.mark.system
def test_serve_answers_by_version_and_follows_a_rollback(promoted):
    with serving(promoted) as (client, _):

        def ask(version=""):
            body = {"instances": [{"a": 12, "d": 13}]}
            return client.post(f"/tabrail{version}:predict", json=body)

        answers = [ask(), ask("/versions/1"), ask("/versions/2")]
        assert [a.headers.get("x-model-version") for a in answers] == ["3", "1", None]
        command(promoted, "rollback")
        wait_until(lambda: ask().headers["x-model-version"] != "3")
        assert ask().json() == answers[1].json() != answers[0].json()


def test_evaluate_leaves_fitted_rows_out_and_names_the_file_with_shuffled_labels(pushed, tmp_path):
    shutil.copy(pushed.config.data, tmp_path / "old.csv")
    shop(500, 1).to_csv(tmp_path / "may.csv", index=False)
    model = load(pushed.config.workspace)
    sound = model.evaluate(tmp_path)
    assert (sound.status, sound.rows) == ("ok", 500 + pushed.rows["test"])
    assert list(sound.left_out.values()) == [pushed.rows["train"] + pushed.rows["eval"]]
    assert sum(part.rows for part in sound.evaluation.by_time) == sound.rows
    assert [(part.name, part.rows) for part in sound.evaluation.by_file][0] == ("may.csv", 500)

    june = shop(300, 2)
    june.assign(bought=june.bought.sample(frac=1, random_state=0).values).to_csv(
        tmp_path / "june.csv", index=False
    )
    copy = shutil.copytree(pushed.model, tmp_path / ".copy")
    done = tabrail("evaluate", tmp_path, "--workspace", copy, "--json")
    (finding,) = json.loads(done.stdout)["findings"]
    assert done.returncode == 4
    assert finding["files"] == [str(tmp_path / "june.csv")]
    with pytest.raises(InputError, match="with the true labels"):
        model.evaluate(june.drop(columns="bought"))
