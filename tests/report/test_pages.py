"""The overview, the model card and each kind of report, for a workspace with a history."""

import getpass
import json
import os
import re
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from browser import launch_browser, open_page
from helpers import HOSTILE, TREES, flattened, plain, tabrail

from tabrail.pipeline import Config, InputError, load, run
from tabrail.pipeline.lineage.history import CACHE, load_history
from tabrail.pipeline.report.model_card import write_model_card


def make_rows(seed, rows=1500):
    frame = plain(rows, seed)
    frame["c"] = frame.c.replace("z", HOSTILE)
    return frame.assign(note=[f"secret-{seed}-{n}" for n in range(rows)])


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """A push, a refusal, a hold, a promotion, late labels, a rollback, a stop and a failure."""
    folder, pages = tmp_path_factory.mktemp("a story"), {}
    (folder / "in").mkdir()
    config = Config(
        data=folder / "in", label="y", workspace=folder / "w", slices=["b", "c"], **TREES
    )

    def command(*words):
        done = tabrail(*words, "--workspace", config.workspace)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    make_rows(0).to_csv(folder / "in/1.csv", index=False)
    pushed = run(config, decision={"min_precision": 0.9})
    refused = run(config, **flattened("a"))
    make_rows(1).to_csv(folder / "in/2.csv", index=False)
    held = run(config, release={"approval": "manual"})
    command("promote")
    pages["card"] = command("report", "--card")
    pd.concat([make_rows(1), make_rows(2)]).to_csv(folder / "late.csv", index=False)
    late = json.loads(
        command("evaluate", folder / "late.csv", "--version=1", "--against=2", "--json")
    )
    promoted = Path(held.report).read_text()
    command("rollback")
    make_rows(3).eval("a = a * 100").to_csv(folder / "in/3.csv", index=False)
    stopped = run(config)
    command("schema", "accept")
    (folder / "in/4.csv").write_text("other,columns\n1,2\n")
    with pytest.raises(InputError) as failure:
        run(config)
    shutil.move(folder / "in/4.csv", folder)
    shutil.move(folder / "in/3.csv", folder)
    pages |= {"overview": f"{config.workspace}/reports/index.html", "failed": command("report")}
    pages |= {"pushed": pushed.report, "refused": refused.report, "stopped": stopped.report}
    pages |= {"withdrawn": held.report, "late": late["report"]}
    return SimpleNamespace(**locals())


