"""Watching a model in service, approving one, and answers that people can act on."""

import base64
import itertools
import json
import math
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from helpers import BIN, QUICK, TREES, executed, plain, shop, tabrail
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from tabrail.modules.errors import InputError
from tabrail.modules.model.card import Card
from tabrail.modules.model.decision import choose_threshold
from tabrail.modules.model.explain import list_coalitions
from tabrail.modules.registry.pushing import promote
from tabrail.modules.settings.gates import DecisionSettings
from tabrail.pipeline import lineage, load, run


@contextmanager
def serving(workspace, *options):
    command = [BIN / "tabrail", "serve", "--port=0", "--workspace", workspace, *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            root = re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]
            with httpx.Client(base_url=f"{root}/v1/models/", timeout=60) as client:
                yield client, root
        finally:
            process.terminate()
            client.errors = process.stderr.read()


@pytest.mark.system
def test_the_loop_from_a_serving_log_to_a_rollback(tmp_path):
    workspace, log = tmp_path / "workspace", tmp_path / "log"

    def command(*words, status=0):
        done = tabrail(*words, "--workspace", workspace, cwd=tmp_path)
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout) if "--json" in words else done.stdout + done.stderr

    def rows(count, seed):
        return plain(count, seed).assign(id=np.arange(count) + 10_000 * seed)

    first = run(rows(1500, 0), label="y", workspace=workspace, slices=["c"], **TREES)
    live = rows(600, 1)
    sent = live.drop(columns="y").assign(b=live.b * 1000)
    sent.loc[:59, "c"], sent.loc[60:179, "c"] = None, "new"
    with serving(workspace, "--log", log) as (client, root):
        for part in sent[:1], sent[1:]:
            answer = client.post("/tabrail:predict", json={"instances": part.to_dict("records")})
        assert (
            client.post("/tabrail:predict", json={"instances": [{"a": "secret"}]}).status_code
            == 400
        )
        assert client.get(f"{root}/healthz").json() == {"status": "ok", "version": 1}
        families = text_string_to_metric_families(client.get(f"{root}/metrics").text)
    found = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert found["tabrail_missing_share", "c"] == pytest.approx(0.1, abs=0.01)
    assert (found["tabrail_unseen_cells_total", "c"], found["tabrail_model_version",]) == (120, 1)
    assert (
        found["tabrail_requests_total", "predict", "200"] == 2
        and found["tabrail_errors_total",] == 1
    )
    assert 'Column "a"' in client.errors and "secret" not in client.errors

    logged = pd.read_parquet(log)
    assert logged["tabrail.probability_1"][1:].tolist() == pytest.approx(
        [row["probabilities"][1] for row in answer.json()["predictions"]]
    )
    stops = [
        f for f in command("check", log, "--json", status=3)["findings"] if f["severity"] == "stop"
    ]
    assert [(f["check"], f["column"]) for f in stops] == [("changed_unit", "b")]

    (tmp_path / "late").mkdir()
    labels = live.set_index(live.id.astype(str)).y
    logged.assign(y=logged.id.map(labels), b=logged.b / 1000).to_parquet(
        tmp_path / "late/a.parquet"
    )
    later = command("evaluate", "late", "--json")
    # One of the rows equals a training row by chance.
    assert (later["version"], later["rows"], later["findings"]) == (1, 599, [])
    assert later["metrics"]["auc"] > 0.9 and later["metrics_at_release"] == first.metrics
    assert (
        len(later["evaluation"]["slices"]) > 3
        and "At its release" in Path(later["report"]).read_text()
    )
    assert lineage(first.config)["evaluations"][0]["metrics"] == later["metrics"]

    wider = pd.concat([rows(1500, 0), live, rows(3000, 2)]).assign(d=lambda f: f.a + f.id % 3)
    manual = {"label": "y", "workspace": workspace, "release": {"approval": "manual"}, **TREES}
    assert run(wider, **manual).status == "held"
    command("schema", "accept")
    held = run(wider, **manual)
    assert (held.status, held.version, run(wider, **manual).version) == ("held", 3, 3)
    assert (
        load(workspace).version == 1
        and load(workspace, 3).evaluate(wider).rows == held.rows["test"]
    )
    assert "Version 3 is in service" in command("promote")
    assert "version 3 is now in service" in command("promote", 2, status=2)
    with serving(workspace) as (client, _):
        body = {"instances": [{"a": 12, "d": 13}]}
        answers = [
            client.post(f"/tabrail{v}:predict", json=body)
            for v in ("", "/versions/1", "/versions/2")
        ]
        assert [a.headers.get("x-model-version") for a in answers] == ["3", "1", None]
        command("rollback")
        while (answer := client.post("/tabrail:predict", json=body)).headers[
            "x-model-version"
        ] == "3":
            pass
        assert answer.json() == answers[1].json() != answers[0].json()
    states = {item["version"]: item["state"] for item in command("runs", "--json")["runs"]}
    assert states == {1: "in service", 2: "held", 3: "withdrawn"}
    assert "Promotion" in command("lineage", held.config.data)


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
    assert done.returncode == 4 and finding["files"] == [str(tmp_path / "june.csv")]
    with pytest.raises(InputError, match="with the true labels"):
        model.evaluate(june.drop(columns="bought"))


