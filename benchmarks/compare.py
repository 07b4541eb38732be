"""Runs stock TFX and tabrail in turn on the same file, and prints times, peak memory and ratios.

    make bench
    make bench ARGS="sales.csv --label churned --slice region --rows 1000000"

Stock TFX needs a plain file and a label of 0 and 1, so both get a copy in that form.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from tabrail.modules import reading
from tabrail.pipeline import EXAMPLE_DATA

PEER = Path(__file__).resolve().with_name("stock_tfx")
TABRAIL = Path(sys.executable).with_name("tabrail")
DATA_STEPS = [
    "CsvExampleGen",
    "StatisticsGen",
    "SchemaGen",
    "ExampleValidator",
    "Transform",
    "Evaluator",
]
A_THIRD_EVALUATED = [
    "--set=split={by: hash, train: 19, eval: 1, test: 10}",
    "--set=training.epochs=1",
]


class Timed(NamedTuple):
    seconds: float
    peak_mib: int
    output: str

    @property
    def json(self) -> dict:
        return json.loads(next(line for line in self.output.splitlines() if line.startswith("{")))


def timed(*command: object) -> Timed:
    """Peak memory is that of the largest process."""
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            cwd=PEER.parent,
        )
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            sys.exit(f"{command[:2]} failed:\n{output}{errors.read()[-2000:]}")
    return Timed(time.perf_counter() - started, usage.ru_maxrss // 1024, output)


def prepare(source: str, label: str, rows: int | None, target: Path) -> int:
    """With `rows`, resamples the file, and jitters its most varied whole number so rows differ."""
    settings = reading.InputSettings()
    chunks = reading.plan(reading.find_files(source, settings).files, settings)
    columns = reading.describe(chunks, settings).columns
    batches = [
        reading.convert(cells, columns, settings)
        for chunk in chunks
        for cells in reading.read_cells(chunk)
    ]
    table = pa.Table.from_batches(batches).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    table = table.dropna(subset=label)
    if table[label].nunique() != 2:
        sys.exit("The stock pipeline here takes only a binary label.")
    table[label] = (table[label] == max(table[label].unique())).astype("int8")
    if rows:
        table = table.sample(rows, replace=True, random_state=0)
        for name in table.select_dtypes("Int64").nunique().nlargest(1).index:
            table[name] += np.random.default_rng(0).integers(0, 900, rows)
    target.parent.mkdir()
    table.to_csv(target, index=False)
    return len(table)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", nargs="?")
    parser.add_argument("--label", default="income")
    parser.add_argument("--slice", action="append", default=[])
    parser.add_argument(
        "--rows", type=int, help="resample to this size; the example grows to 100,000"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data, stock_out = Path(folder, "data"), f"{folder}/stock"
        rows = prepare(
            args.data or EXAMPLE_DATA,
            args.label,
            args.rows or (None if args.data else 100_000),
            data / "rows.csv",
        )
        common = [data, "--label", args.label, *(f"--slice={name}" for name in args.slice)]
        ours = [TABRAIL, "run", *common, "--json", "--set=split.by=hash"]  # As stock TFX splits.
        stock = timed(sys.executable, PEER / "run.py", *common, "--out", stock_out)
        whole = timed(*ours, "--workspace", f"{folder}/whole")
        third = timed(*ours, "--workspace", f"{folder}/third", *A_THIRD_EVALUATED).json["seconds"]
        stock_predict = timed(sys.executable, PEER / "predict.py", data, "--run", stock_out)
        predict = timed(
            TABRAIL,
            "predict",
            data,
            "--workspace",
            f"{folder}/whole",
            "--output",
            f"{folder}/out.csv",
        )

    lines = {f"{name}, s": (stock.json[name], third[name]) for name in DATA_STEPS}
    lines["data steps, s"] = tuple(np.sum(list(lines.values()), axis=0))
    lines["Trainer, s"] = stock.json["Trainer"], whole.json["seconds"]["Trainer"]
    for name, pair in ("whole command", (stock, whole)), ("predict", (stock_predict, predict)):
        lines[f"{name}, s"] = tuple(item.seconds for item in pair)
        lines[f"{name}, peak MiB"] = tuple(item.peak_mib for item in pair)
    print(f"{f'{rows:,} rows':26}{'stock':>9}{'tabrail':>9}{'ratio':>8}")
    for name, (theirs, mine) in lines.items():
        print(f"{name:26}{theirs:9.1f}{mine:9.1f}{theirs / mine:7.1f}x")
    print(f"{'held-out AUC':26}{stock.json['auc']:9.4f}{whole.json['metrics']['auc']:9.4f}")


if __name__ == "__main__":
    main()
