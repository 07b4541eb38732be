"""What an exported model says about itself."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from ..dataset.canonical import as_floats
from ..dataset.labels import read_weights
from ..dataset.ranges import Range
from ..dataset.spelling import Spelling, read_markers
from ..dataset.table import Label
from ..errors import InputError, match_names, quote_values
from ..reading import Chunk, Column, InputSettings, plan_data
from ..reading.columns import build_rules
from ..support import files
from ..support.formats import Stored

GRAPH = "saved_model.pb"
SAVED_MODEL = "Format-Serving"  # The folder of the export, in a model artifact.
JUDGED = "judged"  # In a model artifact: a like folder, of the model before it learned `test`.
USUAL_LEVEL = 0.9  # Of the SavedModel's own intervals.
INTERVAL = ("prediction", "lower", "upper")
CARD = "assets.extra/tabrail.json"


class Decision(BaseModel):
    """What `decision` asked of the threshold, and whether the held-out rows allow such a cut."""

    goal: str
    met: bool
    least: dict[str, float] = {}  # The metric that the goal is about, with its lowest value.


class Card(Stored):
    inputs: list[Column]
    other_columns: list[str]  # Of the training data, but not taken by the model.
    label: Label
    threshold: float | None  # A binary model predicts the second class from this probability up.
    class_weights: list[float] | None = None  # With more classes, they weigh the probabilities.
    never_negative: bool = False  # No label was, so no prediction is.
    error_ratios: list[float] = []  # Of a regression's held-out errors to their spreads, in order.
    eval_loss: float | None = None  # Log loss or, under any `loss`, the mean squared error.
    decision: Decision | None = None
    label_column: Column
    weight: str | None = None  # The column that weighs the rows.
    required: list[str] = []  # The columns without which a row gets no answer.
    learned_until: str | None = None  # Under a time split: the latest date that it has learned.
    ranges: dict[str, Range] = {}  # Of the number columns.
    input: InputSettings
    spellings: dict[str, Spelling] = {}
    digest: str = ""  # Of the card and the graph: equal for two models that give the same answers.

    @classmethod
    def of(cls, model: str | files.Path) -> "Card":
        if not (path := files.Path(model) / CARD).exists():
            raise InputError(f"{model} is not a model that tabrail's Trainer has exported.")
        return cls.load(path)

    def names(self, text: bool) -> list[str]:
        return [column.name for column in self.inputs if (column.kind == "text") == text]

    def decide(self, scores: np.ndarray) -> np.ndarray:
        """Each row's class index."""
        if self.threshold is None:
            return (scores * (self.class_weights or 1)).argmax(1)
        return (scores[:, 1] >= self.threshold) * 1

    def weigh(self, rows: pa.RecordBatch) -> np.ndarray:
        """Returns each row's weight. Without the weight's column, all rows count the same."""
        if self.weight not in rows.schema.names:
            return np.ones(len(rows))
        return read_weights(rows, self.weight)

    def find_gap(self, rows: pa.RecordBatch) -> tuple[str, int] | None:
        """Returns a required column that canonical rows lack, and the first such row's place."""
        for name in (name for name in self.required if rows[name].null_count):
            return name, rows[name].is_null().index(True).as_py()
        return None

    def find_extremes(
        self, rows: pa.RecordBatch | Mapping[str, np.ndarray]
    ) -> dict[str, list[float]]:
        """Returns, by column, a few of the values that lie far outside the training range."""
        found = {}
        for name, own in self.ranges.items():
            values = rows[name] if isinstance(rows, Mapping) else as_floats(rows[name])
            if len(far := values[(values < own.far_below) | (values > own.far_above)]):
                found[name] = far[:5].tolist()
        return found

    def margin(self, level: float) -> float:
        """How many spreads an interval reaches either way, to hold this share of the labels."""
        if self.label.classes:
            raise InputError(f"Intervals are for regressions, but this model is {self.label.task}.")
        if not 0 < level < 1:
            raise InputError(f"An interval's level lies between 0 and 1, such as 0.9, not {level}.")
        if not (count := len(self.error_ratios)):
            raise InputError("This model was made before there were intervals. Train it again.")
        if (rank := math.ceil((count + 1) * level)) > count and level > USUAL_LEVEL:
            raise InputError(
                f"This model's held-out rows allow a level of {count / (count + 1):.3f} at most."
            )
        return self.error_ratios[min(rank, count) - 1]

    def reader(self, given: InputSettings) -> InputSettings:
        """The release's reader settings, with those of `given` that say how a file is written.

        What a cell means stays with the release, so `given` may call a cell missing only if that
        cell would be refused.
        """
        markers = {}
        for column in self.inputs:
            own, more = (build_rules(column.name, side).missing for side in (self.input, given))
            extra = [] if column.kind == "text" else sorted(more - own)
            values = read_markers(column, self.input, extra) if extra else []
            markers[column.name] = [
                *own,
                *(m for m, v in zip(extra, values, strict=True) if v is None),
            ]
        kept = {"missing_values": markers, "types": self.input.types}
        return self.input.overlaid(given).model_copy(update=kept)

    def chunks(self, data: Any, given: InputSettings, every_row: bool = True) -> list[Chunk]:
        """The rows to score. Refuses data that lacks one of the model's columns."""
        chunks = plan_data(data, self.input.overlaid(given))
        self.require_columns(chunks[0])
        return [replace(chunk, keep_empty_rows=every_row) for chunk in chunks]

    def require_columns(self, chunk: Chunk) -> None:
        here = match_names([column.name for column in self.inputs], chunk.names)
        if lost := [column.name for column in self.inputs if column.name not in here]:
            raise InputError(
                f"{chunk.path} has no column {quote_values(lost)}, which the model needs. Add it, "
                "with empty cells where its values are unknown."
            )
