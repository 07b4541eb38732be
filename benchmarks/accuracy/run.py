"""Prints tabrail's loss over the peers' on a folder of data sets. Under 1 is ahead.

    python benchmarks/accuracy/run.py FOLDER [NAME ...] [--seeds 0 1 2] [--set KEY=VALUE]

tables.py describes the folder, and peers.py adds the peers' scores to it. `clean` is over the best
of all peers. `blank` and `swap` are over the best boosted trees, which may have seen such damage.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from tables import MODES, DataSet, data_sets

TABRAIL = Path(sys.executable).with_name("tabrail")
TREES = ["lightgbm", "lightgbm_augmented", "catboost"]
AUTOGLUON = "autogluon_medium"
LEAST_LOG_LOSS = 0.02  # Under it, a ratio turns on two or three rows.


def measure(
    data: DataSet, settings: list[str], work: Path, modes: tuple[str, ...] = MODES
) -> dict[str, float]:
    def tabrail(*words: object, passing: tuple[int, ...] = (0,)) -> None:
        command = [TABRAIL, *map(str, words), "--workspace", work / "workspace"]
        if (
            done := subprocess.run(command, capture_output=True, text=True)
        ).returncode not in passing:
            sys.exit(f"{data.name}: {done.stdout}{done.stderr}")

    options = [f"--drop={name}" for name in data.drop] + [f"--set={pair}" for pair in settings]
    started = time.perf_counter()
    tabrail("run", data.path("train"), "--label", data.label, "--task", data.task, *options)
    found = {"seconds": time.perf_counter() - started}
    cells = pd.concat(data.cells("test", mode) for mode in modes)
    cells.to_csv(work / "test.csv", sep=data.separator, index=False)
    tabrail("predict", work / "test.csv", "--output", work / "answers.parquet", passing=(0, 3))
    answers = pd.read_parquet(work / "answers.parquet").iloc[:, cells.shape[1] :]
    if data.task != "regression":
        answers = answers.iloc[:, 1:].rename(columns=lambda name: name.removeprefix("probability_"))
    for mode, rows in zip(modes, np.split(np.arange(len(cells)), len(modes)), strict=True):
        found[mode] = data.loss(cells[data.label].iloc[rows], answers.iloc[rows])
    return found


def ratios(data: DataSet, found: dict[str, float], peers: dict) -> dict[str, float]:
    floor = LEAST_LOG_LOSS * (data.metric == "log_loss")

    def over(mode: str, names: list[str]) -> float:
        best = min(peers[name][mode][data.metric] for name in names)
        return max(found[mode], floor) / max(best, floor)

    return {
        "clean": over("clean", [*TREES, AUTOGLUON]),
        "clean, over AutoGluon": over("clean", [AUTOGLUON]),
        "blank": over("blank", TREES),
        "swap": over("swap", TREES),
        "seconds": found["seconds"],
        "AutoGluon's seconds": peers[AUTOGLUON]["fit_seconds"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--set", action="append", default=[])
    args = parser.parse_args()
    reference, rows = json.loads((args.folder / "reference.json").read_text())["datasets"], {}
    for seed in args.seeds:
        for data in data_sets(args.folder, args.names):
            with tempfile.TemporaryDirectory() as work:  # The peers' rows are split at random too.
                found = measure(data, ["split.by=hash", f"seed={seed}", *args.set], Path(work))
            rows[data.name, seed] = ratios(data, found, reference[data.name]["models"])
            print(
                data.name, seed, np.round(list(rows[data.name, seed].values()), 3), file=sys.stderr
            )
    logs = np.log(pd.DataFrame(rows).T)
    by_seed = logs.groupby(level=1).mean().rename(index="all, seed {}".format)
    means = pd.concat(
        [logs.groupby(level=0, sort=False).mean(), by_seed, logs.mean().to_frame("all").T]
    )
    print("Geometric means:", np.exp(means).round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main()
