"""A first run, and what its artifacts and export hold."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow_data_validation as tfdv
import tensorflow_model_analysis as tfma
import tensorflow_transform as tft
from helpers import QUICK, STEPS, TREES, executed, plain, shop, tabrail
from sklearn.metrics import log_loss, roc_auc_score
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tabrail.components import artifacts, infra_validator
from tabrail.modules.errors import InputError
from tabrail.modules.model.fresh_process import ask
from tabrail.pipeline import lineage, run


def test_a_run_reports_what_it_did(pushed):
    found = json.loads(json.dumps(pushed.as_json()))
    assert (found["status"], found["task"], found["version"]) == ("pushed", "binary", 1)
    assert set(found["seconds"]) == set(STEPS)
    assert sum(found["rows"].values()) == 2000
    assert found["left_out"] == {"row": "id-like", "shop": "constant", "group": "protected"}
    assert found["metrics"]["auc"] > 0.85
    evaluation = pushed.evaluation
    assert next(iter(evaluation.importance)) == "net pay, yearly"
    assert evaluation.importance["tract"] > 0.03
    assert evaluation.importance["day"] > 0.02
    assert evaluation.damage["clean"] < evaluation.damage["blank"]
    assert len(evaluation.slices) == 1 + 3 + 6 + 2
    assert len(evaluation.gaps) == 5


def test_the_stock_libraries_open_the_artifacts(pushed):
    statistics = tfdv.load_stats_binary(
        str(artifacts.locate_statistics(pushed.uri("StatisticsGen", "statistics"), "train"))
    )
    assert (
        tfdv.get_slice_stats(statistics, "All Examples").datasets[0].num_examples
        == pushed.rows["train"]
    )
    assert tfdv.get_slice_stats(statistics, "class_first").datasets[0].num_examples > 400
    assert list(tfdv.load_schema_text(str(pushed.workspace.schema_path)).default_environment) == [
        "TRAINING",
        "SERVING",
    ]
    output = tft.TFTransformOutput(pushed.uri("Transform", "transform_graph"))
    assert "day.weekday" in output.transformed_feature_spec()
    assert "day" in output.raw_feature_spec()
    evaluation = pushed.uri("Evaluator", "evaluation")
    result = tfma.load_eval_result(evaluation)
    assert result.get_metrics_for_slice()["auc"]["boundedValue"]["value"] == pushed.metrics["auc"]
    assert (("class", "first"),) in result.get_slice_names()
    assert tfma.load_validation_result(evaluation).validation_ok


def test_the_evaluator_scores_untouched_test_rows_as_predict_does(pushed):
    test = pd.read_parquet(f"{pushed.uri('CsvExampleGen', 'examples')}/Split-test")
    rows = shop().set_index("row").loc[test["row"]]
    found = pushed.predict(rows)
    assert found.index.equals(rows.index)
    assert found.equals(pushed.predict(rows))
    assert log_loss(rows.bought, found.probability_Yes) == pytest.approx(
        pushed.metrics["log_loss"], abs=1e-5
    )
    assert roc_auc_score(rows.bought, found.probability_Yes) == pytest.approx(
        pushed.metrics["auc"], abs=1e-3
    )
    assert (found.prediction == rows.bought).mean() == pushed.metrics["accuracy"]


def test_the_export_needs_only_tensorflow_and_takes_columns_by_name(pushed):
    script = """
import json, sys, tensorflow as tf
model, row = tf.saved_model.load(sys.argv[1]), json.loads(sys.argv[2])
columns = {k: tf.constant([v], None if isinstance(v, str) else tf.float64) for k, v in row.items()}
example = tf.train.Example()
for name, value in row.items():
    feature = example.features.feature[name]
    if isinstance(value, str): feature.bytes_list.value.append(value.encode())
    elif isinstance(value, int): feature.int64_list.value.append(value)
    elif value == value: feature.float_list.value.append(value)
answers = [model.signatures["serving_default"](**columns),
           model.signatures["serve_examples"](tf.constant([example.SerializeToString()]))]
assert not {"keras_tuner", "tabrail", "tfx", "tensorflow_transform"} & set(sys.modules)
print(json.dumps([[a["prediction"][0].numpy().decode(), float(a["probabilities"][0, 1])]
                  for a in answers]))
