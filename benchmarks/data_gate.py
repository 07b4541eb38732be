"""Plants each fault in a seventh file, and counts false stops on sound ones.

    python benchmarks/data_gate.py sales.csv --label churned [--drop COL] [--cuts 20]

Each cut deals the rows at random to seven files, and pushes a briefly trained model of six. The
data steps of a run then see all seven. Faults are planted in the first cut only.
"""

import argparse
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from tabrail.modules.dataset.table import Table
from tabrail.modules.errors import InputError
from tabrail.pipeline import Config, run

COLUMNS_TRIED = 3


def extend(components: dict, config: Config) -> None:
    """Only the data steps."""
    for name in list(components)[5:]:
        del components[name]


def faults(rows: pd.DataFrame, table: Table) -> Iterator[tuple[str, pd.DataFrame]]:
    rng, label = np.random.default_rng(0), table.target.name

    def some(kind: str) -> list[str]:
        full = [n for n in table.usable if table.summaries[n].missing_share < 0.5]
        varied = [n for n in full if table.summaries[n].top_share < 0.9 and table.kinds[n] == kind]
        return list(rng.permutation(varied))[:COLUMNS_TRIED]

    def numbers(name: str) -> pd.Series:
        return pd.to_numeric(rows[name], errors="coerce")

    def changed(name: str, values: object) -> pd.DataFrame:
        return rows.assign(**{name: values})

    numeric, texts, first = some("number"), some("text"), np.arange(len(rows)) == 0
    for name in numeric:
        yield f"changed_unit x10: {name}", changed(name, numbers(name) * 10)
        yield f"changed_unit /2.54: {name}", changed(name, numbers(name) / 2.54)
    for name in numeric[:1]:
        yield f"changed_type: {name}", changed(name, rows[name].mask(first, "twelve"))
        yield f"lost_column: {name}", rows.drop(columns=name)
    for name in texts:
        yield f"unknown_categories: {name}", changed(name, "new " + rows[name])
    for name in numeric[:2] + texts[:2]:
        yield f"missing_jump: {name}", changed(name, rows[name].mask(rng.random(len(rows)) < 0.7))
        yield f"gone_constant: {name}", changed(name, rows[name].mode()[0])
    for one, other in (pair[:2] for pair in (numeric, texts) if len(pair) > 1):
        yield f"swapped_columns: {one}, {other}", rows.rename(columns={one: other, other: one})
    yield "collapse", changed(label, rng.permutation(rows[label]))
    if table.target.classes:
        yield "new_class", changed(label, rows[label].mask(rng.random(len(rows)) < 0.2, "7"))
        yield "lost_class", changed(label, rows[label].mode()[0])
    else:
        yield "gone_constant: label", changed(label, 0)
        yield "changed_unit x10: label", changed(label, numbers(label) * 10)
        yield "wild_label", changed(label, numbers(label).mask(first, 1e9))
        yield "row_of_totals", changed(label, numbers(label).mask(first, numbers(label)[1:].sum()))


def stops(config: Config) -> list[str]:
    try:
        result = run(config, extend="data_gate.extend", show_progress=False)
    except InputError as error:
        return [str(error)]
    return [finding.message for finding in result.findings if finding.severity == "stop"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--label", required=True)
    parser.add_argument("--drop", action="append", default=[])
    parser.add_argument("--cuts", type=int, default=20)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    options = {"sep": None, "engine": "python", "skipinitialspace": True, "keep_default_na": False}
    rows, planted, missed, false = pd.read_csv(args.data, dtype=str, **options), 0, [], []
    for cut in range(args.cuts):
        *six, seventh = np.array_split(rows.sample(frac=1, random_state=cut), 7)
        with tempfile.TemporaryDirectory() as folder:
            for number, part in enumerate(six, 1):
                part.to_csv(Path(folder, f"{number}.csv"), index=False)
            config = Config(
                data=f"{folder}/*.csv",
                label=args.label,
                drop=args.drop,
                workspace=f"{folder}/workspace",
                split={"by": "hash"},
                model={"members": 1},
                training={"epochs": max(30_000 // len(rows), 1), "optimizer": "adamw"},
            )
            first = run(config, show_progress=False)
            false += [f.summary for f in first.findings if f.check == "odd_file"] + first.reasons
            cases = [("", seventh), *(faults(seventh, first.table) if not cut else [])]
            for fault, part in cases if first.status == "pushed" else []:
                part.to_csv(Path(folder, "seventh.csv"), index=False)
                found, planted = stops(config), planted + bool(fault)
                if not fault:
                    false += found
                elif not any("seventh.csv" in message for message in found):
                    missed.append(fault)
    print(f"{planted - len(missed)} of {planted} faults stopped by name. Missed: {missed}")
    print(f"{len(false)} false alarms in {args.cuts} cuts: {false}")


if __name__ == "__main__":
    main()