def test_a_decision_moves_the_cut_on_every_route_without_training(tmp_path):
    def again(**decision):
        return run(plain(4000), label="y", workspace=tmp_path, decision=decision, **TREES)

    assert again(min_recall=0.97).metrics["recall"] > 0.94
    strict = again(min_precision=0.97)
    assert executed(strict) == {"ThresholdTuner", "Evaluator", "InfraValidator"}
    assert strict.version == 2 and strict.metrics["precision"] > 0.93 > strict.metrics["recall"]
    assert strict.metrics["lift_top_10"] == pytest.approx(1 / plain(4000).y.mean(), rel=0.15)
    assert "Operating point" in Path(strict.report).read_text()
    rows, cut = plain(300, 1), Card.of(strict.model).threshold
    found = strict.predict(rows)
    assert found.prediction.tolist() == (found.probability_1 >= cut).tolist() and cut > 0.6
    cells = {"a": rows.a.to_numpy(), "b": rows.b.to_numpy(float), "c": rows.c.to_numpy(str)}
    signature = (loaded := tf.saved_model.load(strict.model)).signatures["serving_default"]
    answer = signature(**{name: tf.constant(own) for name, own in cells.items()})
    assert loaded and answer["prediction"].numpy().astype(int).tolist() == found.prediction.tolist()


@pytest.mark.parametrize(
    "goal, cut, met",
    [
        ({"min_precision": 0.75}, 0.75, True),
        ({"min_precision": 0.7}, 0.45, True),
        ({"min_precision": 0.95}, 0.75, False),
        ({"min_recall": 0.5}, 0.75, True),
        ({"min_recall": 0.95}, 0.15, True),
        ({"costs": {"false_negative": 4}}, 0.2, True),
        ({"threshold": 0}, 0, True),
    ],
)
def test_each_goal_gets_its_best_cut(pushed, goal, cut, met):
    truth = np.concatenate([np.arange(200) < hits for hits in (180, 120, 20)])
    card = Card.of(pushed.model)
    found = choose_threshold(
        card, DecisionSettings(**goal), np.repeat([0.9, 0.6, 0.3], 200), truth, np.ones(600)
    )
    assert (found.threshold, found.decision.met) == (pytest.approx(cut), met)
    assert found.digest != card.digest


