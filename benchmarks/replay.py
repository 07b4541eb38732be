"""Replays a table as a folder that gains a file each month, to see whether reported metrics hold.

    python benchmarks/replay.py traffic.csv --label volume --time date_time --start 2016-08

Each month's reported loss is that of the model then in service, and is set against its loss on the
month after.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from tabrail.pipeline import load, run


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("files", nargs="+")
    for name in "--label", "--time", "--start":
        parser.add_argument(name, required=True)
    args = parser.parse_args()
    rows = pd.concat(pd.read_csv(path, dtype=str, keep_default_na=False) for path in args.files)
    months = list(rows.groupby(pd.to_datetime(rows[args.time]).dt.strftime("%Y-%m").to_numpy()))
    statuses, ratios, reported = Counter(), [], None
    with tempfile.TemporaryDirectory() as folder:
        (data := Path(folder, "data")).mkdir()
        workspace = f"{folder}/workspace"
        for (month, own), (_, following) in zip(months, months[1:], strict=False):
            own.to_csv(data / f"{month}.csv", index=False)
            if month < args.start:
                continue
            result = run(data, label=args.label, workspace=workspace, show_progress=False)
            statuses[result.status] += 1
            if result.status == "pushed":
                loss = "rmse" if "rmse" in result.metrics else "log_loss"
                reported = result.metrics[loss]
            line = f"{month} {result.status}"
            if reported:
                ratios.append(load(workspace).evaluate(following).metrics[loss] / reported)
                line += f": {reported:.4g} reported, {ratios[-1]:.2f} times that the month after"
            print(line, *result.reasons, sep="\n    ", flush=True)
    low, median, high = np.quantile(ratios, [0, 0.5, 1])
    print(
        f"{dict(statuses)}; the ratio is {median:.2f} at the median, from {low:.2f} to {high:.2f}"
    )


if __name__ == "__main__":
    main()
