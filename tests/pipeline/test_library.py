"""The Python interface: its names, its examples, what it takes, and what it leaves alone."""

import doctest
import logging
import os
import random
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, ROOT, plain, shop
from hypothesis import given, settings
from hypothesis import strategies as st

import tabrail
from tabrail.pipeline import EXAMPLE_DATA

REFERENCE = runpy.run_path(str(ROOT / "tools/make_reference.py"))
PUBLIC = dict(REFERENCE["list_public"]())


@pytest.fixture(scope="module")
def example_folder(tmp_path_factory):
    folder, adult = (
        tmp_path_factory.mktemp("examples"),
        pd.read_csv(EXAMPLE_DATA, skipinitialspace=True),
    )
    names = {"rows": adult[:2000], "later_rows": adult[2000:3000]}
    names["few_trees"] = {"kind": "trees", "trees": 50}
    tabrail.run(
        names["rows"], label="income", model=names["few_trees"], workspace=folder / "workspace"
    )
    return folder, names | {"tabrail": tabrail, "Path": Path, "EXAMPLE_DATA": EXAMPLE_DATA}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example_that_runs(name, example_folder, monkeypatch):
    folder, names = example_folder
    monkeypatch.chdir(folder)
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, dict(names), name, None, 0)
    report = []
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example, out=report.append)
    assert result.attempted
    assert not result.failed, "".join(report)


def test_the_reference_is_built_from_the_docstrings():
    assert (ROOT / "docs/reference.md").read_text() == REFERENCE["render_reference"]() + "\n"


def test_importing_the_package_loads_no_large_library():
    code = "import sys, tabrail; print(*dir(tabrail), {'numpy', 'pydantic'} & set(sys.modules))"
    words = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"run", "load", "Config", "InputError", "SkewWarning", "__version__"} <= set(words)
    assert words[-1] == "set()"


def describe_process():
    from apache_beam.options.pipeline_options import StandardOptions
    from apache_beam.runners.worker.statesampler import StateSampler
    from tfx.orchestration.portable.mlmd import execution_lib

    return {
        "descriptors": [os.readlink(f"/proc/self/fd/{number}") for number in (1, 2)],
        "streams": (sys.stdout, sys.stderr),
        "logging": (list(logging.root.handlers), logging.root.level),
        # setuptools adds a folder of its own when a library first imports it.
        "path": [folder for folder in sys.path if "setuptools" not in folder],
        "numpy": np.random.get_state()[1].tolist(),
        "beam": (StandardOptions.DEFAULT_RUNNER, StateSampler.__init__.__defaults__),
        "tfx": execution_lib.get_executions_associated_with_all_contexts,
    }


def test_a_run_leaves_its_process_as_it_was(tmp_path):
    (tmp_path / "tabrail.yaml").write_text("label: y")
    before, twin = describe_process(), random.Random()
    twin.setstate(random.getstate())
    result = tabrail.run(plain(), tabrail.load_config(tmp_path / "tabrail.yaml"), **QUICK)
    assert result.status == "pushed"
    assert describe_process() == before
    # Libraries draw from Python's generator, but its sequence goes on.
    assert random.getrandbits(32) in (twin.getrandbits(32) for _ in range(1_000_000))


@pytest.fixture(scope="module")
def model(pushed):
    return tabrail.load(pushed.config.workspace)


def test_predictions_from_four_threads_leave_their_process_as_it_was(model):
    before = describe_process()
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(model.predict, [shop(50, 1)] * 8))
    assert all(own.equals(answers[0]) for own in answers)
    assert describe_process() == before


RETYPINGS = {
    "as read": lambda rows: rows,
    "timestamps": lambda rows: rows.assign(day=pd.to_datetime(rows.day)),
    "nullable": lambda rows: rows.convert_dtypes(),
    "categories": lambda rows: rows.astype({"class": "category", "tract": "category"}),
    "float32": lambda rows: rows.astype({"net pay, yearly": "float32"}),
    "text": lambda rows: rows.astype(str).rename(columns=str.upper),
}


@pytest.mark.filterwarnings("ignore::tabrail.SkewWarning")
@settings(derandomize=True, deadline=None, database=None, max_examples=20)
@given(st.integers(0, 39), st.sampled_from(list(RETYPINGS)), st.sets(st.integers(1, 6), max_size=3))
def test_a_row_gets_the_same_answer_alone_as_among_others(model, place, retyping, gaps):
    rows = shop(40, 2)
    for name in rows.columns[list(gaps)]:
        rows[name] = rows[name].mask(rows.index == place)
    rows = RETYPINGS[retyping](rows)
    alone, among = model.predict(rows.iloc[[place]]), model.predict(rows).iloc[[place]]
    pd.testing.assert_frame_equal(alone, among, atol=1e-5)


def test_dicts_get_the_answers_of_a_frame(model):
    rows = shop(30, 3)
    expected = model.predict(rows)
    pd.testing.assert_frame_equal(model.predict(rows.to_dict("records")), expected)
    pd.testing.assert_frame_equal(model.predict(rows.to_dict("list")), expected)
    pd.testing.assert_frame_equal(model.predict(rows.iloc[0].to_dict()), expected[:1], atol=1e-5)


def test_a_mistyped_key_is_not_taken_for_a_missing_cell(model):
    with pytest.raises(tabrail.InputError, match='Did you mean "class"'):
        model.predict({"clas": "First"})


@pytest.mark.parametrize("data", [np.zeros((3, 2)), 7, None, [[1, 2]], pd.Series([1.0])], ids=repr)
def test_what_is_no_table_is_refused_with_the_forms_that_are_taken(model, data):
    with pytest.raises(tabrail.InputError, match="a DataFrame"):
        model.predict(data)


def test_a_label_in_the_place_of_the_config_is_refused():
    with pytest.raises(tabrail.InputError, match="Put the label in the table"):
        tabrail.run(plain().drop(columns="y"), plain().y)
