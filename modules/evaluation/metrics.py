"""Metrics with 95% intervals, and curves, from sums."""

from typing import Any

import numpy as np
from pydantic import BaseModel

from ..dataset.table import Label
from .sums import LOGIT_RANGE, RESIDUAL_EDGES, Sums

Z = 1.96
CURVE_POINTS = 200
TOP_PERCENTS = (1, 5, 10)


class Value(BaseModel):
    value: float
    low: float
    high: float


def metrics(sums: Sums, label: Label) -> dict[str, Value]:
    """A metric that the rows do not define, such as AUC with one class, is absent."""
    with np.errstate(invalid="ignore", divide="ignore"):
        found = _regression(sums) if label.task == "regression" else _classification(sums, label)
    return {
        name: Value(value=value, low=low, high=high)
        for name, (value, low, high) in found.items()
        if np.isfinite([value, low, high]).all()
    }


def mean_and_error(moments: np.ndarray) -> tuple[float, float]:
    """The mean, and its standard error."""
    rows, total, squares = moments
    return total / rows, np.sqrt(max(squares - total**2 / rows, 0) / max(rows - 1, 1) / rows)


def _mean(moments: np.ndarray) -> np.ndarray:
    mean, error = mean_and_error(moments)
    return np.array([mean, max(mean - Z * error, 0), mean + Z * error])


def _wilson(share: float, rows: float) -> np.ndarray:
    half = Z * np.sqrt(share * (1 - share) / rows + Z**2 / (4 * rows**2))
    low, high = (share + Z**2 / (2 * rows) + np.array([-half, half])) / (1 + Z**2 / rows)
    return np.array([share, min(max(low, 0), share), max(min(high, 1), share)])


