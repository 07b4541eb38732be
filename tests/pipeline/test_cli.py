import json
import os
import subprocess
import sys

import pytest
from helpers import BIN, QUICK_FLAGS, ROOT, plain, shop, tabrail
from hypothesis import given, settings
from hypothesis import strategies as st

from tabrail.modules.errors import InputError
from tabrail.pipeline import Config, load_config
from tabrail.pipeline.cli.scaffold import render_config_schema


@pytest.fixture
def folder(tmp_path):
    plain().rename(columns={"y": "outcome"}).to_csv(tmp_path / "sales.csv", index=False)
    return tmp_path


@pytest.mark.parametrize(
    "words, hint",
    [
        (["run", "sale.csv", "--label", "outcome"], "sales.csv"),
        (["run", "sales.csv", "--label", "outcom"], 'Did you mean "outcome"'),
        (["run", "sales.csv"], "--label"),
        (["run", "sales.csv", "--label", "outcome", "--drop", "outcome"], "cannot be dropped"),
        (["run", "sales.csv", "--label", "outcome", "--slice", "d"], 'no column "d"'),
        (
            ["run", "sales.csv", "--label", "outcome", "--set", "training.epoch=1"],
            'Did you mean "epochs"',
        ),
        (
            ["run", "sales.csv", "--label", "outcome", "--set", "preprocessing_fn=no.such"],
            "Cannot import",
        ),
        (
            ["run", "sales.csv", "--set", "metadata=mysql://me:hunter2@db/x"],
            "TABRAIL_METADATA_PASSWORD",
        ),
        (["predict", "sales.csv", "--output", "out.csv"], "is not a workspace"),
        (["kubeflow", "compile", "--output", "p.yaml"], "SQLite"),
        (["rnu"], "run"),
        (["run"], "--example"),
        (["run", "sales.csv", "--label=a", "--label", "b"], "more than once"),
    ],
)
def test_a_mistake_is_refused_with_a_hint_before_tensorflow_is_imported(folder, words, hint):
    command = [sys.executable, "-X", "importtime", BIN / "tabrail", *words]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    message = "\n".join(
        line for line in done.stderr.splitlines() if not line.startswith("import time")
    )
    assert done.returncode == 2
    assert hint in message
    assert "| tensorflow\n" not in done.stderr.replace("  ", "")
    assert "apache_beam" not in done.stderr
    assert "Traceback" not in message
    assert "hunter2" not in message
    assert os.listdir(folder) == ["sales.csv"]


def test_json_is_one_object_even_for_an_error(folder):
    assert json.loads(tabrail("run", "none.csv", "--json", cwd=folder).stdout)["status"] == "error"
    found = json.loads(tabrail("inspect", "sales.csv", "--json", cwd=folder).stdout)
    assert found["rows"] == 1000
    assert found["columns"]["c"] == {"type": "text", "missing": 0}


def test_a_character_that_the_terminal_lacks_is_escaped(tmp_path):
    (tmp_path / "d.csv").write_text("name,n\nZoë,1\n")
    done = tabrail("inspect", tmp_path / "d.csv", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0
    assert r"Zo\xeb" in done.stdout


@pytest.mark.parametrize(
    "label, task, hint",
    [("y", "binary", "decision"), ("c", "multiclass", "f1"), ("a", "regression", "r2")],
)
def test_init_suggests_settings_that_suit_the_task(tmp_path, label, task, hint):
    plain(100).to_csv(tmp_path / "rows.csv", index=False)
    tabrail("init", "rows.csv", "--label", label, cwd=tmp_path, check=True)
    text = (tmp_path / "tabrail.yaml").read_text()
    assert f"# task: {task} " in text
    assert hint in text
    assert ("auc" in text) == (task == "binary")


def test_init_writes_a_config_that_loads_from_anywhere_also_uncommented(folder):
    assert tabrail("init", "sales.csv", "--label", "OUTCOME", cwd=folder).returncode == 0
    config = load_config(path := folder / "tabrail.yaml")
    assert (config.data, config.label, config.workspace) == (
        f"{folder}/sales.csv",
        "outcome",
        f"{folder}/workspace",
    )
    assert tabrail("init", "sales.csv", "--label", "a", cwd=folder).returncode == 2
    lines = path.read_text().splitlines()
    path.write_text(
        "\n".join(line.removeprefix("# ") for line in lines[2:] if not line.startswith("# The"))
    )
    assert load_config(path).input.types == {
        "a": "number",
        "b": "number",
        "c": "text",
        "outcome": "number",
    }


def test_yaml_values_keep_their_spelling(tmp_path):
    (path := tmp_path / "c.yaml").write_text(
        "label: no\nreplace: {answer: {yes: on, 007: 1.50}}\n"
        "augmentation: {enabled: off}\ntraining: {learning_rate: 1e-3}"
    )
    config = load_config(path, ["drop=[2024, n]", "columns.a.buckets=4"])
    assert (config.label, config.drop, config.replace) == (
        "no",
        ["2024", "n"],
        {"answer": {"yes": "on", "007": "1.50"}},
    )
    assert (
        config.augmentation.enabled,
        config.training.learning_rate,
        config.columns["a"].buckets,
    ) == (False, 0.001, 4)
    path.write_text("seed: 1\nseed: 2")
    with pytest.raises(InputError, match='"seed" is set twice'):
        load_config(path)


@settings(derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(Config.model_fields)), st.text("a1.=[]{}:, \"'-*&!", max_size=10))
def test_any_set_pair_gives_a_config_or_an_input_error(key, value):
    try:
        config = load_config(None, [f"{key}={value}"])
    except InputError as error:
        assert str(error).endswith((".", "?"))
    else:
        assert Config.model_validate_json(config.part(key)) == config


