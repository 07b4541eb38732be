"""Finds the columns that look like ids and yet predict the label, as a rank or a coupon may."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .association import measure_explained_share
from .canonical import as_floats, hash_cells
from .labels import encode_targets
from .table import Table

LEAST_SHARE = 0.01  # Of the label's variance.
BINS = 10
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|idx|index|key|nbr|no|nr|num|number|row)[\W_]*$)|[a-z]I[Dd]$"
)


def find_predictive_ids(names: list[str], rows: pa.RecordBatch, table: Table) -> list[str]:
    """Returns the ids that predict the label. `rows` are a sample in file order."""
    label = table.target
    if not label.classes and table.kinds[label.name] != "number":
        return []
    truth, found = encode_targets(rows[label.name], label), []
    if label.classes:
        rows, truth = rows.filter(truth >= 0), truth[truth >= 0]
    for name in names:
        share = max(
            measure_explained_share(own, truth, not label.classes) for own in _group(rows[name])
        )
        if share > LEAST_SHARE + 30 / len(rows) and not _numbers_rows(name, rows[name], share):
            found.append(name)
    return found


def _group(cells: pa.Array) -> list[np.ndarray]:
    """Groups numbers by their size, and texts by how they start. Gaps are a group as well."""
    if pa.types.is_string(cells.type):
        starts = (hash_cells(pc.utf8_slice_codeunits(cells, 0, length)) for length in (1, 3))
        return [np.unique(own, return_inverse=True)[1] for own in starts]
    values = as_floats(cells)
    edges = np.nanquantile(values, np.linspace(0, 1, BINS + 1)[1:])
    return [np.searchsorted(edges, values)]


def _numbers_rows(name: str, cells: pa.Array, share: float) -> bool:
    """Whether an id only tells how the file was sorted. A rank looks the same, but for its name."""
    if cells.null_count or not _ID_NAME.search(name):
        return False
    rising = pc.greater(cells[1:], cells[:-1]).true_count / (len(cells) - 1)
    return share > 0.5 or not 0.1 < rising < 0.9
