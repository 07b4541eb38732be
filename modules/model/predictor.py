"""Scores rows with an exported model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from ..dataset.canonical import floats
from ..preprocessing.tensors import cell_tensor
from ..support.files import downloaded
from ..support.merging import once_per_process
from .card import Card

STEP_CELLS = 100_000  # Small enough for the network's layers to stay in the processor's cache.


class Predictor:
    def __init__(self, folder: str) -> None:
        self.folder = folder = downloaded(folder, self)
        self.card = Card.of(folder)
        self.columns = [replace(column, integer=False) for column in self.card.inputs]
        self._numbers, self._texts = self.card.names(text=False), self.card.names(text=True)
        self._model = tf.saved_model.load(folder)
        (self._score,) = self._model.score.concrete_functions

    def scores(self, batch: pa.RecordBatch) -> np.ndarray:
        """[rows, classes] probabilities, or [rows, 1] values, for canonical rows."""
        rows, step = batch.num_rows, max(STEP_CELLS // len(self.columns), 256)
        numbers = np.array([floats(batch[name]) for name in self._numbers]).reshape(-1, rows)
        cells = [batch[name] for name in self._texts] or [pa.array([], pa.string())]
        texts = tf.reshape(cell_tensor(pa.concat_arrays(cells)), [len(self._texts), rows])
        steps = (slice(start, start + step) for start in range(0, rows, step))
        return np.concatenate([self._score(tf.constant(numbers[:, s]), texts[:, s]) for s in steps])

    def scores_of_values(self, values: Mapping[str, Any], rows: int) -> np.ndarray:
        """The same for the few rows of `reading.convert_values`."""
        numbers = np.array([_seconds(values[name]) for name in self._numbers]).reshape(-1, rows)
        texts = np.array([[cell or "" for cell in values[n]] for n in self._texts], object)
        return self._score(
            tf.constant(numbers), tf.constant(texts.reshape(-1, rows), tf.string)
        ).numpy()

    def table(self, scores: np.ndarray) -> dict[str, Any]:
        """The columns `prediction` and `probability_<class>`."""
        names = self.card.label.class_names
        if not names:
            return {"prediction": scores[:, 0]}
        chances = {
            f"probability_{name}": scores[:, i].astype("float32") for i, name in enumerate(names)
        }
        return {"prediction": pa.array(names).take(self.card.decide(scores)), **chances}


def _seconds(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "M":
        return values
    return (values - np.datetime64(0, "us")) / np.timedelta64(1, "s")


@once_per_process
def _load(folder: str, digest: str) -> Predictor:
    return Predictor(folder)


def load_predictor(folder: str) -> Predictor:
    """Loads a model once in each process."""
    return _load(folder, Card.of(folder).digest)