@pytest.fixture(scope="module")
def other_pages(tmp_path_factory):
    """The reports of a model of twelve classes, and of a regression under a time split."""
    folder, rows = tmp_path_factory.mktemp("others"), plain(3000).drop(columns="y")
    kinds = rows.assign(y=[f"kind {n}" for n in (rows.a + rows.b // 10).round().clip(7, 18)])
    days = pd.Timestamp("2023-06-01") + pd.to_timedelta(rows.index // 8, "D")
    noise = np.random.default_rng(0).normal(size=3000) * np.where(rows.index < 2700, 1, 2)
    sales = rows.assign(day=days, y=1000 * (rows.a + days.weekday + noise))
    in_time = {"split": {"by": "time", "column": "day"}, "slices": ["c"]}
    return {
        "classes": run(
            kinds.assign(a=rows.a.round()), label="y", workspace=folder / "a", **TREES
        ).report,
        "time": run(sales, label="y", workspace=folder / "b", **in_time, **TREES).report,
        "time card": write_model_card(Config(workspace=folder / "b"), None),
    }


@pytest.fixture(scope="module")
def browser(story, other_pages):
    with launch_browser() as launched:
        yield launched


@pytest.fixture
def read(browser, story, other_pages):
    return lambda name: open_page(browser, (story.pages | other_pages)[name])[0].inner_text("body")


PAGES = ["overview", "card", "pushed", "refused", "stopped", "failed", "withdrawn", "late"]
CUT_FIGURES = """[...document.querySelectorAll('td.n')]
    .filter(td => td.checkVisibility() && td.getBoundingClientRect().right > innerWidth).length"""
HIDDEN_ROWS = """[...document.querySelectorAll('.scroll')]
    .filter(box => box.scrollHeight > box.clientHeight + 1).length"""


@pytest.mark.parametrize(
    ("width", "scheme"), [(1200, "light"), (1200, "dark"), (390, "light"), (390, "dark")]
)
@pytest.mark.parametrize("name", [*PAGES, "classes", "time", "time card"])
def test_a_page_fits_its_screen_and_keeps_text_as_text(
    browser, story, other_pages, name, width, scheme
):
    page, faults = open_page(browser, (story.pages | other_pages)[name], width, scheme)
    if folder := os.environ.get("TABRAIL_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}-{width}-{scheme}.png", full_page=True)
    assert faults == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(CUT_FIGURES) == 0
    assert page.evaluate(HIDDEN_ROWS) == 0
    assert page.locator("img, script").count() == 0
    assert "`" not in page.inner_text("body")
    ink = page.evaluate("getComputedStyle(document.querySelector('.tabrail')).color")
    assert (int(re.search(r"\d+", ink)[0]) > 128) == (scheme == "dark")
    page.close()


def test_the_history_has_every_event_in_order(story):
    assert [event.kind for event in load_history(story.config).events] == [
        *("pushed", "not_blessed", "held", "promotion", "evaluation", "rollback"),
        *("invalid_data", "acceptance", "failed"),
    ]


def test_the_history_is_made_again_if_its_cache_is_lost(story):
    before = load_history(story.config)
    (Path(story.config.workspace) / CACHE).write_text("{")
    assert load_history(story.config) == before


@pytest.mark.parametrize(
    "words",
    [
        "Version 1 is in service",
        "after a rollback by",
        'Added: "2.csv"',
        "1,500 → 3,000",
        'release.approval: default → "manual"',
        'changed_unit on "a"',
        "on late labels",
    ],
)
def test_the_overview_tells(read, words):
    assert words in read("overview")


def test_each_report_and_the_overview_link_to_each_other(browser, story):
    page, _ = open_page(browser, story.pages["refused"])
    page.click("text=All runs and versions")
    page.click("a.mark.not_blessed")
    assert page.url.endswith(Path(story.pages["refused"]).name)


def test_the_card_says_who_promoted_the_version_and_how_its_answer_moves(read):
    assert f"by {getpass.getuser()}" in read("card")
    assert "How the answer moves" in read("card")


def test_a_card_holds_no_row(story, other_pages):
    assert "secret-" not in Path(story.pages["card"]).read_text()
    assert "Predicted against actual" in Path(other_pages["time"]).read_text()
    assert "Predicted against actual" not in Path(other_pages["time card"]).read_text()


def test_the_answer_rises_with_a_column_that_raises_the_label(story):
    (curve,) = (item for item in story.pushed.evaluation.dependence if item.column == "a")
    assert curve.answers["1"][0] < 0.3 < 0.7 < curve.answers["1"][-1]


def test_a_report_follows_its_version_through_a_promotion_and_a_rollback(story, read):
    assert "Version 2 has been promoted, and is in service." in story.promoted
    assert "Version 2 has been withdrawn by a rollback." in read("withdrawn")


def test_a_run_that_fails_on_its_input_has_the_latest_report(story, read):
    assert "The run failed" in read("failed")
    assert str(story.failure.value)[-40:] in read("failed")


def test_two_versions_are_compared_on_the_rows_that_neither_has_learned(story):
    found, fresh = story.late["comparison"], make_rows(2)
    assert found["rows"] == story.late["rows"]
    assert 1500 < found["rows"] < 1750
    assert found["difference"]["value"] == pytest.approx(
        story.late["metrics"]["log_loss"] - found["metrics"]["log_loss"]
    )
    first, second = (
        load(story.config.workspace, n).evaluate(fresh).metrics["log_loss"] for n in (1, 2)
    )
    assert found["difference"]["low"] < first - second < found["difference"]["high"]


def test_a_time_split_has_its_dates_and_a_remark_on_narrow_intervals(read):
    assert re.search(r"test runs from 2024-\d\d-\d\d to 2024-06-09", read("time"))
    assert "intervals hold only" in read("time")


def test_each_class_has_its_rows_precision_and_recall(read):
    assert len(re.findall(r"kind [\d.]+\s+\d+\s+[\d.]+%\s+[\d.]+%", read("classes"))) == 12


def test_a_refusal_names_its_setting_and_gives_a_command_that_works(story, read, tmp_path):
    assert "evaluation.tolerance is 0.005" in read("refused")
    assert "Version 1 stays in service." in read("refused")
    rows, config = plain(1500), Config(label="y", workspace=tmp_path / "a ${b}", **TREES)
    run(rows, config)
    bounds = {"thresholds": [{"metric": "auc", "min": 0.5}, {"metric": "auc", "min": 0.99}]}
    refused = run(rows, config, evaluation=bounds, **flattened("a"))
    _, *words = shlex.split(re.search("`(.*)`", refused.next_steps[-1])[1])
    assert tabrail(*words, cwd="/").stdout.endswith("Pushed as version 2.\n")
