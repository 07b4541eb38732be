"""Gives each wordy column a feature that holds its word model's answers.

The rows that a word model has learned get its out-of-fold answers, so that the other members
learn how far to trust it on new rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..dataset import storage
from ..dataset.canonical import hash_rows
from ..dataset.labels import encode_targets, read_weights
from ..dataset.table import Table
from ..features import ANSWER_SCALES, Feature
from .encoded import as_batch, get_values
from .plan import Plan
from .word_fitting import FOLDS, Texts, fit_word_model
from .word_model import WordModel

MOST_WORDS = 4_000_000  # In the sample that one word model learns from.
MOST_ROWS = 200_000
SHORT = 25  # Texts of up to this many words on average are also read as runs of characters.


def name_feature(column: str, plan: Plan) -> str:
    return f"words_{plan.wordy.index(column)}.answers"


@dataclass(frozen=True)
class OutOfFold:
    """One word model's answers to the rows that it has learned."""

    column: str
    rows: np.ndarray  # Their hashes, in order.
    answers: np.ndarray

    def put_into(
        self, features: pa.RecordBatch, clean: pa.RecordBatch, cells: pa.RecordBatch, plan: Plan
    ) -> pa.RecordBatch:
        """Replaces the word model's answers with these, in the rows that it has learned.

        `features` were made from `cells`, which are the `clean` rows or a damaged copy.
        """
        name, hashes = name_feature(self.column, plan), hash_rows(clean, list(plan.kinds))
        places = np.searchsorted(self.rows, hashes).clip(max=len(self.rows) - 1)
        intact = pc.equal(clean[self.column], cells[self.column]).fill_null(False)
        learned = (self.rows[places] == hashes) & intact.to_numpy(zero_copy_only=False)
        values = np.where(learned[:, None], self.answers[places], get_values(features[name]))
        place = features.schema.get_field_index(name)
        return features.set_column(place, name, as_batch({name: values})[0])


class WordFeature(NamedTuple):
    feature: Feature
    model: WordModel  # With its answers on the feature's scale.
    out_of_fold: OutOfFold


def fit_word_feature(column: str, paths: Sequence[str], table: Table, plan: Plan) -> WordFeature:
    """Fits to a sample of `paths`, which are the files of `train` and `eval`."""
    label, words = table.target, table.summaries[column].words
    characters = words <= SHORT
    most = min(int(MOST_WORDS / (words * (5 if characters else 1))), MOST_ROWS)
    rows = storage.sample(paths, table.rows["train"] + table.rows["eval"], most)
    hashes = hash_rows(rows, list(plan.kinds))
    rows, hashes = rows.take(np.argsort(hashes, kind="stable")), np.sort(hashes)
    y, weights = encode_targets(rows[label.name], label), read_weights(rows, plan.weight)
    y = y if label.classes else (y - label.mean) / label.deviation
    # A group's rows stay in one fold, as do the copies of a row.
    folds = (hash_rows(rows, [plan.group]) if plan.group else hashes) % np.uint64(FOLDS)
    texts = Texts(rows[column], y, weights / weights.mean(), folds)
    model, answers = fit_word_model(texts, label, characters)
    scale = np.float32(ANSWER_SCALES[label.task])
    name, width = name_feature(column, plan), answers.shape[1]
    is_prose = plan.of(column).encoding == "words"
    return WordFeature(
        Feature(name, "dense", (column,), width=width, answers=is_prose),
        model._replace(weights=model.weights / scale, bias=model.bias / scale),
        OutOfFold(column, hashes, answers / scale),
    )
