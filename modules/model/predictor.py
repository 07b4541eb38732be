"""Scores rows with an exported model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from ..dataset.canonical import as_floats, make_canonical
from ..errors import InputError
from ..preprocessing.tensors import as_cell_tensor
from ..reading import InputSettings, convert_values
from ..support.files import download_folder
from ..support.merging import once_per_process
from .card import INTERVAL, Card

STEP_CELLS = 100_000  # Small enough for the network's layers to stay in the processor's cache.

Cells = tuple[np.ndarray, tf.Tensor]  # The numbers and the texts, each [columns, rows].


class Predictor:
    def __init__(self, folder: str) -> None:
        self.folder = folder = download_folder(folder, self)
        self.card = Card.of(folder)
        self.columns = [replace(column, integer=False) for column in self.card.inputs]
        self.numbers, self.texts = self.card.names(text=False), self.card.names(text=True)
        self._model = tf.saved_model.load(folder)
        (self._score,) = self._model.score.concrete_functions

    def pack(self, batch: pa.RecordBatch) -> Cells:
        """Packs canonical rows into the two arrays that the model takes."""
        numbers = np.array([as_floats(batch[name]) for name in self.numbers]).reshape(
            -1, len(batch)
        )
        cells = [batch[name] for name in self.texts] or [pa.array([], pa.string())]
        return numbers, tf.reshape(
            as_cell_tensor(pa.concat_arrays(cells)), [len(self.texts), len(batch)]
        )

    def convert(
        self, cells: Mapping[str, Sequence[Any]], rows: int, settings: InputSettings | None = None
    ) -> tuple[dict[str, Any], Cells]:
        """Reads a few rows of plain Python cells. Returns their typed values, and those packed."""
        card = self.card
        values = convert_values(cells, self.columns, settings or card.input)
        if card.required:
            typed = {name: pa.array(values[name], from_pandas=True) for name in card.required}
            if gap := card.find_gap(make_canonical(pa.record_batch(typed), card.spellings)):
                raise InputError(f'Column "{gap[0]}" is required, but row {gap[1] + 1} lacks it.')
        numbers = np.array([_as_seconds(values[name]) for name in self.numbers]).reshape(-1, rows)
        texts = np.array([[cell or "" for cell in values[name]] for name in self.texts], object)
        return values, (numbers, tf.constant(texts.reshape(-1, rows), tf.string))

    def scores(self, rows: pa.RecordBatch | Cells, level: float | None = None) -> np.ndarray:
        """Returns probabilities [rows, classes], or values [rows, 1].

        With `level`, each value is followed by the ends of its interval.
        """
        numbers, texts = self.pack(rows) if isinstance(rows, pa.RecordBatch) else rows
        function, more = self._score, []
        if level is not None:
            more = [tf.constant(self.card.margin(level), tf.float64)]
            (function,) = self._model.interval.concrete_functions
        if numbers.shape[1] <= (step := max(STEP_CELLS // len(self.columns), 256)):
            return function(tf.constant(numbers), texts, *more).numpy()
        steps = (slice(start, start + step) for start in range(0, numbers.shape[1], step))
        return np.concatenate(
            [function(tf.constant(numbers[:, s]), texts[:, s], *more) for s in steps]
        )

    def table(self, scores: np.ndarray) -> dict[str, Any]:
        """The columns `prediction`, and `probability_<class>` or any `lower` and `upper`."""
        names = self.card.label.class_names
        if not names:
            return dict(zip(INTERVAL, scores.T, strict=False))
        chances = {
            f"probability_{name}": scores[:, i].astype("float32") for i, name in enumerate(names)
        }
        return {"prediction": pa.array(names).take(self.card.decide(scores)), **chances}


def _as_seconds(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "M":
        return values
    return (values - np.datetime64(0, "us")) / np.timedelta64(1, "s")


@once_per_process
def _load(folder: str, digest: str) -> Predictor:
    return Predictor(folder)


def load_predictor(folder: str) -> Predictor:
    """Loads a model once in each process."""
    return _load(folder, Card.of(folder).digest)
