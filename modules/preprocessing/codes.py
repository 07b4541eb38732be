"""Finds the whole numbers that act as codes: equal ones have like labels, and near ones do not."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from ..dataset.canonical import as_floats
from ..dataset.labels import encode_targets
from ..dataset.table import Table

LEAST_VALUES = 30
LEAST_SHARE = 0.002  # Of the label's variance.
STANDARD_ERRORS = 4


def may_hold_codes(table: Table) -> list[str]:
    whole = (c.name for c in table.columns if c.kind == "number" and c.integer)
    summaries = ((name, table.summaries[name]) for name in whole)
    return [name for name, own in summaries if own.distinct >= LEAST_VALUES and own.repeats > 0.3]


def find_codes(names: Iterable[str], rows: pa.RecordBatch, table: Table) -> list[str]:
    """Returns the columns whose rows share more with equal values than with the next values."""
    y = encode_targets(rows[table.target.name], table.target)
    if table.target.classes:  # The commonest class against the others.
        y = (y == np.bincount(y).argmax()) * 1.0
    y = (y - y.mean()) / (y.std() or 1)
    found = []
    for name in names:
        groups = np.unique(as_floats(rows[name]), return_inverse=True)[1]
        sums, counts = (np.bincount(groups, own) for own in (y, None))
        if len(counts) < LEAST_VALUES:
            continue
        # What the two values on either side would suggest, shrunk towards the overall mean.
        near_sums, near_counts = (np.convolve(s, [1, 1, 0, 1, 1], "same") for s in (sums, counts))
        near = (near_sums / (near_counts + 10))[groups]
        left = y - near * np.clip(near @ y / (near @ near or 1), 0, 1)
        smooth = (y @ y - left @ left) / len(y)
        # The sum over pairs of rows with one value is 0 by chance, give or take `noise`.
        own_sums, squares, fourths = (np.bincount(groups, left**power) for power in (1, 2, 4))
        rough = np.sum((own_sums**2 - squares) / counts) / len(y)
        noise = np.sqrt(2 * np.sum((squares**2 - fourths) / counts**2)) / len(y)
        if rough > max(STANDARD_ERRORS * noise, smooth, LEAST_SHARE):
            found.append(name)
    return found
