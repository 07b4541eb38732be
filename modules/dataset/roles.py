"""Decides what each column is to the model."""

from ..reading import Column
from .table import Summary

LOGGED = "tabrail."  # Starts the names of the columns that `serve --log` adds. They are dropped.
LOGGED_TIME = f"{LOGGED}time"
DROPPED, NOT_IN_SCHEMA, ID_LIKE = "dropped", "not in the schema", "id-like"


def is_prose(summary: Summary) -> bool:
    return summary.words >= 3 and summary.distinct > max(20, min(0.2 * summary.present, 1000))


def find_reason_to_leave_out(column: Column, summary: Summary) -> str | None:
    if not summary.present:
        return "empty"
    if summary.distinct == 1 and not summary.missing:
        return "constant"
    return ID_LIKE if _is_id(column, summary) else None


def _is_id(column: Column, summary: Summary) -> bool:
    if column.kind == "text":
        return summary.present >= 20 and summary.repeats < 0.1 and not is_prose(summary)
    if not column.integer or could_be_times(summary.percentiles):
        return False
    # By the birthday paradox, measurements this close together would repeat. Ids never do.
    spread = 2 * (summary.percentiles[75] - summary.percentiles[25]) + 1
    expected = summary.present / (2 * spread)
    return expected * summary.present >= 10 and summary.repeats <= min(expected / 10, 0.05)


def could_be_times(percentiles: list[float]) -> bool:
    """Whether numbers may be seconds or milliseconds since 1970, or dates as in 20240131."""
    low, high = percentiles[0], percentiles[-1]
    if any(3e8 * unit < low and high < 4e9 * unit for unit in (1, 1000)):
        return high - low > 1000
    days = all(1 <= value % 100 <= 31 and 1 <= value // 100 % 100 <= 12 for value in percentiles)
    return days and low > 1900_00_00 and high < 2100_00_00
