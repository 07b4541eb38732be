"""Plants each fault in a seventh file, and counts false stops on sound ones.

    python benchmarks/data_gate.py sales.csv --label churned [--drop COL] [--cuts 20]

Each cut deals the rows at random to seven files, and pushes a briefly trained model of six. The
data steps of a run then see all seven. Faults are planted in the first cut only, and so are leaks:
in a new workspace in all rows, and then in the seventh file alone.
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
SPARE = "spare amount"  # A column of noise that every table gets, to plant leaks in.


def extend(components: dict, config: Config) -> None:
    """Only the data steps."""
    for name in list(components)[5:]:
        del components[name]


def faults(rows: pd.DataFrame, table: Table) -> Iterator[tuple[str, pd.DataFrame]]:
    rng, label = np.random.default_rng(0), table.target.name

    def some(kind: str) -> list[str]:
        full = [n for n in table.usable if n != SPARE and table.summaries[n].missing_share < 0.5]
        varied = [n for n in full if table.summaries[n].top_share < 0.9 and table.kinds[n] == kind]
        return list(rng.permutation(varied))[:COLUMNS_TRIED]

    def numbers(name: str) -> pd.Series:
        return pd.to_numeric(rows[name], errors="coerce")

    def changed(name: str, values: object) -> pd.DataFrame:
        return rows.assign(**{name: values})

    numeric, texts, first = some("number"), some("text"), np.arange(len(rows)) == 0
    third = np.arange(len(rows)) >= len(rows) * 2 / 3
    for name in numeric:
        yield f"changed_unit x10: {name}", changed(name, numbers(name) * 10)
        yield f"changed_unit /2.54: {name}", changed(name, numbers(name) / 2.54)
        yield f"changed_unit in a third: {name}", changed(name, numbers(name) * (1 + 99 * third))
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
    misjoined = np.where(third, np.roll(rows[label], 1), rows[label])
    yield "collapse in a third", changed(label, misjoined)
    yield "leak in the new file", changed(SPARE, spread_leak(rows, table))
    if table.target.classes:
        yield "new_class", changed(label, rows[label].mask(rng.random(len(rows)) < 0.2, "7"))
        yield "lost_class", changed(label, rows[label].mode()[0])
    else:
        yield "gone_constant: label", changed(label, 0)
        yield "changed_unit x10: label", changed(label, numbers(label) * 10)
        yield "wild_label", changed(label, numbers(label).mask(first, 1e9))
        yield "row_of_totals", changed(label, numbers(label).mask(first, numbers(label)[1:].sum()))


def spread_leak(rows: pd.DataFrame, table: Table) -> np.ndarray:
    """Rearranges the spare column, so that its values stay usual and give the label away."""
    labels = rows[table.target.name]
    order = np.argsort(labels.to_numpy(str if table.target.classes else float), kind="stable")
    return np.sort(rows[SPARE].to_numpy())[np.argsort(order)]


def leaks(rows: pd.DataFrame, table: Table) -> Iterator[tuple[str, pd.DataFrame]]:
    some, labels = np.random.default_rng(0).random(len(rows)) < 0.6, rows[table.target.name]
    if table.target.classes:
        hit = (labels == labels.value_counts().index[1]).to_numpy() & some
        partial, gaps = rows[SPARE] * hit, rows[SPARE].mask(hit)
    else:
        partial, gaps = 1.2 * labels.astype(float) * some, 1.2 * labels.astype(float).where(some)
    kinds = {"whole leak": spread_leak(rows, table), "partial leak": partial, "leak by gaps": gaps}
    for kind, values in kinds.items():
        yield kind, rows.assign(**{SPARE: values})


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
    rows[SPARE] = np.random.default_rng(0).uniform(100, 900, len(rows)).round(2)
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
                model={"kind": "trees", "trees": 200},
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
            for fault, leaking in leaks(rows, first.table) if not cut else []:
                leaking.to_csv(path := Path(folder, "leaking.txt"), index=False)
                fresh = {"data": str(path), "workspace": f"{folder}/{fault}"}
                planted += 1
                if not any(SPARE in message for message in stops(config.model_copy(update=fresh))):
                    missed.append(fault)
    print(f"{planted - len(missed)} of {planted} faults stopped by name. Missed: {missed}")
    print(f"{len(false)} false alarms in {args.cuts} cuts: {false}")


if __name__ == "__main__":
    main()