def _average(hits: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The mean share over classes, in which one without rows counts as 0."""
    if not rows.any():
        return np.array([0.0, 0.0, 1.0])
    return _wilson(
        np.mean(hits / np.maximum(rows, 1)), len(rows) ** 2 / np.sum(1 / np.maximum(rows, 1))
    )


def label_variance(sums: Sums) -> float:
    rows, total, squares = sums["label"]
    return squares / rows - (total / rows) ** 2


def _regression(sums: Sums) -> dict[str, np.ndarray]:
    mse = _mean(sums["loss"])
    r2 = 1 - mse[[0, 2, 1]] / label_variance(sums)
    found = {"rmse": np.sqrt(mse), "mse": mse, "mae": _mean(sums["absolute"]), "r2": r2}
    if "covered" in sums:
        rows, covered, _ = sums["covered"]
        found["interval_coverage"] = _wilson(covered / rows, rows)
    return found


def _classification(sums: Sums, label: Label) -> dict[str, np.ndarray]:
    actual, predicted, right = sums["actual"], sums["predicted"], sums["right"]
    counted = [1] if label.task == "binary" else np.flatnonzero(actual + predicted)
    counts, claimed, happened = sums["calibration"]
    gap = np.abs(claimed - happened).sum() / counts.sum()
    noise = Z * np.sqrt(np.nansum(claimed * (1 - claimed / counts)).clip(0)) / counts.sum()
    result = {
        "accuracy": _wilson(right.sum() / actual.sum(), actual.sum()),
        "precision": _average(right[counted], predicted[counted]),
        "recall": _average(right[counted], actual[counted]),
        "f1": _average(2 * right[counted], (actual + predicted)[counted]),
        "log_loss": _mean(sums["loss"]),
        "calibration_error": np.array([gap, max(gap - noise, 0), gap + noise]),
    }
    ranks = sums["ranks"][sums["ranks"].sum(2).all(1)]
    if not len(ranks):
        return result
    negatives, positives = ranks.sum(2).T
    false, true = np.moveaxis(ranks[..., ::-1].cumsum(2), 1, 0)
    auc = (ranks[:, 0, ::-1] * (true - ranks[:, 1, ::-1] / 2)).sum(1) / (positives * negatives)
    # Hanley and McNeil's variance.
    spread = (positives - 1) * (auc / (2 - auc) - auc**2) + (negatives - 1) * (
        2 * auc**2 / (1 + auc) - auc**2
    )
    error = (
        Z * np.sqrt(np.sum((auc * (1 - auc) + spread) / (positives * negatives)).clip(0)) / len(auc)
    )
    found = (ranks[:, 1, ::-1] * true / np.maximum(true + false, 1)).sum(1)
    ranking = {
        "auc": np.clip(auc.mean() + np.array([0, -error, error]), 0, 1),
        "pr_auc": _average(found, positives),
    }
    return ranking | result | (_top_rows(false[0], true[0]) if label.task == "binary" else {})


def _top_rows(false: np.ndarray, true: np.ndarray) -> dict[str, np.ndarray]:
    """Precision and lift among the likeliest rows, from the running counts of either class."""
    rows, found = np.r_[0, false + true], {}
    for percent in (percent for percent in TOP_PERCENTS if rows[-1] * percent >= 100):
        top = rows[-1] * percent / 100
        precision = _wilson(min(np.interp(top, rows, np.r_[0, true]) / top, 1), top)
        found[f"precision_top_{percent}"] = precision
        found[f"lift_top_{percent}"] = precision * rows[-1] / true[-1]
    return found


def rates(sums: Sums, label: Label) -> dict[str, float]:
    """What the groups of a protected column are compared on."""
    rows = sums["loss"][0]
    if label.task == "regression":
        return {"error": sums["absolute"][1] / rows, "calibration": sums["error"][1] / rows}
    _, claimed, happened = sums["calibration"].sum(1)
    actual, right = sums["actual"], sums["right"]
    result = {"error": 1 - right.sum() / rows, "calibration": (claimed - happened) / rows}
    if label.task == "binary":
        result["positive_rate"] = sums["predicted"][1] / rows
        for side, name in enumerate(["false_positive_rate", "false_negative_rate"]):
            if actual[side]:
                result[name] = 1 - right[side] / actual[side]
    return result


def curves(sums: Sums, label: Label) -> dict[str, Any]:
    """Points to draw. A multiclass model's ROC and precision-recall curves pool its classes."""
    if label.task == "regression":
        below = np.r_[0, sums["residuals"].cumsum()]
        first, last = np.searchsorted(below, np.array([0.005, 0.995]) * below[-1]) - [1, 0]
        step = (last - first) // 30 + 1  # About 30 bars over the middle 99%.
        cuts = np.minimum(np.arange(first, last + step, step), len(below) - 1)
        edges = RESIDUAL_EDGES[cuts] * label.deviation
        return {"residuals": {"edges": edges.tolist(), "rows": np.diff(below[cuts]).tolist()}}
    pooled = sums["ranks"].sum(0)[:, ::-1]
    used = np.flatnonzero(pooled.sum(0))
    kept = used[np.unique(np.linspace(0, len(used) - 1, CURVE_POINTS).astype(int))]
    false, true = pooled.cumsum(1)[:, kept]
    recall, fallout = true / max(true[-1], 1), false / max(false[-1], 1)
    cuts = 1 / (1 + np.exp(((kept + 1) * 2 / pooled.shape[1] - 1) * LOGIT_RANGE))
    counts, claimed, happened = sums["calibration"][:, sums["calibration"][0] > 0]
    return {
        "roc": {
            "false_positive_rate": [0, *fallout.tolist()],
            "true_positive_rate": [0, *recall.tolist()],
            "threshold": [1, *cuts.tolist()],
        },
        "precision_recall": {
            "recall": recall.tolist(),
            "precision": (true / (true + false)).tolist(),
        },
        "calibration": {
            "predicted": (claimed / counts).tolist(),
            "observed": (happened / counts).tolist(),
            "rows": counts.tolist(),
        },
        "confusion": sums["confusion"].tolist(),
    }
