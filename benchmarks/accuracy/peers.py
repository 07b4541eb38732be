"""Scores the peers on a folder of data sets, and keeps the results in its `reference.json`.

    pip install 'autogluon.tabular[lightgbm,catboost,xgboost,fastai]'   # in an environment apart
    python benchmarks/accuracy/peers.py FOLDER [NAME ...]

LightGBM and CatBoost stop early on 15% of the training file. `lightgbm_augmented` also trains on
the very damage that it is scored on. AutoGluon has its default preset, and at most 180 seconds.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor
from tables import MODES, DataSet, data_sets

Model = Callable[[pd.DataFrame], pd.DataFrame]
MISSING = ["", "?", "NA"]


def typed(cells: pd.DataFrame, train: pd.DataFrame, data: DataSet) -> pd.DataFrame:
    """The features as numbers, parts of dates or categories, whichever `train` has."""
    columns = {}
    for name in train.columns.drop([data.label, *data.drop]):
        present, own = train[name][~train[name].isin(MISSING)], cells[name]
        if pd.to_numeric(present, errors="coerce").notna().all():
            columns[name] = pd.to_numeric(own, errors="coerce")
        elif present.str.match(r"\d{4}-\d\d-\d\d").all():
            times = pd.to_datetime(own, format="ISO8601", errors="coerce").dt
            columns |= {name + p: getattr(times, p) for p in ("hour", "day_of_week", "month")}
        else:
            levels = sorted({"", *present})
            columns[name] = pd.Categorical(own.where(own.isin(levels), ""), levels)
    return pd.DataFrame(dict(enumerate(columns.values()))).add_prefix("column_")


def target(cells: pd.DataFrame, data: DataSet) -> pd.Series:
    return cells[data.label].astype(float if data.task == "regression" else str)


def boosted(data: DataSet, library: str, modes: tuple[str, ...] = ("clean",)) -> Model:
    train, regression = data.cells("train"), data.task == "regression"
    cells = pd.concat(
        [data.cells("train", m, seed) for seed, m in enumerate(modes)], ignore_index=True
    )
    x, y = typed(cells, train, data), target(cells, data)
    held = np.tile(np.random.default_rng(0).random(len(train)) < 0.15, len(modes))
    if library == "lightgbm":
        kind = lightgbm.LGBMRegressor if regression else lightgbm.LGBMClassifier
        model = kind(n_estimators=1000, learning_rate=0.05, verbose=-1)
        options = {"callbacks": [lightgbm.early_stopping(50, verbose=False)]}
    else:
        kind = catboost.CatBoostRegressor if regression else catboost.CatBoostClassifier
        model = kind(iterations=1000, verbose=False, allow_writing_files=False)
        options = {"early_stopping_rounds": 50, "cat_features": list(x.select_dtypes("category"))}
    model.fit(x[~held], y[~held], eval_set=[(x[held], y[held])], **options)
    if regression:
        return lambda cells: pd.DataFrame(model.predict(typed(cells, train, data)))
    return lambda cells: pd.DataFrame(
        model.predict_proba(typed(cells, train, data)), columns=model.classes_
    )


def autogluon(data: DataSet, folder: str) -> Model:
    train = data.cells("train")
    metric = "root_mean_squared_error" if data.task == "regression" else "log_loss"
    predictor = TabularPredictor("label", data.task, metric, folder, verbosity=0)
    predictor.fit(typed(train, train, data).assign(label=target(train, data)), time_limit=180)
    predict = predictor.predict if data.task == "regression" else predictor.predict_proba
    return lambda cells: pd.DataFrame(predict(typed(cells, train, data)))


def main() -> None:
    folder = Path(sys.argv[1])
    path = folder / "reference.json"
    report = json.loads(path.read_text()) if path.exists() else {"datasets": {}}
    for data in data_sets(folder, sys.argv[2:]):
        known = report["datasets"].setdefault(data.name, {"models": {}})["models"]
        with tempfile.TemporaryDirectory() as work:
            peers = {
                "lightgbm": partial(boosted, data, "lightgbm"),
                "lightgbm_augmented": partial(boosted, data, "lightgbm", MODES),
                "catboost": partial(boosted, data, "catboost"),
                "autogluon_medium": partial(autogluon, data, work),
            }
            for name in [name for name in peers if name not in known]:
                started = time.perf_counter()
                model = peers[name]()
                known[name] = {"fit_seconds": round(time.perf_counter() - started, 1)}
                for mode in MODES:
                    cells = data.cells("test", mode)
                    known[name][mode] = {data.metric: data.loss(cells[data.label], model(cells))}
                print(data.name, name, known[name], flush=True)
                path.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    main()
