"""Writes the files of a new project."""

import json
import os
import re
from pathlib import Path

import yaml

from ...modules import reading
from ...modules.dataset.ingest import ingest
from ...modules.dataset.table import Contract
from ...modules.errors import InputError
from ...modules.settings.config import Config
from ...modules.support.parallel import Threads
from ...modules.support.scratch import scratch_folder
from ..config import DEFAULT_FILE
from ..preflight import check_config

PIPELINE_FILE = "tabrail_pipeline.py"
SCHEMA_FILE = "tabrail.schema.json"

PIPELINE = '''"""For `tfx pipeline create --engine=beam --pipeline_path={file}`."""

from tabrail.pipeline.tfx_cli import main

NAME = "{name}"

if __name__ == "__main__":
    main(__file__, NAME)
'''
CONFIG = """# yaml-language-server: $schema={schema}
# Paths count from this file's folder. Remove a leading `# ` to use a setting.
{given}
# task: {task}   # binary, multiclass or regression; inferred if left out
# drop: []                   # columns that are not known at prediction time
# protected: []              # kept out of the model, and sliced on for fairness
# slices: []                 # columns to report statistics and metrics by

# The columns, as {rows:,} rows read them. To change a type, use `input.types`.
# input:
#   types:
{types}

# split: {{by: auto, train: 0.8, eval: 0.1, test: 0.1}}   # or hash, or group or time of `column`
# augmentation: {{enabled: true}}
# model: {{effort: default}}   # or quick, best
# training: {{epochs: 30, accelerator: auto}}
# tuning: {{trials: 10}}
# release: {{approval: manual}}   # a blessed model waits for `tabrail promote`
{suited}
"""
BOUND = "# evaluation:\n#   thresholds:\n#     - "
SUITED = {
    "binary": "# decision: {min_precision: 0.8}   # or threshold, min_recall, costs\n"
    + BOUND
    + "{metric: auc, min: 0.8}",
    "multiclass": BOUND + "{metric: f1, min: 0.5}",
    "regression": "# loss: squared   # or absolute, poisson, {quantile: 0.9}\n"
    + BOUND
    + "{metric: r2, min: 0.5}\n#     - {metric: interval_coverage, min: 0.85}",
}


def render_config_schema() -> str:
    """The config's JSON Schema, for editors."""
    return json.dumps(Config.model_json_schema(), indent=2) + "\n"


def _find_task(chunks: list[reading.Chunk], config: Config) -> str:
    """Returns the task that a first run would choose."""
    with scratch_folder() as folder:
        return ingest(chunks, config, Contract(), Threads([], folder)).table.target.task


def write_project(config: Config) -> list[str]:
    if taken := [name for name in (DEFAULT_FILE, PIPELINE_FILE) if os.path.exists(name)]:
        raise InputError(f"{taken[0]} is already here. Edit it, or move it away.")
    given = config.model_dump(mode="json", exclude_defaults=True, exclude={"code_paths"}) | {
        "label": check_config(config).label
    }
    found = reading.describe(chunks := reading.plan_data(config.data, config.input), config.input)
    task = config.task or _find_task(chunks, config.model_copy(update={"label": given["label"]}))
    types = [
        f"#     {json.dumps(c.name)}: {c.kind}   # {found.missing[c.name]:,} missing"
        for c in found.columns
    ]
    name = re.sub(r"[^a-z0-9]+", "-", f"tabrail-{Path.cwd().name}".lower())[:50].strip("-")
    written = {
        DEFAULT_FILE: CONFIG.format(
            schema=SCHEMA_FILE,
            given=yaml.safe_dump(given, sort_keys=False, allow_unicode=True),
            task=task,
            suited=SUITED[task],
            rows=found.rows,
            types="\n".join(types),
        ),
        SCHEMA_FILE: render_config_schema(),
        PIPELINE_FILE: PIPELINE.format(file=PIPELINE_FILE, name=name),
    }
    for file, text in written.items():
        Path(file).write_text(text, encoding="utf-8")
    return list(written)
