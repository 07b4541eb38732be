"""A cell has one meaning in training, `predict`, `serve`, Python and the SavedModel."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
from helpers import QUICK, TREES, examples, plain
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.testclient import TestClient
from typer.testing import CliRunner

from tabrail.modules.dataset.spelling import Spelling, build_spelling, with_known_values
from tabrail.modules.dataset.table import Contract
from tabrail.modules.errors import SkewError
from tabrail.modules.model.spelling_graph import settle_numbers, settle_texts
from tabrail.modules.reading import Column, InputSettings
from tabrail.modules.serving.http_api import create_app
from tabrail.modules.serving.model_manager import Service
from tabrail.modules.serving.prometheus import Monitor
from tabrail.pipeline import run
from tabrail.pipeline.cli import app

quick = settings(derandomize=True, deadline=None, database=None)
TEXTS = st.one_of(
    st.text("aB ßẞΣςσİıÉ\t\u00a0\u3000\u200b?-", max_size=6),
    st.text("0012.-", max_size=5),
    st.sampled_from(["Yes", "no", "T", "f", "TRUE", "False", "1", "0.0", "NA", "n/a"]),
)


def rules(known=(), pairs=None, missing=()):
    given = InputSettings(missing_values=list(missing))
    first = build_spelling(Column("x", "text"), given, pairs or {}, Spelling())
    return with_known_values(first, first(pa.array(known, pa.string())).drop_null().unique())


@pytest.mark.parametrize(
    "spelling, cells, values",
    [
        (rules(), [" A  b", "ΟΔΟΣ", "?", "\u200bx"], ["a b", "οδοσ", None, "x"]),
        (rules(pairs={"Cok": "Cook", "-": None}), ["COK", "-", "cook"], ["cook", None, "cook"]),
        (rules(missing=["n.a."]), ["N.A.", "na"], [None, "na"]),
        (rules(["02134", "V1"]), ["2134", "2134.0", "02134", "134"], ["02134"] * 3 + ["134"]),
        (rules(["1", "250.10"]), ["1.0", "250.1", "250"], ["1", "250.10", "250"]),
        (rules(["01", "1"]), ["01", "1", "1.0"], ["01", "1", "1.0"]),
        (rules(["01", "07"], {"7": "7"}), ["1", "7", "07"], ["01", "7", "07"]),
        (rules(["True", "False"]), ["1", "0.0", "T", "no", "NA"], ["true", "false"] * 2 + [None]),
        (rules(["f", "t", "n"]), ["n", "1", "NA"], ["n", "1", "na"]),
        (rules(["Köln"]), ["Ko\u0308ln"], ["köln"]),
    ],
)
def test_worked_answers(spelling, cells, values):
    assert spelling(pa.array(cells)).to_pylist() == values


@quick
@given(
    st.lists(
        st.tuples(st.lists(TEXTS, max_size=3), TEXTS, st.none() | TEXTS, TEXTS),
        min_size=2,
        max_size=2,
    ),
    st.lists(TEXTS, min_size=1, max_size=12),
)
def test_arrow_and_the_graph_agree_and_a_second_pass_changes_nothing(columns, cells):
    spellings = [rules(known, {old: new}, [marker]) for known, old, new, marker in columns]
    cells += [text for known, *others in columns for text in [*known, *others] if text]
    graph = settle_texts(tf.constant([cells] * 2), spellings).numpy()
    for spelling, found in zip(spellings, graph, strict=True):
        once = spelling(pa.array(cells))
        assert [text.decode() or None for text in found] == once.to_pylist()
        assert spelling(once) == once


def test_a_missing_marker_is_a_value_however_it_is_spelled():
    given = InputSettings(missing_values=["-9.99e2", "1970-01-02", "n.a."])
    number, day = (
        build_spelling(Column("x", k), given, {}, Spelling()) for k in ("number", "datetime")
    )
    assert (number.missing, day.missing) == ([-999], [86400])
    assert number(pa.array([-999, 86400])).to_pylist() == [None, 86400]
    found = settle_numbers(tf.constant([[-999, 86400, np.inf]] * 2, tf.float64), [number, day])
    assert np.isnan(found).tolist() == [[True, False, True], [False, True, True]]


@pytest.mark.parametrize(
    "cells, names",
    [
        (["1", "1.0", "True", "0", "0.0", "False"], ["False", "True"]),
        (["Yes", "No", "NA", "Yes", "No", "Y"], ["No", "Yes"]),
    ],
)
def test_a_label_in_several_spellings_has_two_classes(tmp_path, cells, names):
    table, _ = examples(plain(600).assign(y=cells * 100), tmp_path, label="y")
    assert (table.label.task, table.label.class_names) == ("binary", names)
    assert table.cleaned.get("rows without a label", 0) == 100 * cells.count("NA")


def test_later_files_are_respelled_before_they_are_split(tmp_path):
    frame = plain().assign(zip=lambda f: "0" + (2100 + f.b).astype(str), flag=lambda f: f.a > 10)
    table, splits = examples(frame, tmp_path / "1", label="y")
    later = frame.assign(zip=frame.zip.astype(float), flag=frame.flag * 1, y=frame.y == 1)
    contract = Contract(columns=table.columns, spellings=table.spellings, split=table.split)
    again, respelled = examples(later, tmp_path / "2", contract, label="y")
    pd.testing.assert_frame_equal(splits["test"], respelled["test"])
    assert again.label.class_names == ["0", "1"]
    assert not again.conflicts


def test_replace_comes_before_groups_and_duplicates(tmp_path):
    frame = pd.concat(
        [plain().assign(c=lambda f, end=end: f.b.astype(str) + end) for end in ("x", "x ltd")]
    )
    asked = {
        "replace": {"c": {f"{n}x ltd": f"{n}x" for n in range(50)}},
        "split": {"by": "group", "column": "c"},
        "cleaning": {"drop_duplicates": True},
    }
    table, splits = examples(frame, tmp_path, label="y", **asked)
    assert table.cleaned["duplicate rows"] == frame.drop(columns="c").duplicated().sum()
    assert sum(rows.c.nunique() for rows in splits.values()) == 50


OWN_FUNCTION = """import tensorflow_transform as tft
def features(inputs):
    texts = ["city", "zip", "flag"]
    found = {name: tft.compute_and_apply_vocabulary(inputs[name]) + 1 for name in texts}
    return found | {"x": inputs["x"], "bit": inputs["bit"]}
