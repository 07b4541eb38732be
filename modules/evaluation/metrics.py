"""Metrics with 95% intervals, and curves, from sums."""

from typing import Any

import numpy as np
from pydantic import BaseModel

from ..dataset.table import Label
from .sums import LOGIT_RANGE, RESIDUAL_EDGES, Moments, Sums

Z = 1.96
CURVE_POINTS = 200
TOP_PERCENTS = (1, 5, 10)
RARE = 0.4  # Of an even share. With a class that is rarer, accuracy misleads.


class Value(BaseModel):
    value: float
    low: float
    high: float


def compute_metrics(sums: Sums, label: Label) -> dict[str, Value]:
    """Computes each metric with its interval.

    A metric that the rows do not define, such as AUC with one class, is absent.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        found = (
            _measure_regression(sums, label)
            if label.task == "regression"
            else _measure_classification(sums, label)
        )
    return {
        name: Value(value=value, low=low, high=high)
        for name, (value, low, high) in found.items()
        if np.isfinite([value, low, high]).all()
    }


def choose_headline(label: Label) -> list[str]:
    """Returns the names of the metrics to lead with. The first is the main one."""
    if not label.classes:
        others = ["share_under"] if label.loss.name == "quantile" else ["rmse", "mae", "r2"]
        return list(dict.fromkeys([label.loss.metric, *others]))[:3]
    rare = min(label.class_shares) < RARE / len(label.classes)
    return ["pr_auc", "auc", "log_loss"] if rare else ["auc", "accuracy", "log_loss"]


def _bound_mean(moments: Moments) -> np.ndarray:
    mean, reach = moments.mean, Z * moments.error
    return np.array([mean, max(mean - reach, 0), mean + reach])


def _bound_share(share: float, rows: float) -> np.ndarray:
    half = Z * np.sqrt(share * (1 - share) / rows + Z**2 / (4 * rows**2))
    low, high = (share + Z**2 / (2 * rows) + np.array([-half, half])) / (1 + Z**2 / rows)
    return np.array([share, min(max(low, 0), share), max(min(high, 1), share)])


def _average_classes(hits: np.ndarray, totals: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Returns the mean share over classes. One without rows counts as 0, unless all are so.

    `totals` and `squares` are the sums of the weights of each class's rows, and of their squares.
    """
    if not totals.any():
        return np.full(3, np.nan)
    rows = np.fmax(totals**2 / squares, 1)
    return _bound_share(np.mean(np.nan_to_num(hits / totals)), len(rows) ** 2 / np.sum(1 / rows))


def _measure_regression(sums: Sums, label: Label) -> dict[str, np.ndarray]:
    mse, mae = _bound_mean(sums["squared"]), _bound_mean(sums["absolute"])
    # An RMSE is never under the MAE, so each narrows the other's interval.
    mse[1], mae[2] = (
        min(max(mse[1], mae[1] ** 2), mse[0]),
        max(min(mae[2], np.sqrt(mse[2])), mae[0]),
    )
    r2 = 1 - mse[[0, 2, 1]] / sums["label"].variance
    found = {"rmse": np.sqrt(mse), "mse": mse, "mae": mae, "r2": r2}
    if label.loss.name != "squared":  # The loss leads.
        found = {label.loss.metric: _bound_mean(sums["loss"])} | found
    if under := sums.get("under"):
        found["share_under"] = _bound_share(min(under.mean, 1), under.effective_rows)
    if covered := sums.get("covered"):
        found["interval_coverage"] = _bound_share(min(covered.mean, 1), covered.effective_rows)
    return found