"""
    raw = {
        "net pay, yearly": "n/a",
        "class": "  FRIST ",
        "day": "9 March 2024",
        "tract": "17031081401",
        "Größe (m²)": " 50",
        "note": "A good visit",
    }
    canonical = raw | {
        "net pay, yearly": float("nan"),
        "day": 1709942400,
        "tract": 17031081401,
        "Größe (m²)": 50.0,
    }
    done = subprocess.run(
        [sys.executable, "-c", script, pushed.model, json.dumps(canonical)],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    expected = pushed.predict(
        pd.DataFrame([raw, raw | {"class": "First"}, raw | {"tract": "17031081402"}])
    )
    chances = expected.probability_Yes
    assert (
        json.loads(done.stdout)
        == [[expected.prediction[0], pytest.approx(chances[0], abs=1e-6)]] * 2
    )
    assert chances[0] == pytest.approx(chances[1])
    assert chances[0] > chances[2]


def test_predict_keeps_rows_in_order_and_warns_of_skew(pushed, tmp_path):
    rows = shop(300, seed=1).drop(columns=["bought", "group"]).assign(prediction="mine")
    rows.loc[0, ["note", "class"]] = ["=HYPERLINK(1)", "never seen"]
    rows["Größe (m²)"] *= -100
    rows.to_csv(tmp_path / "new.csv", sep=";", index=False)
    done = tabrail(
        "predict",
        tmp_path / "new.csv",
        "--output",
        tmp_path / "out.csv.gz",
        "--workspace",
        pushed.config.workspace,
    )
    assert done.returncode == 3
    assert "skew" in done.stderr
    assert "Größe" in done.stderr
    found = pd.read_csv(tmp_path / "out.csv.gz")
    assert list(found) == [
        *list(rows)[:-1],
        "prediction_input",
        "prediction",
        "probability_No",
        "probability_Yes",
    ]
    assert found["row"].tolist() == rows["row"].tolist()
    assert found["note"][0] == "'=HYPERLINK(1)"
    assert found["Größe (m²)"].equals(rows["Größe (m²)"])
    np.testing.assert_allclose(
        found.probability_Yes, pushed.predict(rows, allow_skew=True).probability_Yes, atol=1e-6
    )


def test_predict_refuses_a_lost_column_a_changed_type_and_overwriting_its_input(pushed, tmp_path):
    shop(9).drop(columns="day").to_csv(tmp_path / "lost.csv", index=False)
    shop(9).to_csv(tmp_path / "fine.csv", index=False)
    for source, output, words in (
        ("lost.csv", "out.csv", '"day"'),
        ("fine.csv", "fine.csv", "input files"),
    ):
        done = tabrail(
            "predict",
            source,
            "--output",
            output,
            "--workspace",
            pushed.config.workspace,
            cwd=tmp_path,
        )
        assert done.returncode == 2
        assert words in done.stderr
    with pytest.raises(InputError, match='"tract" holds "twelve"'):
        pushed.predict(shop(9).assign(tract="twelve"))


def test_lineage_leads_back_to_the_file_and_forward_to_the_model(pushed):
    def steps(node):
        return {s["step"]: s for child in node["steps"] for s in [child, *steps(child).values()]}

    back = steps(lineage(pushed.config))
    assert set(back) == set(STEPS)
    assert all(step["code"] for step in back.values())
    assert back["CsvExampleGen"]["files"] == [pushed.table.sources[0].model_dump()]
    assert back["Trainer"]["config"]["training"]["epochs"] == 12
    assert back["Transform"]["augmentation"]["enabled"]
    assert back["SchemaGen"]["schema_sha256"]
    forward = json.loads(
        tabrail(
            "lineage", pushed.config.data, "--json", "--workspace", pushed.config.workspace
        ).stdout
    )
    assert [model["version"] for model in forward["models"]] == [1]
    assert steps(forward)["Pusher"]["version"] == 1


def test_what_a_step_knows_of_the_workspace_is_an_input(pushed):
    snapshot = pushed.steps["WorkspaceReader"].outputs["snapshot"].id
    readers = {n for n, s in pushed.steps.items() if snapshot in [a.id for a in s.inputs.values()]}
    assert readers == {"CsvExampleGen", "SchemaGen", "ExampleValidator", "Evaluator"}


def test_one_seed_gives_one_model_whatever_the_row_order(tmp_path):
    frame = plain(1500).assign(y=lambda f: np.where(f.y, f.c, "None"))
    for name, rows in ("a", frame[:700]), ("b", frame[700:]):
        (tmp_path / "sorted").mkdir(exist_ok=True)
        rows.sort_values("y").to_csv(tmp_path / f"sorted/{name}.csv", index=False)
    first = run(frame, label="y", workspace=tmp_path / "1", slices=["c"], **QUICK)
    second = run(tmp_path / "sorted", label="y", workspace=tmp_path / "2", slices=["c"], **QUICK)
    assert first.table.target.class_names == ["None", "x", "y", "z"]
    assert first.metrics["accuracy"] > 0.8
    assert (first.rows, first.metrics) == (second.rows, second.metrics)


@pytest.mark.system
def test_multi_processing_gives_the_same_splits_statistics_and_metrics(pushed, tmp_path):
    for place, rows in enumerate(np.array_split(shop(), 3)):
        rows.to_csv(tmp_path / f"{place}.csv", index=False)
    beam = {"args": ["--direct_running_mode=multi_processing", "--direct_num_workers=2"]}
    other = run(tmp_path / "*.csv", pushed.config, workspace=tmp_path / "workspace", beam=beam)
    assert (other.rows, other.metrics) == (pushed.rows, pushed.metrics)
    for split in pushed.rows:
        ours, theirs = (
            artifacts.load_statistics(r.uri("StatisticsGen", "statistics"), split)
            for r in (pushed, other)
        )
        assert ours == theirs


def test_a_label_that_is_never_negative_is_never_predicted_negative(tmp_path):
    frame = plain().assign(y=lambda f: (f.a - 11).clip(lower=0))
    predictions = run(frame, label="y", workspace=tmp_path, **TREES).predict(frame).prediction
    assert predictions.min() == 0
    assert predictions.max() > 3


def test_a_saved_index_is_no_feature_and_spellings_outlive_the_first_file(tmp_path):
    frame = plain().rename(columns={"b": "A"})
    frame = frame.assign(
        c=frame.c.replace("x", "\\N"),
        at=[f"{n % 24}:30" for n in frame.A],
        born=[f"4/25/{n + 40}" for n in frame.A],
    )
    frame.set_index(frame.index % 7).to_csv(tmp_path / "d.csv")
    first = run(tmp_path / "d.csv", label="y", workspace=tmp_path / "w", **TREES)
    assert first.table.usable == ["a", "A", "c", "at", "born"]
    assert first.metrics["auc"] > 0.9
    assert first.table.summaries["c"].missing
    assert first.table.summaries["born"].percentiles[0] < 0
    plain_cells = frame.assign(
        c=frame.c.replace("\\N", None), born=[f"19{n + 40}-04-25" for n in frame.A]
    )
    assert first.predict(frame).probability_1.equals(first.predict(plain_cells).probability_1)
    frame.to_csv(tmp_path / "d.csv", index=False)
    second = run(first.config)
    assert not second.findings
    assert second.table.columns == first.table.columns[1:]


@pytest.mark.parametrize("settings", [QUICK, TREES], ids=["default", "trees"])
def test_the_answer_is_the_weighted_mean_of_rows_that_look_alike(tmp_path, settings):
    frame, heavy = plain(3000), np.random.default_rng(1).random(3000) < 0.5
    frame = frame.assign(y=2 * frame.a + 4 * heavy, w=np.where(heavy, 9, 1))
    result = run(frame, label="y", weight="w", workspace=tmp_path, **settings)
    shift = result.predict(frame.drop(columns="w")).prediction - 2 * frame.a
    assert shift.mean() == pytest.approx(3.6, abs=0.3)  # Without the weights, it would be 2.


def test_regression_far_from_zero_with_tuning_and_row_weights(tmp_path):
    frame = plain().assign(y=lambda f: 1.7e9 + f.a / 10 + (f.c == "x"), w=lambda f: 1 + f.b % 2)
    result = run(frame, label="y", weight="w", workspace=tmp_path, tuning={"trials": 2}, **QUICK)
    assert result.status == "pushed"
    assert result.metrics["r2"] > 0.9
    assert result.left_out == {"w": "the weight"}
    assert np.abs(result.predict(frame.drop(columns="w")).prediction - frame.y).mean() < 0.15
    assert (
        result.steps["Trainer"].inputs["hyperparameters"].id
        == result.steps["Tuner"].outputs["best_hyperparameters"].id
    )
    assert list(tmp_path.glob("artifacts/Trainer/model_run/*/**/events.out.tfevents.*"))


def test_own_code_is_used_and_an_edit_reruns_just_its_steps(tmp_path, monkeypatch):
    (tmp_path / "own_helper.py").write_text("SHIFT = 1\n")
    (tmp_path / "own_features.py").write_text(
        "import tensorflow_transform as tft\nimport own_helper\n"
        "def features(inputs):\n"
        "    return {'a': tft.scale_to_z_score(inputs['a'] + own_helper.SHIFT),\n"
        "            'b': inputs['b'] / 25 - 1,\n"
        "            'c': tft.compute_and_apply_vocabulary(inputs['c'], num_oov_buckets=1)}\n"
    )
    (tmp_path / "own_noise.py").write_text(
        "from tabrail.modules import BaseRandomCellTransform\n"
        "class Jitter(BaseRandomCellTransform):\n"
        "    def replacement(self, name, column, backend):\n"
        "        return column + backend.normal((len(column),)) / 10\n"
    )
    (tmp_path / "own_model.py").write_text(
        "import keras\nfrom keras.layers import Dense\ndef build(features, outputs, settings):\n"
        "    return keras.Sequential([Dense(16, 'relu'), Dense(outputs)])\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    given = QUICK | {
        "preprocessing_fn": "own_features.features",
        "model": {"builder": "own_model:build"},
        "augmentation": {
            "transforms": [{"kind": "own_noise.Jitter", "n_probs": [0, 1], "cols": ["a"]}]
        },
    }

    def again():
        return run(plain(), label="y", workspace=tmp_path / "workspace", **given)

    first = again()
    assert first.metrics["auc"] > 0.9
    assert artifacts.load_preview(first.uri("Transform", "transform_graph")).mode == "copies"
    model = tmp_path / "own_model.py"
    model.write_text(model.read_text().replace("16", "24"))
    edited = again()
    assert executed(edited) == {"Trainer", "Evaluator", "InfraValidator"}
    assert edited.metrics != first.metrics
    (tmp_path / "own_helper.py").write_text("SHIFT = 2\n")
    assert executed(again()) == {"Transform", "Trainer", "Evaluator", "InfraValidator"}


def test_crosses_keep_the_swap_detector_and_the_report_shows_each_member(tmp_path):
    result = run(plain(), label="y", workspace=tmp_path, crosses=[{"columns": ["b", "c"]}], **QUICK)
    members = artifacts.load_training(result.uri("Trainer", "model_run")).members
    shares = {member["name"]: member["shares"] for member in members}
    assert shares["network"][2] == 0 < shares["robust trees"][2]
    assert np.sum(list(shares.values()), axis=0) == pytest.approx([1, 1, 1])
    assert "Robust trees" in Path(result.report).read_text()


@pytest.mark.parametrize("kind", ["text", "number"])
def test_a_table_of_three_yes_no_columns_of_one_kind(tmp_path, kind):
    bits = np.random.default_rng(0).integers(0, 2, (1500, 3))
    cells = bits if kind == "number" else np.array(["no", "yes"])[bits]
    frame = pd.DataFrame(cells, columns=["a b", "a_b", "from"]).assign(y=bits.sum(1) > 1)
    result = run(frame, label="y", workspace=tmp_path, **QUICK)
    assert (result.status, result.table.split.by, result.metrics["accuracy"]) == (
        "pushed",
        "copies",
        1,
    )
    assert result.predict(frame[:20]).prediction.equals(frame.y[:20])


def test_predict_answers_empty_rows_and_escapes_only_formulas(pushed, tmp_path):
    kept = ["+44 20 7946 0958", "+1 (555) 010-9999", "-5", "-$12.50", "-1e-3"]
    formulas = ["=1+1", "=\n1+1", "@SUM(1)", "-E1", "+cmd|' /C calc'!A0"]
    rows = shop(11).assign(row=[*kept, *formulas, None]).astype(object)
    rows.loc[10] = None
    rows.loc[0, "net pay, yearly"] = 1e308
    rows.to_csv(tmp_path / "new.csv", index=False)
    done = tabrail(
        "predict",
        "new.csv",
        "--output",
        "out.csv",
        "--workspace",
        pushed.config.workspace,
        cwd=tmp_path,
    )
    found = pd.read_csv(tmp_path / "out.csv", dtype={"row": str})
    assert "Wrote 11 " in done.stdout
    assert found.row[:10].tolist() == kept + [f"'{f}" for f in formulas]
    np.testing.assert_allclose(
        found.probability_Yes, pushed.predict(rows).probability_Yes, atol=1e-6
    )


def test_importance_finds_an_interaction_among_many_columns(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (1500, 130))).add_prefix("c")
    frame["y"] = (frame.c7 & frame.c99) | (frame.c120 & frame.c50)
    importance = run(frame, label="y", workspace=tmp_path, **TREES).evaluation.importance
    assert set(list(importance)[:4]) == {"c7", "c99", "c120", "c50"}
    assert len(importance) < 100


def test_an_export_holds_the_model_once(pushed):
    model = SavedModel.FromString(Path(pushed.model, "saved_model.pb").read_bytes())
    names = [f.signature.name for f in model.meta_graphs[0].graph_def.library.function]
    assert sum("score_and_spread" in name for name in names) == 1


def test_a_model_that_fails_in_a_fresh_process_is_not_pushed(tmp_path, monkeypatch):
    monkeypatch.setattr(infra_validator, "ask", lambda request: ask(request | {"model": "absent"}))
    result = run(plain(), label="y", workspace=tmp_path, **TREES)
    assert result.version is None
    assert "fails in a fresh process" in result.reasons[0]
