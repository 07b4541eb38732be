"""What an exported model says about itself."""

import numpy as np
from pydantic import BaseModel

from .. import files
from ..errors import InputError, name_key, quoted
from ..reading import Column, InputSettings
from ..tables.table import Label

CARD = "assets.extra/tabrail.json"


class Card(BaseModel):
    inputs: list[Column]
    other_columns: list[str]  # Of the training data, but not taken by the model.
    label: Label
    threshold: float | None  # A binary model predicts the second class from this probability up.
    input: InputSettings
    digest: str = ""  # Equal for two models that compute the same.

    @classmethod
    def of(cls, model: str | files.Path) -> "Card":
        return files.load(files.Path(model) / CARD, cls)

    def names(self, text: bool) -> list[str]:
        return [column.name for column in self.inputs if (column.kind == "text") == text]

    def decide(self, scores: np.ndarray) -> np.ndarray:
        """Each row's class index."""
        return scores.argmax(1) if self.threshold is None else (scores[:, 1] >= self.threshold) * 1

    def require_columns(self, names: list[str], source: str) -> None:
        here = set(map(name_key, names))
        if lost := [column.name for column in self.inputs if name_key(column.name) not in here]:
            raise InputError(
                f"{source} has no column {quoted(lost)}, which the model needs. Add it, with "
                "empty cells where its values are unknown."
            )