"""


def random_case(rng):
    """A table, its settings, some of its rows, and those rows spelled in other ways."""
    truths = [("False", "True"), ("no", "yes"), ("f", "t")]
    no, yes = truths[rng.integers(3)]
    marker, zips = int(rng.integers(-999, -99)), [f"0{n}" for n in rng.integers(1000, 9999, 4)]
    choices = {"city": ["Köln", "New York", "Oslo"], "zip": zips, "flag": [no, yes], "bit": [0, 1]}
    places = {name: rng.integers(len(values), size=900) for name, values in choices.items()}
    frame = pd.DataFrame({name: np.array(choices[name])[places[name]] for name in choices})
    frame["x"] = rng.normal(size=900).round(2)
    frame["y"] = (frame.x + sum(p % 2 for p in places.values()) * 2 > 3.5) * 1
    frame = frame.astype(object).mask(
        (rng.random(frame.shape) < 0.1) & frame.columns.isin(["x", "city"])
    )
    given = {
        "replace": {"city": {"NYC": "New York"}},
        "input": {"missing_values": {"x": [marker], "city": ["n.a."]}},
    }
    others = {
        "Köln": [" KÖLN", "Ko\u0308ln"],
        "New York": ["new   york", "nyc"],
        **{code: [code[1:], f"{code[1:]}.0"] for code in zips},
        no: ["0", "N", "FALSE"],
        yes: ["1.0", "Y", "true"],
    }
    clean = frame.drop(columns="y")[:60]
    respelled = clean.map(lambda cell: str(rng.choice(others[cell])) if cell in others else cell)
    return frame, given, clean, respelled.fillna({"x": marker, "city": "N.A."})


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("seed", range(3))
def test_every_route_gives_one_answer(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame, given, clean, rows = random_case(np.random.default_rng(seed))
    if seed % 2:
        (tmp_path / "own_spelling.py").write_text(OWN_FUNCTION)
        given["preprocessing_fn"] = "own_spelling.features"
    result = run(frame, label="y", **(TREES if seed else QUICK), **given)
    expected = result.predict(clean)
    assert expected.prediction.dtype == "int64"
    assert expected.probability_1.std() > 0.1

    model, columns = tf.saved_model.load(result.model), rows.to_dict("list")
    tensors = {
        n: tf.constant(c, tf.float64 if n in ("x", "bit") else tf.string)
        for n, c in columns.items()
    }
    records = [tf.train.Example() for _ in rows.index]
    for name, cells in columns.items():
        for record, cell in zip(records, cells, strict=True):
            record.features.feature[name].bytes_list.value.append(str(cell).encode())
    serialized = tf.constant([record.SerializeToString() for record in records])
    rows["bit"] = rows.bit == 1
    rows.to_csv("new.csv", index=False)
    assert CliRunner().invoke(app, ["predict", "new.csv", "--output", "out.csv"]).exit_code == 0
    service = Service(result.workspace.releases, (monitor := Monitor(None)).observe)
    served = TestClient(create_app(service, monitor, "tabrail", ["*"])).post(
        "/v1/models/tabrail:predict", content=json.dumps({"inputs": rows.to_dict("list")})
    )
    routes = {
        "python": result.predict(rows).probability_1,
        "predict": pd.read_csv("out.csv").probability_1,
        "serve": np.array(served.json()["outputs"]["probabilities"])[:, 1],
        "serving_default": model.signatures["serving_default"](**tensors)["probabilities"][:, 1],
        "serve_examples": model.signatures["serve_examples"](serialized)["probabilities"][:, 1],
    }
    for name, found in routes.items():
        np.testing.assert_allclose(found, expected.probability_1, atol=1e-5, err_msg=name)
    with pytest.raises(SkewError, match='"x"'):
        result.predict(frame.assign(x=frame.x * 100))