def _measure_classification(sums: Sums, label: Label) -> dict[str, np.ndarray]:
    # Each of these holds the weights, and their squares, by class.
    actual, predicted = (np.stack([sums[n], sums[f"{n} squares"]]) for n in ("actual", "predicted"))
    right, rows, total = sums["right"], sums["loss"].effective_rows, sums["loss"].weight
    counted = [1] if label.task == "binary" else np.flatnonzero(actual[0] + predicted[0])
    present = [1] if label.task == "binary" else np.flatnonzero(actual[0])
    counts, claimed, happened = sums["calibration"]
    gap = np.abs(claimed - happened).sum() / total
    noise = Z * np.sqrt(np.nansum(claimed * (1 - claimed / counts)).clip(0) / total / rows)
    result = {
        "accuracy": _bound_share(min(right.sum() / total, 1), rows),
        "precision": _average_classes(right[counted], *predicted[:, counted]),
        "recall": _average_classes(right[present], *actual[:, present]),
        "f1": _average_classes(2 * right[counted], *(actual + predicted)[:, counted]),
        "log_loss": _bound_mean(sums["loss"]),
        "calibration_error": np.array([gap, max(gap - noise, 0), gap + noise]),
    }
    ranked = sums["ranks"].sum(2).all(1)
    if not ranked.any():
        return result
    ranks, squares = sums["ranks"][ranked], actual[1, -len(ranked) :][ranked]
    negatives, positives = ranks.sum(2).T
    false, true = np.moveaxis(ranks[..., ::-1].cumsum(2), 1, 0)
    auc = (ranks[:, 0, ::-1] * (true - ranks[:, 1, ::-1] / 2)).sum(1) / (positives * negatives)
    # Hanley and McNeil's variance, from the effective numbers of rows.
    yes, no = positives**2 / squares, negatives**2 / (actual[1].sum() - squares)
    spread = (yes - 1) * (auc / (2 - auc) - auc**2) + (no - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    error = Z * np.sqrt(np.sum((auc * (1 - auc) + spread) / (yes * no)).clip(0)) / len(auc)
    found = np.nansum(ranks[:, 1, ::-1] * true / (true + false), axis=1)
    ranking = {
        "auc": np.clip(auc.mean() + np.array([0, -error, error]), 0, 1),
        "pr_auc": _average_classes(np.minimum(found, positives), positives, squares),
    }
    return (
        ranking
        | result
        | (_measure_top_rows(false[0], true[0], rows) if label.task == "binary" else {})
    )


def _measure_top_rows(false: np.ndarray, true: np.ndarray, rows: float) -> dict[str, np.ndarray]:
    """Returns the precision and lift among the likeliest rows.

    `false` and `true` are the running weights of either class.
    """
    reached, found = np.r_[0, false + true], {}
    for percent in (percent for percent in TOP_PERCENTS if rows * percent >= 100):
        top = reached[-1] * percent / 100
        share = min(np.interp(top, reached, np.r_[0, true]) / top, 1)
        found[f"precision_top_{percent}"] = precision = _bound_share(share, rows * percent / 100)
        found[f"lift_top_{percent}"] = precision * reached[-1] / true[-1]
    return found


def compute_rates(sums: Sums, label: Label) -> dict[str, float]:
    """What the groups of a protected column are compared on."""
    rows = sums["loss"].weight
    if label.task == "regression":
        return {"error": sums["absolute"].mean, "calibration": sums["error"].mean}
    _, claimed, happened = sums["calibration"].sum(1)
    actual, right = sums["actual"], sums["right"]
    result = {"error": 1 - right.sum() / rows, "calibration": (claimed - happened) / rows}
    if label.task == "binary":
        result["positive_rate"] = sums["predicted"][1] / rows
        for side, name in enumerate(["false_positive_rate", "false_negative_rate"]):
            if actual[side]:
                result[name] = 1 - right[side] / actual[side]
    return result


def compute_curves(sums: Sums, label: Label) -> dict[str, Any]:
    """Returns the points to draw. A multiclass model's curves pool its classes."""

    def as_rows(weights: np.ndarray) -> list:
        """Scales weights so that all of them add up to the number of rows."""
        return (weights * sums["loss"].rows / sums["loss"].weight).round().astype(int).tolist()

    if label.task == "regression":
        below = np.r_[0, sums["residuals"].cumsum()]
        first, last = np.searchsorted(below, np.array([0.005, 0.995]) * below[-1]) - [1, 0]
        step = (last - first) // 30 + 1  # About 30 bars over the middle 99%.
        cuts = np.minimum(np.arange(first, last + step, step), len(below) - 1)
        edges = RESIDUAL_EDGES[cuts] * label.deviation
        return {"residuals": {"edges": edges.tolist(), "rows": as_rows(np.diff(below[cuts]))}}
    pooled = sums["ranks"].sum(0)[:, ::-1]
    used = np.flatnonzero(pooled.sum(0))
    kept = used[np.unique(np.linspace(0, len(used) - 1, CURVE_POINTS).astype(int))]
    false, true = pooled.cumsum(1)[:, kept]
    recall, fallout = true / (true[-1] or 1), false / (false[-1] or 1)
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
            "rows": as_rows(counts),
        },
        "confusion": as_rows(sums["confusion"]),
    }
