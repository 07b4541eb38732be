"""Sets tabrail beside LightGBM with the same loss, or the same monotone columns.

    python benchmarks/objectives.py FILE --label COL --losses squared absolute poisson 0.9
    python benchmarks/objectives.py FILE --label COL --up COL ... --down COL ...

A random fifth of the rows is the test. LightGBM stops early on 15% of the others.
"""

import argparse
import tempfile

import lightgbm
import numpy as np
import pandas as pd

from tabrail.modules.loss import Loss
from tabrail.pipeline import run

OBJECTIVES = {"squared": "l2", "absolute": "l1", "poisson": "poisson", "quantile": "quantile"}


def answer_by_lightgbm(
    rows: pd.DataFrame, label: str, is_test: np.ndarray, **options: object
) -> np.ndarray:
    x = rows.drop(columns=label)
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category"))
    is_held = np.random.default_rng(1).random(len(rows)) < 0.15
    train, held = (
        lightgbm.Dataset(x[own], rows[label][own])
        for own in (~is_test & ~is_held, ~is_test & is_held)
    )
    options |= {"learning_rate": 0.05, "verbose": -1}
    stop = lightgbm.early_stopping(50, verbose=False)
    return lightgbm.train(options, train, 3000, [held], callbacks=[stop]).predict(x[is_test])


def answer_by_tabrail(
    rows: pd.DataFrame, label: str, is_test: np.ndarray, **settings: object
) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        settings |= {"label": label, "workspace": folder, "split": {"by": "hash"}}
        return run(rows[~is_test], show_progress=False, **settings).predict(rows[is_test])


def compare_losses(rows: pd.DataFrame, label: str, is_test: np.ndarray, names: list[str]) -> None:
    truth = rows[label][is_test].to_numpy()
    for name in names:
        asked = name if name in OBJECTIVES else {"quantile": float(name)}
        loss = Loss(name=name) if name in OBJECTIVES else Loss(name="quantile", **asked)
        ours = answer_by_tabrail(rows, label, is_test, task="regression", loss=asked).prediction
        theirs = answer_by_lightgbm(
            rows, label, is_test, objective=OBJECTIVES[loss.name], alpha=loss.quantile
        )
        ratio = loss.measure(ours.to_numpy(), truth).mean() / loss.measure(theirs, truth).mean()
        ratio **= 0.5 if name == "squared" else 1
        print(
            f"{loss.title}: {ratio:.3f} of LightGBM's, {np.mean(truth <= ours):.3f} under",
            flush=True,
        )


def compare_constraints(
    rows: pd.DataFrame, label: str, is_test: np.ndarray, ways: dict[str, str]
) -> None:
    """The label has two classes, and `up` is towards the rarer one."""
    rows = rows.assign(**{label: 1 * (rows[label] == rows[label].value_counts().index[-1])})
    columns = {name: {"monotone": way} for name, way in ways.items()}
    signs = [{"up": 1, "down": -1, None: 0}[ways.get(name)] for name in rows.columns.drop(label)]
    ours = answer_by_tabrail(rows, label, is_test, columns=columns).probability_1
    theirs = answer_by_lightgbm(
        rows, label, is_test, objective="binary", monotone_constraints=signs
    )
    own, other = (-np.log(np.where(rows[label][is_test], p, 1 - p)).mean() for p in (ours, theirs))
    print(f"Log loss: {own / other:.3f} of constrained LightGBM's")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--label", required=True)
    for name in "--losses", "--up", "--down":
        parser.add_argument(name, nargs="*", default=[])
    args = parser.parse_args()
    rows = pd.read_csv(args.file)
    is_test = np.random.default_rng(0).random(len(rows)) < 0.2
    compare_losses(rows, args.label, is_test, args.losses)
    if ways := dict.fromkeys(args.up, "up") | dict.fromkeys(args.down, "down"):
        compare_constraints(rows, args.label, is_test, ways)


if __name__ == "__main__":
    main()
