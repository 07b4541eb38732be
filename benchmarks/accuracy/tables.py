"""A folder of data sets, their damaged test files, and the loss that every model is scored by.

The folder holds `NAME/train.csv.gz` and `NAME/test.csv.gz` for each entry of `datasets.json`:

    [{"name": "adult", "label": "income", "task": "binary", "separator": ",", "drop": []}]
"""

import json
import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

MODES = ("clean", "blank", "swap")
DAMAGED_SHARE = 0.2


@dataclass(frozen=True)
class DataSet:
    folder: Path
    name: str
    label: str
    task: str
    separator: str
    drop: list[str]

    @property
    def metric(self) -> str:
        return "rmse" if self.task == "regression" else "log_loss"

    def path(self, part: str) -> Path:
        return self.folder / self.name / f"{part}.csv.gz"

    def cells(self, part: str, mode: str = "clean", seed: int = 0) -> pd.DataFrame:
        """As text. `blank` empties a fifth of the cells, and `swap` fills them from other rows."""
        table = pd.read_csv(self.path(part), sep=self.separator, dtype=str, na_filter=False)
        table = table.rename(columns=str.strip).apply(lambda column: column.str.strip())
        if self.task != "regression":  # Some published test files end each label with a full stop.
            table[self.label] = table[self.label].str.removesuffix(".")
        if mode == "clean":
            return table
        features = table.columns.drop(self.label)
        clean, rng = table[features].to_numpy(), random.Random(seed)
        draws = np.reshape([rng.random() for _ in range(2 * clean.size)], (*clean.shape, 2))
        steps = 1 + (draws[..., 1] * (len(clean) - 1)).astype(int)
        donors = (np.arange(len(clean))[:, None] + steps) % len(clean)
        others = {"blank": "", "swap": np.take_along_axis(clean, donors, 0)}[mode]
        table[features] = np.where(draws[..., 0] < DAMAGED_SHARE, others, clean)
        return table

    def loss(self, labels: pd.Series, answers: pd.DataFrame) -> float:
        """`answers` has one column of values, or the probabilities under their classes' names."""
        if self.task == "regression":
            return float(np.sqrt(np.mean((answers.to_numpy()[:, 0] - labels.astype(float)) ** 2)))
        places = answers.columns.str.casefold().get_indexer(labels.str.casefold())
        chances = np.where(places < 0, 0, answers.to_numpy()[np.arange(len(labels)), places])
        return float(-np.log(chances.clip(1e-15)).mean())


def data_sets(folder: Path, names: list[str]) -> list[DataSet]:
    keys = ("name", "label", "task", "separator", "drop")
    listed = json.loads((folder / "datasets.json").read_text())
    return [
        DataSet(folder, *map(item.get, keys))
        for item in listed
        if item["name"] in (names or [item["name"]])
    ]