@pytest.mark.parametrize("weight", [1, 10])
@pytest.mark.parametrize("metric", ["precision", "recall"])
def test_a_goal_holds_on_new_rows_in_most_trials(pushed, metric, weight):
    """With a weight, only that share of the negative rows is held out."""

    def draw(rng, count):
        chances = 1 / (1 + np.exp(-rng.normal(-0.5, 2.5, count)))
        return chances, rng.random(count) < chances

    card, goal, held = Card.of(pushed.model), DecisionSettings(**{f"min_{metric}": 0.8}), []
    for rng in map(np.random.default_rng, range(100)):
        chances, truth = draw(rng, 1500)
        kept = truth | (rng.random(1500) < 1 / weight)
        found = choose_threshold(
            card, goal, chances[kept], truth[kept], np.where(truth, 1, weight)[kept]
        )
        chances, truth = draw(rng, 1500)
        flagged = chances >= found.threshold
        held.append((flagged & truth).sum() / (flagged if metric == "precision" else truth).sum())
    assert np.mean(np.array(held) >= 0.8) >= 0.8
    assert np.median(held) < 0.9


def effects(frame):
    return pd.DataFrame({"a": 2 * frame.a, "b": frame.b**2 - 1 / 3, "c": (frame.c == "x") - 0.5})


