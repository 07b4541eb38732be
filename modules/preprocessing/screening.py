"""Finds the columns of a wide table that a quick trial of boosted trees has no use for."""

import lightgbm
import numpy as np
import pyarrow as pa

from ..dataset.canonical import as_floats, hash_cells, hash_rows
from ..dataset.labels import encode_targets, read_weights
from ..dataset.table import Table
from .plan import Plan

WIDE = 200  # Columns.
SAMPLE_CELLS = 15_000_000
LEAST_KEPT = 50
KEPT_GAIN = 0.98
MOST_TREES = 400
OPTIONS = {
    **{"learning_rate": 0.1, "feature_fraction": 0.3, "max_bin": 31, "min_data_in_leaf": 10},
    **{"num_threads": 1, "force_col_wise": True, "deterministic": True, "verbose": -1},
}


def find_useless_columns(rows: pa.RecordBatch, table: Table, plan: Plan) -> list[str]:
    """Returns the columns that together make up the last 2% of the trial's gain.

    Where many weak columns add up, the trees use nearly all of them, and few are returned.
    """
    label, names = table.target, list(plan.kinds)
    order = np.argsort(hash_rows(rows, [*names, label.name]), kind="stable")
    x = np.stack([_as_numbers(rows[name]) for name in names], axis=1, dtype="float32")[order]
    y, weights = (
        encode_targets(rows[label.name], label)[order],
        read_weights(rows, plan.weight)[order],
    )
    outputs = len(label.classes) if label.task == "multiclass" else 1
    held = np.arange(len(y)) >= 0.85 * len(y)
    train, valid = (lightgbm.Dataset(x[own], y[own], weight=weights[own]) for own in (~held, held))
    booster = lightgbm.train(
        OPTIONS | {"objective": label.task, "num_class": outputs},
        train,
        max(MOST_TREES // outputs, 5),
        valid_sets=[valid],
        callbacks=[lightgbm.early_stopping(30, verbose=False)],
    )
    gains = booster.feature_importance("gain")
    ranked = np.argsort(-gains, kind="stable")
    needed = np.searchsorted(gains[ranked].cumsum(), KEPT_GAIN * gains.sum()) + 1
    return sorted(names[place] for place in ranked[max(needed, LEAST_KEPT) :])


def _as_numbers(column: pa.Array) -> np.ndarray:
    """A category stands in as its rank by frequency, and a number less the lowest one."""
    if not pa.types.is_string(column.type):
        values = as_floats(column)
        return values - np.nanmin(values, initial=np.finfo("float32").max)
    _, places, counts = np.unique(hash_cells(column), return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-counts, kind="stable"))[places]
