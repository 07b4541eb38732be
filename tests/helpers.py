import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from tabrail.modules import reading
from tabrail.modules.dataset.examples import write_examples
from tabrail.modules.dataset.ingest import ingest
from tabrail.modules.dataset.table import SPLITS, Contract
from tabrail.modules.support.parallel import Threads
from tabrail.pipeline import Config

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
ADULT = ROOT / "data/adult.csv.gz"
QUICK = {"training": {"epochs": 12, "batch_size": 64}, "model": {"width": 32, "heads": 2}}
TREES = {"model": {"kind": "trees", "trees": 100}}  # Quicker still, as nothing is compiled.
QUICK_FLAGS, TREES_FLAGS = (
    [f"--set={a}.{b}={v}" for a, section in given.items() for b, v in section.items()]
    for given in (QUICK, TREES)
)
STEPS = [
    "WorkspaceReader",
    "CsvExampleGen",
    "StatisticsGen",
    "SchemaGen",
    "ExampleValidator",
    "Transform",
    "Trainer",
    "Evaluator",
    "InfraValidator",
    "Pusher",
]
HOSTILE = '<img src=x onerror="alert(1)">'


def shop(rows=2000, seed=0):
    """Awkward names, dates, 11-digit codes, prose, gaps, an id and a constant."""
    rng = np.random.default_rng(seed)
    pay, kind = rng.normal(3000, 800, rows).round(2), rng.choice(["First", "Second", HOSTILE], rows)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 365, rows), "D")
    code, mood = rng.choice([17031081401, 17031081402], rows), rng.choice(["good", "bad"], rows)
    score = (pay - 3000) / 400 + 2 * (kind == "First") + 2 * (day.weekday > 4) + 2 * (code % 2) - 2
    return pd.DataFrame(
        {
            "row": np.arange(rows) + seed * rows,
            "net pay, yearly": np.where(rng.random(rows) < 0.05, np.nan, pay),
            "class": kind,
            "day": day.strftime("%Y-%m-%d"),
            "tract": code,
            "Größe (m²)": rng.integers(20, 90, rows),
            "note": [
                f"a {word} visit, ticket {n}"
                for word, n in zip(mood, rng.integers(0, 9999, rows), strict=True)
            ],
            "group": rng.choice(["a", "b"], rows),
            "shop": "main",
            "bought": np.where(
                score + (mood == "good") + rng.logistic(size=rows) > 0.5, "Yes", "No"
            ),
        }
    )


def plain(rows=1000, seed=0):
    rng = np.random.default_rng(seed)
    a, b, c = (
        rng.normal(10, 2, rows).round(3),
        rng.integers(0, 50, rows),
        rng.choice(list("xyz"), rows),
    )
    y = (a - 10) + (b - 25) / 8 + 2 * (c == "x") + rng.logistic(size=rows) / 2 > 0.7
    return pd.DataFrame({"a": a, "b": b, "c": c, "y": y.astype(int)})


def tabrail(*words, cwd=None, **options):
    command = [BIN / "tabrail", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, **options)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "The condition has not come true."
        time.sleep(0.02)


def examples(frame, folder, contract=None, **settings):
    """What CsvExampleGen makes of a DataFrame: its table, and the rows of each split."""
    config, beam = Config(**settings), Threads([], f"{folder}/scratch")
    ingested = ingest(reading.plan_table(frame, config.input), config, contract or Contract(), beam)
    table = write_examples(ingested, config, str(folder), beam)
    return table, {s: pd.read_parquet(f"{folder}/Split-{s}") for s in SPLITS if table.rows[s]}


def executed(result):
    """The steps that did their work again, less those that follow the workspace's state."""
    ran = {name for name, step in result.steps.items() if step.state != "cached"}
    return ran - {"WorkspaceReader", "ExampleValidator", "Pusher"}


def data_steps(components, config):
    """This extension ends the pipeline after the data gate."""
    for name in list(components)[5:]:
        del components[name]


def restored(folder, config):
    """Puts back what a module's fixture has copied from `live` to `saved`."""
    shutil.rmtree(folder / "live")
    shutil.copytree(folder / "saved", folder / "live")
    return config


def flattened(*names):
    """Settings for a worse model: these number columns are still taken, but say nothing."""
    return {"columns": {name: {"clip": [None, -1000]} for name in names}}
