"""`extend`, and stock arguments, none of which may open a gate."""

import json
import os
import re

import pytest
from helpers import ROOT, TREES, executed, plain, tabrail
from tfx.orchestration.local.local_dag_runner import LocalDagRunner

from tabrail import components
from tabrail.modules.errors import InputError
from tabrail.pipeline import Config, create_pipeline, lineage, run
from tabrail.pipeline.graph import build_components as graph
from tabrail.pipeline.lineage.runs import find_run

OWN_COMPONENT, EVAL_CONFIG = re.findall(
    r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S
)


@pytest.fixture
def extending(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def config(name, code, frame=None):
        (tmp_path / f"{name}.py").write_text(code)
        (plain() if frame is None else frame).rename(columns={"y": "churned"}).to_csv(
            "d.csv", index=False
        )
        return Config(data="d.csv", label="churned", extend=f"{name}.extend", **TREES)

    return config


def test_a_component_of_ones_own_is_run_recorded_and_rerun_when_edited(extending):
    config = extending("own_size", OWN_COMPONENT)
    LocalDagRunner().run(create_pipeline(config))
    first = find_run(config)
    size = first.results["ModelSize"]["megabytes"]
    assert first.status == "pushed"
    assert 0 < size < 10
    assert lineage(config)["steps"][-1]["results"] == {"megabytes": size}
    assert "ModelSize.megabytes" in tabrail("runs").stdout
    assert "megabytes" in tabrail("lineage").stdout
    assert executed(run(config)) == set()

    edited = run(extending("own_size", OWN_COMPONENT.replace("1e6", "1e9")))
    assert executed(edited) == {"ModelSize"}
    assert json.loads(json.dumps(edited.as_json()))["results"]["ModelSize"]["megabytes"] < size
    with pytest.raises(ValueError, match="too large"):
        run(extending("own_size", OWN_COMPONENT.replace("1e6", "1")), seed=1)
    assert os.listdir("workspace/serving") == ["1"]


def test_a_stock_eval_config_adds_its_thresholds_to_the_gate(extending):
    def failed(result):
        return [rule.name for rule in result.evaluation.rules if not rule.passed]

    lax = EVAL_CONFIG.replace("0.8", "0.0")
    shuffled = plain().assign(y=plain(seed=1).y)
    assert failed(run(extending("own_eval", lax, shuffled))) == ["beats_constant"]
    assert failed(run(extending("own_eval", EVAL_CONFIG.replace("0.8", "0.9999")))) == [
        "eval_config"
    ]
    assert not os.path.exists("workspace/serving")
    result = run(extending("own_eval", EVAL_CONFIG))
    assert result.status == "pushed"
    assert result.evaluation.rules[-1].name == "eval_config"


def test_a_gate_cannot_be_taken_out(extending):
    config = extending("own_cut", "def extend(steps, config): del steps['Evaluator']")
    with pytest.raises(InputError, match='Pusher needs the output "blessing" of Evaluator'):
        run(config)


def rebuilt(name, config, **arguments):
    inputs = next(node for node in graph(Config()) if node.id == name).inputs
    return getattr(components, name)(**inputs, **arguments, config=config)


@pytest.mark.parametrize(
    "name, arguments",
    [
        ("Transform", {"materialize": True}),
        ("Transform", {"disable_statistics": True}),
        ("SchemaGen", {"infer_feature_shape": False}),
        ("ExampleValidator", {"exclude_splits": ["eval"]}),
    ],
)
def test_a_harmless_stock_argument_keeps_our_executor(name, arguments):
    assert not rebuilt(name, Config(), **arguments).exec_properties["stock"]


@pytest.mark.parametrize(
    "name, arguments, settings, words",
    [
        ("Transform", {"materialize": False}, {}, "`materialize` has no effect"),
        ("Transform", {"preprocessing_fn": "a.b"}, {}, "would ignore augmentation"),
        (
            "Transform",
            {"preprocessing_fn": "a.b", "augmentation": {"enabled": False}},
            {"protected": ["c"]},
            "would ignore protected",
        ),
        ("Trainer", {"run_fn": "a.b"}, {}, "would ignore augmentation"),
        ("Evaluator", {"example_splits": ["train"]}, {}, "without eval_config"),
    ],
)
def test_a_stock_argument_that_would_lose_something_is_refused(name, arguments, settings, words):
    with pytest.raises(InputError, match=words):
        rebuilt(name, Config(**settings), **arguments)
