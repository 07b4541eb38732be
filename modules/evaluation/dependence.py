"""Partial dependence: how the answer moves with each of the most important columns."""

import numpy as np
import pyarrow as pa

from ..dataset.table import Summary, Table
from ..model.card import Card
from ..model.predictor import Predictor
from .result import Dependence

MOST_COLUMNS = 6
MOST_CLASSES = 4
MOST_CATEGORIES = 8
ROWS = 150
NO_RISE = 1e-7  # Rounding alone moves the loss by less than this share of the largest rise.
PERCENTILES = [1, 5, 15, 25, 40, 50, 60, 75, 85, 95, 99]
LEAST_ROWS = 10  # A rarer text could tell who is in the data, so it is never shown.


def measure_dependence(
    predictor: Predictor, sample: pa.RecordBatch, table: Table, importance: dict[str, float]
) -> list[Dependence]:
    """Scores a sample with each important column set to each of some values.

    Prose, ids and codes are left out, as they have neither an order nor common values.
    """
    card, label, rows = predictor.card, predictor.card.label, sample[:ROWS]
    least = NO_RISE * max([0, *importance.values()])
    important = [
        name for name, rise in importance.items() if rise > least and name in table.summaries
    ]
    grids = {n: _choose_values(n, table.kinds[n], table.summaries[n], card) for n in important}
    shown = {label.name: 0}
    if label.task == "binary":
        shown = {label.class_names[1]: 1}
    elif label.classes:
        commonest = np.argsort(label.class_shares, kind="stable")[::-1][:MOST_CLASSES]
        shown = {label.class_names[place]: place for place in commonest}
    found = []
    for name in [name for name, values in grids.items() if len(values) > 1][:MOST_COLUMNS]:
        values = grids[name]
        copies = rows.select([c.name for c in card.inputs]).take(
            np.tile(range(len(rows)), len(values))
        )
        place = copies.schema.get_field_index(name)
        copies = copies.set_column(place, name, pa.array(np.repeat(values, len(rows))))
        scores = predictor.scores(copies).reshape(len(values), len(rows), -1)
        means = np.average(scores, axis=1, weights=card.weigh(rows) + 1e-12)
        answers = {output: means[:, column].tolist() for output, column in shown.items()}
        found.append(
            Dependence(column=name, kind=table.kinds[name], values=values, answers=answers)
        )
    return found


def _choose_values(name: str, kind: str, summary: Summary, card: Card) -> list:
    if kind == "text":
        common = [value for value, count in summary.values.items() if count >= LEAST_ROWS]
        return common[:MOST_CATEGORIES]
    if summary.percentiles and (kind == "datetime" or name in card.ranges):
        return sorted({summary.percentiles[place] for place in PERCENTILES})
    return []