def additive(count, seed):
    """The noise grows with `d`, and `e` has no effect at all."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-1, 1, (count, 4)).round(3), columns=list("abde"))
    frame["c"] = rng.choice(["x", "z"], count)
    return frame.assign(
        y=effects(frame).sum(axis=1) + rng.normal(size=count) * (0.25 + 0.2 * frame.d)
    )


@pytest.fixture(scope="module")
def regression(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("additive")
    given = QUICK | {"release": {"approval": "manual"}}
    result = run(additive(8000, 0), label="y", workspace=workspace, **given)
    with pytest.raises(InputError, match="Version 1 waits for `tabrail promote`"):
        load(workspace)
    assert promote(result.workspace, None) == 1 and result.workspace.schema()
    return result


def by_column(found):
    pairs = [
        found[[f"reason_{k}", f"reason_{k}_effect"]].set_axis(["column", "effect"], axis=1)
        for k in range(1, 6)
    ]
    return pd.concat(pairs).pivot(columns="column", values="effect")


def test_reasons_match_an_additive_truth_and_exact_shapley_values(regression):
    model, rows = load(regression.config.workspace), additive(200, 1)
    found = model.explain(rows)
    assert (
        found.equals(model.explain(rows))
        and (found.reason_1_effect.abs() >= found.reason_2_effect.abs()).all()
    )
    ours = by_column(found)
    np.testing.assert_allclose(ours.sum(axis=1) + found.base_value, found.prediction, atol=1e-5)
    assert (ours - effects(rows).assign(d=0, e=0)).abs().mean().max() < 0.07

    names = list(ours)
    sets = [own for size in range(6) for own in itertools.combinations(names, size)]
    masked = pd.concat([rows[:1].assign(**dict.fromkeys(set(names) - set(own))) for own in sets])
    with pytest.warns(UserWarning):
        value = dict(zip(map(frozenset, sets), model.predict(masked).prediction, strict=True))
    for name in names:
        gains = [
            value[frozenset(order[: order.index(name) + 1])]
            - value[frozenset(order[: order.index(name)])]
            for order in itertools.permutations(names)
        ]
        assert ours[name][0] == pytest.approx(sum(gains) / math.factorial(5), abs=1e-5)


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(st.integers(1, 200), st.integers(0, 2**16))
def test_sampled_orders_are_exact_for_pairwise_interactions(columns, seed):
    rng, (known, weights) = np.random.default_rng(seed), list_coalitions(columns)
    pairs = rng.normal(size=(columns, columns))
    values = 7 + ((known @ pairs) * known).sum(axis=1)
    assert not known[0].any()
    np.testing.assert_allclose(values @ weights, (pairs.sum(0) + pairs.sum(1)) / 2, atol=1e-8)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_intervals_cover_and_widen_with_noise_and_gaps(regression, tmp_path):
    copy, rows = shutil.copytree(regression.model, tmp_path / "copy"), additive(4000, 2)
    model = load(copy)
    for level in 0.5, 0.9:
        found = model.predict(rows, interval=level)
        assert rows.y.between(found.lower, found.upper).mean() == pytest.approx(level, abs=0.04)
    assert regression.metrics["interval_coverage"] == pytest.approx(0.9, abs=0.04)
    width = found.upper - found.lower
    assert width[rows.d > 0.5].mean() > 1.8 * width[rows.d < -0.5].mean()
    blind = model.predict(rows.assign(a=None), interval=0.9)
    assert rows.y.between(blind.lower, blind.upper).mean() > 0.8
    assert "Predicted against actual" in Path(regression.report).read_text()

    rows[:3].to_csv(tmp_path / "new.csv", index=False)
    start = "import sys; sys.modules |= dict.fromkeys(['tfx', 'apache_beam'])"
    start += "; import tabrail.pipeline.cli as c"
    options = ["--output=out.csv", "--workspace=copy", "--interval=0.9", "--explain=1"]
    command = [sys.executable, "-c", f"{start}; c.main()", "predict", "new.csv", *options]
    subprocess.run(command, cwd=tmp_path, check=True)
    written = pd.read_csv(tmp_path / "out.csv")
    assert list(written)[6:] == [
        "prediction",
        "lower",
        "upper",
        "base_value",
        "reason_1",
        "reason_1_effect",
    ]
    signature = (loaded := tf.saved_model.load(str(copy))).signatures["serve_interval"]
    answer = signature(**{name: tf.constant(rows[name][:3].to_numpy()) for name in "abcde"})
    for upper in written.upper, answer["upper"]:
        np.testing.assert_allclose(upper, found.upper[:3], atol=1e-5)
    with pytest.raises(InputError, match="at most"):
        loaded and model.predict(rows, interval=0.99999)


def test_serve_takes_base_64_and_examples_explains_and_bounds_its_log(regression, tmp_path):
    def b64(data):
        return {"b64": base64.b64encode(data).decode()}

    row = {"a": 0.5, "b": -1, "c": "x"}
    features = {"a": {"bytes_list": {"value": [b"0.5"]}}, "b": {"int64_list": {"value": [-1]}}}
    features |= {"c": {"bytes_list": {"value": [b"x"]}}, "other": {}}
    example = b64(tf.train.Example(features={"feature": features}).SerializeToString())
    (tmp_path / "mine.parquet").write_text("")
    with serving(regression.config.workspace, "--log", tmp_path, "--log-mb=0") as (client, root):

        def post(route="predict", **body):
            return client.post(f"/tabrail:{route}", json=body).json()

        (value,) = post(instances=[row])["predictions"]
        assert post(instances=[row | {"c": b64(b"x")}])["predictions"] == [value]
        for item in example, {"examples": example}:
            assert post(signature_name="serve_examples", instances=[item])["predictions"] == [value]
        assert post(signature_name="serve_examples", inputs={"examples": [example]})["outputs"] == [
            value
        ]
        assert "tf.Example" in post(signature_name="serve_examples", inputs=[b64(b"x")])["error"]
        while not list(tmp_path.glob("2*")):
            client.get(f"{root}/metrics")
        (ends,) = post(signature_name="serve_interval", instances=[row])["predictions"]
        assert ends["lower"] < ends["prediction"] == pytest.approx(value) and ends["upper"] > value
        (found,) = post("explain", instances=[row])["explanations"]
        assert found["reasons"][0]["column"] == "a"
        assert found["base_value"] + sum(r["effect"] for r in found["reasons"]) == pytest.approx(
            value, abs=1e-5
        )
        assert len(post("explain", instances=[row], reasons=2)["explanations"][0]["reasons"]) == 2
    newest, mine = sorted(tmp_path.iterdir())
    assert mine.name == "mine.parquet" and pd.read_parquet(newest).a.iloc[-1] == 0.5
