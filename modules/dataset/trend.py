"""A plain trend of a numeric label in time, which binned times cannot follow past their end."""

import numpy as np
import pyarrow as pa

from .canonical import as_floats
from .table import Label, Trend

PERIODS, EARLY = 20, 14


def with_trend(label: Label, column: str, rows: pa.RecordBatch, last: float) -> Label:
    """Returns the label with its trend in `rows`, if a line fits and has foretold the latest ones.

    `last` is the latest time in the data. The line goes on for as long again as the data's span.
    """
    times, values = as_floats(rows[column]), as_floats(rows[label.name])
    order = np.argsort(times)[: np.isfinite(times).sum()]
    if len(np.unique(times[order])) < PERIODS // 2 or len(order) < 2 * PERIODS:
        return label
    end = times[order[-1]]
    times, values = times[order] - end, values[order]
    t, y = (np.array([p.mean() for p in np.array_split(side, PERIODS)]) for side in (times, values))
    if t[0] == t[EARLY - 1]:
        return label
    foretold = np.polyval(np.polyfit(t[:EARLY], y[:EARLY], 1), t[EARLY:])
    ahead, level = (
        np.mean((y[EARLY:] - guess) ** 2) for guess in (foretold, y[EARLY - 2 : EARLY].mean())
    )
    if not (ahead < level / 2 and np.corrcoef(t, y)[0, 1] ** 2 > 0.8):
        return label
    first, slope = end + times[0], np.polyfit(times, values, 1)[0]
    trend = Trend(column=column, end=end, slope=slope, reach=(first, 2 * last - first))
    left = values - trend.slope * times
    return label.model_copy(
        update={"trend": trend, "mean": left.mean(), "deviation": left.std() or 1}
    )


def compute_trend(rows: pa.RecordBatch, label: Label) -> np.ndarray | float:
    """A row without a time counts as one at the end of `train`."""
    if not (trend := label.trend):
        return 0.0
    return np.nan_to_num(as_floats(rows[trend.column]).clip(*trend.reach) - trend.end) * trend.slope
