"""The report and the notebooks, in a real kernel and a real browser."""

import copy

import nbformat
import pytest
from browser import launch_browser, open_page
from helpers import HOSTILE, ROOT, TREES, plain, tabrail
from nbclient import NotebookClient
from nbconvert import HTMLExporter
from tfx.orchestration.experimental.interactive import notebook_utils
from tfx.orchestration.experimental.interactive.interactive_context import InteractiveContext

from tabrail import components
from tabrail.modules.errors import DataRefused
from tabrail.modules.support.files import Path
from tabrail.pipeline import Config, InputError, interactive_context, run
from tabrail.pipeline.report.views import describe_fit


def in_browser(path):
    """Returns the number of drawn lines, the page's text, and its errors and outside requests."""
    with launch_browser() as browser:
        page, faults = open_page(browser, path)
        drawn = page.evaluate(
            "[...document.querySelectorAll('svg .mark-line path')]"
            ".filter(p => p.getTotalLength() > 50).length"
        )
        assert not page.locator(".tabrail img").count()
        return drawn, page.inner_text("body"), faults


def test_the_report_draws_offline_and_keeps_html_as_text(pushed):
    drawn, text, faults = in_browser(pushed.report)
    assert drawn >= 5
    assert not faults
    assert HOSTILE in text
    assert (
        text.index("Pushed as version 1")
        < text.index("Confusion matrix")
        < text.index("Time by step")
    )
    assert "Fairness gaps" in text
    assert "class = first, group = a" in text


def test_a_stopped_run_has_a_report_that_can_be_rebuilt(tmp_path):
    stopped = run(
        plain().rename(columns={"y": HOSTILE}).assign(**{HOSTILE: 1}),
        label=HOSTILE,
        workspace=tmp_path,
    )
    page = Path(stopped.report).read_text()
    assert "Stopped by data validation" in page
    assert "one class" in stopped._repr_html_()
    assert "<img" not in page
    Path(stopped.report).unlink()
    assert tabrail("report", "--workspace", tmp_path).stdout.strip() == stopped.report
    assert Path(stopped.report).read_text() == page


@pytest.mark.parametrize(
    "losses, word",
    [
        ([5, 3, 2, 3, 4], "overfits"),
        ([5, 4, 3, 2, 1], "may underfit"),
        ([5, 2, 2, 2, 2], "levelled"),
    ],
)
def test_the_training_hint(losses, word):
    assert word in describe_fit(losses)


def test_both_gates_hold_in_a_plain_interactive_context(pushed, tmp_path, monkeypatch):
    monkeypatch.setitem(notebook_utils.builtins.__dict__, "__IPYTHON__", True)
    context = InteractiveContext(pipeline_root=str(tmp_path))

    def steps(name, **given):
        plain().to_csv(tmp_path / "d.csv", index=False)
        config = Config(data=tmp_path / "d.csv", label="y", workspace=tmp_path / name, **given)

        def start(kind, *inputs, **more):
            step = getattr(components, kind)(*inputs, config=config, **more)
            context.run(step)
            return step.outputs

        rows = start("CsvExampleGen")["examples"]
        statistics = start("StatisticsGen", rows)["statistics"]
        schema = start("SchemaGen", statistics)["schema"]
        encoded = start("Transform", rows, schema, **start("ExampleValidator", statistics, schema))
        inputs = {
            "examples": encoded["transformed_examples"],
            "transform_graph": encoded["transform_graph"],
        }
        model = start(
            "Trainer", **inputs, hyperparameters=start("Tuner", **inputs)["best_hyperparameters"]
        )["model"]
        blessings = (
            start("Evaluator", rows, model)["blessing"],
            start("InfraValidator", model)["blessing"],
        )
        given_rows = start("InfraValidator", model, examples=rows)["blessing"]
        assert given_rows.get()[0].get_int_custom_property("blessed")
        assert (
            start("BulkInferrer", rows, model)["inference_result"]
            .get()[0]
            .get_int_custom_property("inferred")
        )
        return start("Pusher", model, *blessings)["pushed_model"].get()[0]

    with pytest.raises(DataRefused, match="too few rows"):
        steps("data", validation={"min_rows": 5000})
    outcome = steps("model", **TREES, evaluation={"thresholds": [{"metric": "auc", "min": 2}]})
    assert outcome.get_string_custom_property("outcome") == "not_blessed"
    assert not (tmp_path / "model/serving").exists()


def test_an_output_of_another_context_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setitem(notebook_utils.builtins.__dict__, "__IPYTHON__", True)
    plain().to_csv(tmp_path / "d.csv", index=False)
    first, second = (
        Config(data=tmp_path / "d.csv", label="y", workspace=tmp_path / n) for n in "ab"
    )
    interactive_context(first).run(example_gen := components.CsvExampleGen(config=first))
    with pytest.raises(InputError, match="`examples` was made in another workspace"):
        interactive_context(second).run(components.StatisticsGen(example_gen.outputs["examples"]))


@pytest.mark.system
@pytest.mark.parametrize(
    "name, words, charts",
    [
        ("1_pipeline", ["Pushed: version 1", "reason_2_effect", "was fitted on': 29"], 5),
        (
            "2_data_validation",
            ["as if the unit had changed", "sex_female", "'TRAINING': ['income'], 'SERVING': []"],
            0,
        ),
        ("3_augmentation", ["A hidden sex is restored", "Pushed as version 1"], 5),
    ],
)
def test_a_notebook_runs_quietly_and_renders_when_exported(
    name, words, charts, tmp_path, monkeypatch
):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # With it, the kernel hides what C++ code prints.
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    notebook = nbformat.read(ROOT / f"notebooks/{name}.ipynb", 4)
    if name == "1_pipeline":  # The settings, and then the Evaluator, can be run again.
        again = ("Config(", "components.Evaluator(")
        notebook.cells += [
            copy.deepcopy(c) for c in notebook.cells if any(w in c.source for w in again)
        ]
        nbformat.validator.normalize(notebook)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    # nbconvert's default template loads MathJax and RequireJS from the internet for itself.
    page, _ = HTMLExporter(template_name="basic").from_notebook_node(notebook)
    (tmp_path / "page.html").write_text(f'<meta charset="utf-8">{page}')
    drawn, text, faults = in_browser(tmp_path / "page.html")
    assert drawn >= charts
    assert not faults
    assert all(word in text for word in words)
