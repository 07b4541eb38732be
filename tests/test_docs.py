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

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return [
        textwrap.dedent(text)
        for text in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
    ]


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
        assert done.returncode == 0 and words in done.stdout, done.stdout + done.stderr
    assert len((tmp_path / "scored.csv").read_text().splitlines()) == 601
    for target in re.findall(r"\bmake ([a-z-]+)(?:`| {2,}|\n)", PAGES[0].read_text()):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()


@pytest.mark.parametrize("page", PAGES[1:], ids=lambda page: page.name)
def test_a_pages_snippets_and_configs_load_and_its_links_lead_somewhere(
    page, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for text in blocks(page, "python"):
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


def test_every_setting_is_documented():
    schema, words = (
        Config.model_json_schema(),
        set(re.findall(r"\w+", "".join(map(type(ROOT).read_text, PAGES)))),
    )
    assert (
        not {key for part in [schema, *schema["$defs"].values()] for key in part["properties"]}
        - words
    )
