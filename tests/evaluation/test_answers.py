"""Answers that people can act on: thresholds, reasons and intervals."""

import base64
import itertools
import math
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from helpers import QUICK, TREES, executed, plain, wait_until
from hypothesis import given, settings
from hypothesis import strategies as st
from serve_client import serving

from tabrail.modules.errors import InputError
from tabrail.modules.model.card import Card
from tabrail.modules.model.decision import choose_threshold
from tabrail.modules.model.explain import list_coalitions
from tabrail.modules.registry.pushing import promote
from tabrail.modules.settings.gates import DecisionSettings
from tabrail.pipeline import load, run


def test_a_decision_moves_the_cut_on_every_route_without_training(tmp_path):
    def again(**decision):
        return run(plain(4000), label="y", workspace=tmp_path, decision=decision, **TREES)

    assert again(min_recall=0.97).metrics["recall"] > 0.94
    strict = again(min_precision=0.97)
    assert executed(strict) == {"ThresholdTuner", "Evaluator", "InfraValidator"}
    assert strict.version == 2
    assert strict.metrics["precision"] > 0.93 > strict.metrics["recall"]
    assert strict.metrics["lift_top_10"] == pytest.approx(1 / plain(4000).y.mean(), rel=0.15)
    assert "Operating point" in Path(strict.report).read_text()
    rows, cut = plain(300, 1), Card.of(strict.model).threshold
    found = strict.predict(rows)
    assert found.prediction.tolist() == (found.probability_1 >= cut).tolist()
    assert cut > 0.6
    cells = {"a": rows.a.to_numpy(), "b": rows.b.to_numpy(float), "c": rows.c.to_numpy(str)}
    signature = (loaded := tf.saved_model.load(strict.model)).signatures["serving_default"]
    answer = signature(**{name: tf.constant(own) for name, own in cells.items()})
    assert loaded
    assert answer["prediction"].numpy().astype(int).tolist() == found.prediction.tolist()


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
    assert promote(result.workspace, None) == 1
    assert result.workspace.schema()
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
    assert found.equals(model.explain(rows))
    assert (found.reason_1_effect.abs() >= found.reason_2_effect.abs()).all()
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
        wait_until(lambda: client.get(f"{root}/metrics") and list(tmp_path.glob("2*")))
        (ends,) = post(signature_name="serve_interval", instances=[row])["predictions"]
        assert ends["lower"] < ends["prediction"] == pytest.approx(value)
        assert ends["upper"] > value
        (found,) = post("explain", instances=[row])["explanations"]
        assert found["reasons"][0]["column"] == "a"
        assert found["base_value"] + sum(r["effect"] for r in found["reasons"]) == pytest.approx(
            value, abs=1e-5
        )
        assert len(post("explain", instances=[row], reasons=2)["explanations"][0]["reasons"]) == 2
    newest, mine = sorted(tmp_path.iterdir())
    assert mine.name == "mine.parquet"
    assert pd.read_parquet(newest).a.iloc[-1] == 0.5
