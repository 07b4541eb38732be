"""Replays a table as a folder that gains a file each period, and scores each model on the next.

    python benchmarks/replay.py FILE --label COL --date COL [--every M] [--steps 8] [--drop COL ...]

tabrail has default settings, and gets no help past a stop or a refusal. The peer is a scheduled
script: LightGBM with calendar features, fitted again on all rows so far.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd


def features(rows: pd.DataFrame, label: str, date: str) -> pd.DataFrame:
    when, x = pd.to_datetime(rows[date]), rows.drop(columns=[label, date])
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category"))
    parts = {f"_{part}": getattr(when.dt, part) for part in ("hour", "day_of_week", "day_of_year")}
    return x.assign(_days=(when - when.min()).dt.days, **parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--label", required=True)
    parser.add_argument("--date", required=True)
    parser.add_argument("--every", default="M", help="a pandas period: W, M or Q")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--drop", nargs="*", default=[])
    args = parser.parse_args()
    rows = pd.read_csv(args.file, keep_default_na=False, na_values=[""]).drop(columns=args.drop)
    x, y = features(rows, args.label, args.date), rows[args.label]
    periods = pd.to_datetime(rows[args.date]).dt.to_period(args.every)
    order, found, reported = sorted(set(periods)), [], np.nan
    os.chdir(tempfile.mkdtemp())
    Path("rows").mkdir()
    for place, period in enumerate(order[:-1]):
        rows[periods == period].to_csv(f"rows/{place:03}.csv", index=False)
        if place < len(order) - 1 - args.steps:
            continue
        run = ["tabrail", "run", "rows", "--label", args.label, "--task", "regression", "--json"]
        result = json.loads(subprocess.run(run, capture_output=True, check=False).stdout)
        if result["status"] == "pushed":
            reported = result["metrics"]["rmse"]
        past, ahead = periods <= period, periods == order[place + 1]
        rows[ahead].to_csv("next.csv", index=False)
        predict = ["tabrail", "predict", "next.csv", "--output", "answers.csv", "--interval", "0.9"]
        if subprocess.run(predict, capture_output=True, check=False).returncode not in (0, 3):
            raise SystemExit(f"No model in service after {period}: {result['status']}")
        answers, truth = pd.read_csv("answers.csv"), y[ahead].to_numpy()
        peer = lightgbm.LGBMRegressor(n_estimators=400, learning_rate=0.05, verbose=-1, n_jobs=1)
        ours, theirs = (
            np.sqrt(np.mean((guess - truth) ** 2))
            for guess in (answers.prediction, peer.fit(x[past], y[past]).predict(x[ahead]))
        )
        covered = np.mean((answers.lower <= truth) & (truth <= answers.upper))
        found.append((ours / theirs, result["status"] == "pushed", ours / reported, covered))
        how = f"{result['status']} (split by {(result.get('split') or {}).get('by')})"
        print(f"{period} {how}: {ours:.4g} against {theirs:.4g}, covered {covered:.2f}", flush=True)
    ratio, pushed, honest, covered = np.array(found).T
    means = np.exp(np.log(ratio).mean()), pushed.mean(), np.median(honest), covered.mean()
    names = "over_peer", "pushed", "over_reported", "coverage"
    print(json.dumps({name: round(float(v), 3) for name, v in zip(names, means, strict=True)}))


if __name__ == "__main__":
    main()
