"""The manual's commands and snippets work as written."""

import os
import re
import subprocess
import sys
import textwrap

import pytest
import yaml
from helpers import BIN, ROOT, plain

from tabrail.pipeline import Config, load_config

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return [
        textwrap.dedent(text)
        for text in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
    ]


@pytest.mark.system
def test_the_readmes_commands_and_snippet_run(tmp_path):
    for name, seed in ("sales", 0), ("next_month", 1):
        plain(600, seed).rename(columns={"y": "churned"}).to_csv(
            tmp_path / f"{name}.csv", index=False
        )
    os.symlink(BIN.parent, tmp_path / ".venv")
    (commands,) = (text for text in blocks(PAGES[0], "sh") if "tabrail run" in text)
    (snippet,) = blocks(PAGES[0], "python")
    for command, words in (
        (["bash", "-ec", commands], "version 1, in service"),
        ([sys.executable, "-c", snippet], "pushed 0.9"),
    ):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert words in done.stdout, done.stdout + done.stderr
    assert len((tmp_path / "scored.csv").read_text().splitlines()) == 601
    for target in re.findall(r"\bmake ([a-z-]+)(?:`| {2,}|\n)", PAGES[0].read_text()):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()


@pytest.mark.parametrize("page", PAGES[1:], ids=lambda page: page.name)
def test_a_pages_snippets_and_configs_load_and_its_links_lead_somewhere(
    page, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for text in blocks(page, "python"):
        if "context.run" in text:  # Outside IPython, TFX makes it do nothing.
            cell = f"{text}\nassert example_gen.outputs['examples'].get()[0].split_names"
            done = subprocess.run(
                [BIN / "ipython", "--HistoryManager.enabled=False", "-c", cell],
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, done.stdout + done.stderr
            assert "HTML" in done.stdout, done.stdout + done.stderr
        else:
            exec(text, {"__name__": __name__})
    for text in blocks(page, "yaml"):
        (tmp_path / "tabrail.yaml").write_text(text)
        assert load_config("tabrail.yaml").model_fields_set >= set(yaml.safe_load(text))
    for file, heading in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        text = (page.parent / (file or page.name)).read_text(errors="replace")  # Or a picture.
        titles = re.findall(r"^#+ (.*)", text, re.M)
        assert not heading or heading in [
            re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles
        ]


def test_every_setting_has_a_place_in_a_table_on_the_page_of_its_section():
    """It is in a row's first cell, on a page that names its section in code."""
    schema, texts = Config.model_json_schema(), [page.read_text() for page in PAGES]
    listed = [
        set(re.findall(r"\w+", " ".join(re.findall(r"^\| (`.*?) \|", text, re.M))))
        for text in texts
    ]
    unlisted = []

    def walk(part, path):
        for key, setting in part["properties"].items():
            pages = [
                own
                for text, own in zip(texts, listed, strict=True)
                if not path or re.search(rf"(`|^){path[0]}\b", text, re.M)
            ]
            sections = set(re.findall(r"\$defs/(\w+)", str(setting)))
            if not sections and not any(key in own for own in pages):
                unlisted.append(".".join([*path, key]))
            for name in sections:
                walk(schema["$defs"][name], [*path, key])

    walk(schema, [])
    assert not unlisted, " ".join(unlisted)


@pytest.mark.system
def test_the_tutorial_prints_what_it_shows(tmp_path):
    def words(text):
        return re.sub(r"\S*[\d/]\S*|\b(better|worse)\b", "", text).split()

    path = {"PATH": f"{BIN}:{os.environ['PATH']}"}
    steps = re.findall(
        r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", (ROOT / "docs/tutorial.md").read_text(), re.S
    )
    assert len(steps) == 9
    for commands, shown in steps:
        done = subprocess.run(
            ["bash", "-c", commands],
            cwd=tmp_path,
            env=os.environ | path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 3 * ("Stopped" in shown), done.stdout + done.stderr
        assert words(done.stdout) == words(shown), done.stdout