def test_the_json_schema_is_current():
    assert (ROOT / "schemas/config.schema.json").read_text() == render_config_schema(), (
        "run `make schema`"
    )


@pytest.mark.system
@pytest.mark.parametrize("engine", ["beam", "local"])
def test_the_tfx_cli_works_from_any_folder(folder, engine):
    tabrail("init", "sales.csv", "--label", "outcome", *QUICK_FLAGS, cwd=folder, check=True)
    home = os.environ | {f"{engine.upper()}_HOME": str(folder / "home")}

    def tfx(*words, cwd=folder):
        done = subprocess.run(
            [BIN / "tfx", *words, f"--engine={engine}"],
            capture_output=True,
            text=True,
            cwd=cwd,
            env=home,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    for verb in "create", "compile", "update":
        assert "successfully" in tfx("pipeline", verb, "--pipeline_path=tabrail_pipeline.py")
    assert not (folder / "workspace").exists()
    name = tfx("pipeline", "list").split()[-2]
    assert "Pushed as version 1" in tfx("run", "create", f"--pipeline_name={name}", cwd="/")
    make = [
        "make",
        "-C",
        ROOT,
        "tfx-run",
        f"PIPELINE={folder}/tabrail_pipeline.py",
        f"ENGINE={engine}",
    ]
    for name in os.listdir(folder / "home") if engine == "beam" else []:
        tfx("pipeline", "delete", f"--pipeline_name={name}")
    assert (
        "Up to date"
        in subprocess.run(make, capture_output=True, text=True, env=home, check=True).stdout
    )


@pytest.mark.system
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_example(tmp_path, source):
    def call(*words):
        return subprocess.run(
            words, cwd=tmp_path, check=True, capture_output=True, text=True
        ).stdout

    uv, python = ROOT / ".runtime/bootstrap/bin/uv", ROOT / ".runtime/python/bin/python3"
    target = f"git+file://{ROOT}"
    if source == "wheel":
        call("git", "clone", "-q", ROOT, "clone")
        call(uv, "build", "--wheel", "--python", python, "--out-dir", "dist", "clone")
        (target,) = tmp_path.glob("dist/*.whl")
    call(python, "-m", "venv", "--without-pip", "venv")
    call(
        uv, "pip", "install", "--python", "venv", "--constraint", ROOT / "requirements.lock", target
    )
    (tmp_path / "pipeline.py").write_text("raise SystemExit('a user file was imported')")
    found = json.loads(call("venv/bin/tabrail", "run", "--example", "--json"))
    assert found["status"] == "pushed"
    assert found["metrics"]["auc"] >= 0.92
    assert found["model"] == f"{tmp_path}/workspace-example/serving/1"


@pytest.mark.parametrize("command", ["predict", "check"])
def test_scoring_in_a_workspace_needs_neither_tfx_nor_beam(pushed, tmp_path, command):
    shop(100, seed=1).drop(columns="bought").to_csv(tmp_path / "new.csv", index=False)
    start = "import sys; sys.modules |= dict.fromkeys(['tfx', 'apache_beam'])"
    words = [command, "new.csv", "--workspace", pushed.config.workspace]
    words += ["--output=out.csv"] * (command == "predict")
    code = f"{start}; import tabrail.pipeline.cli as c; c.main()"
    done = subprocess.run([sys.executable, "-c", code, *words], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"100 " in done.stdout, done.stderr
