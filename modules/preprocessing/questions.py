"""What the built-in transform must find out about all rows, before it can encode one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from . import numbers, texts
from .analysis import Analysis, Question
from .plan import Plan

CROSS_BUCKETS = 10
RAW = "raw"  # About numbers as they were read, if they are to be clipped or filled in.
COLUMNS = "columns"  # About the prepared numbers, and the categories.

Analyses = Mapping[str, Analysis]
"""The answer to each question, by the question's name."""


def list_questions(plan: Plan) -> dict[str, Question]:
    """Returns the questions by name. The inputs of each may need the answers before it."""
    questions = {}
    if names := _list_raw_numbers(plan):
        clips = {share for name in names for share in plan.of(name).clip_quantiles or ()}
        questions[RAW] = Question(RAW, sorted({0.5, *clips}))
    counts = {own.buckets for own in plan.options.values() if isinstance(own.buckets, int)}
    if plan.crosses:
        counts.add(CROSS_BUCKETS)
    shares = sorted({0.0, 1.0, *(i / count for count in counts for i in range(count))})
    vocabularies = [plan.of(name) for name in list_categories(plan)]
    questions[COLUMNS] = Question(COLUMNS, shares, vocabularies, len(plan.names("datetime")))
    return questions


def list_categories(plan: Plan) -> list[str]:
    """Lists the columns that get a vocabulary: texts, and then numbers that are codes."""
    return [
        name
        for name in plan.names("text")
        if plan.of(name).encoding not in ("hash", "words") and not plan.of(name).levels
    ] + plan.codes


class Cells:
    """The columns of some rows, in the forms that both the analysis and the encoding read."""

    def __init__(self, inputs: Mapping[str, Any], plan: Plan) -> None:
        self.plan = plan
        self.columns = {name: _densify_cells(inputs[name]) for name in plan.encoded}

    def gather_inputs(self, question: Question, analyses: Analyses) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns a question's inputs: float64 numbers [n, rows] and int64 hashes [m, rows]."""
        if question.name == RAW:
            raw = [self.columns[name] for name in _list_raw_numbers(self.plan)]
            return tf.stack(raw), self.stack([], tf.int64)
        prepared = list(self.prepare_numbers(analyses).values())
        spelled = self.stack(list(self.spell_categories().values()), tf.string)
        return self.stack(prepared, tf.float64), texts.hash_columns(spelled)

    def prepare_numbers(self, analyses: Analyses) -> dict[str, tf.Tensor]:
        """Returns the numbers and then the times, after the steps that their options ask for."""
        plan, raw = self.plan, dict[str, dict]()
        if names := _list_raw_numbers(plan):
            shares, found = list_questions(plan)[RAW].shares, analyses[RAW]
            for row, name in enumerate(names):
                raw[name] = dict(zip(shares, tf.unstack(found.quantiles[row]), strict=True))
                raw[name] |= {"mean": found.mean[row], "median": raw[name][0.5]}
        return {
            name: numbers.prepare_numbers(self.columns[name], plan.of(name), raw.get(name, {}))
            for name in [*plan.names("number"), *plan.names("datetime")]
        }

    def spell_categories(self) -> dict[str, tf.Tensor]:
        """Returns each of `list_categories` as text."""
        spelled = {name: self.columns[name] for name in list_categories(self.plan)}
        return spelled | {name: texts.spell_codes(spelled[name]) for name in self.plan.codes}

    def stack(self, columns: list[tf.Tensor], dtype: tf.DType) -> tf.Tensor:
        """Stacks columns into a tensor [columns, rows], even if there are none."""
        if columns:
            return tf.stack(columns)
        rows = tf.shape(next(iter(self.columns.values())))[0]
        return tf.ensure_shape(tf.zeros([0, rows], dtype), [0, None])


def _list_raw_numbers(plan: Plan) -> list[str]:
    return [name for name in plan.names("number") if numbers.needs_raw_analysis(plan.of(name))]


def _densify_cells(column: Any) -> tf.Tensor:
    """Returns a column as float64 or string [rows], also from the lists that tf.Example gives."""
    if isinstance(column, tf.RaggedTensor):
        column = column.to_sparse()
    if column.dtype not in (tf.string, tf.float64):
        column = tf.cast(column, tf.float64)
    if isinstance(column, tf.SparseTensor):
        column = tf.SparseTensor(column.indices, column.values, [column.dense_shape[0], 1])
        column = tf.sparse.to_dense(column, "" if column.dtype == tf.string else np.float64("nan"))
    return column if column.shape.rank == 1 else tf.reshape(column, [-1])
