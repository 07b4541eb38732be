"""Times tabrail at a usual size and at ten times that, in each direction that a job can grow.

    python benchmarks/scaling.py [CASE ...] [--folder DIR]

The tables are random. A case scales if its time and memory grow by no more than ten times.
"""

import argparse
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from compare import DATA_STEPS, TABRAIL, Timed, timed

SIZES = {"columns": 500, "classes": 100, "words": 200, "files": 500, "slices": 100, "runs": 50}
QUICK = {"model": {"kind": "trees", "trees": 20}}


def table(rows: int, columns: int = 10) -> pd.DataFrame:
    """Every fifth column is a category. The label, which is last, rests on the first four."""
    rng = np.random.default_rng(rows)
    frame = pd.DataFrame(
        {
            f"c{i}": rng.normal(size=rows).round(4) if i % 5 else rng.choice([*"abcdefgh"], rows)
            for i in range(columns - 1)
        }
    )
    score = (frame.c0 == "a") + frame.c1 + frame.c2 * frame.c3 + rng.normal(size=rows)
    return frame.assign(y=1 * (score > 0))


def make(case: str, size: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    if case == "columns":
        return table(2000, size)
    if case == "classes":
        frame = table(30_000)
        return frame.assign(y="class " + (frame.c1.rank(pct=True) * size % size // 1).astype(str))
    if case == "words":
        words = np.char.add("w", (rng.zipf(1.3, (10_000, size)) % 20_000).astype(str))
        return table(10_000).assign(text=[" ".join(row) for row in words])
    if case == "slices":
        return table(200_000).assign(shop=np.char.add("s", rng.choice(size, 200_000).astype(str)))
    return table(40 * size if case == "files" else 2000)


def make_runs(data: Path, workspace: Path, count: int) -> None:
    """Every 25th trains and pushes a model."""
    from tabrail.pipeline import run

    for number in range(len(list(workspace.glob("reports/2*"))), count):
        run(data, label="y", workspace=workspace, seed=number // 25, show_progress=False, **QUICK)


def prepare(case: str, size: int, data: Path, workspace: Path) -> None:
    frame = make(case, size)
    data.mkdir(parents=True, exist_ok=True)
    for place, rows in enumerate(np.array_split(frame.index, size if case == "files" else 1)):
        frame.loc[rows].to_csv(data / f"{place}.csv", index=False)
    if case == "runs":
        make_runs(data, workspace, size)


def commands(case: str, size: int, folder: Path) -> Iterator[tuple[str, Timed]]:
    data, workspace = folder / "data", folder / "workspace"
    with ProcessPoolExecutor(1) as pool:  # Or its memory would count as the commands'.
        pool.submit(prepare, case, size, data, workspace).result()

    def tabrail(*words: object) -> Timed:
        return timed(TABRAIL, *words, "--workspace", workspace)

    run = ["run", data, "--label=y", "--json", *(["--slice=shop"] if case == "slices" else [])]
    if case == "runs":
        yield from ((command, tabrail(command)) for command in ("runs", "lineage", "report"))
        yield "overview", tabrail("report", "--overview")
        run += [f"--set=model={QUICK['model']}", f"--set=seed={size}"]
    yield "run", tabrail(*run)
    if case == "files":
        table(41).to_csv(data / "new.csv", index=False)
        yield "run with one more file", tabrail(*run)
    yield "predict", tabrail("predict", data, "--output", folder / "out.parquet")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(SIZES))
    parser.add_argument("--folder", type=Path, help="keep the files and workspaces here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for case in args.cases or SIZES:
            for size in SIZES[case], 10 * SIZES[case]:
                folder = (args.folder or Path(scratch)).resolve() / f"{case}-{size}"
                for name, found in commands(case, size, folder):
                    line = f"{size:,} {case}, {name}: {found.seconds:.1f} s, {found.peak_mib:,} MiB"
                    if found.output.startswith("{"):
                        steps = sum(map(found.json["seconds"].get, DATA_STEPS))
                        line += f"; data steps {steps:.1f} s"
                    print(line, flush=True)


if __name__ == "__main__":
    main()
