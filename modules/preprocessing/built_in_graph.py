"""Fits the built-in `preprocessing_fn` in plain Beam jobs, and applies it without loading a graph.

tf.Transform's own pipeline and loader take a second at least, and grow with the square of the
number of columns.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
import tensorflow as tf
from tensorflow_transform.impl_helper import analyze_in_place

from ..dataset import storage
from ..features import Feature
from ..support import files
from ..support.merging import add
from ..support.parallel import Beam
from .analysis import Analysis, Question, answer, count
from .graph import encode
from .plan import Plan
from .questions import Analyses, Cells, list_questions
from .tensors import as_cell_tensors
from .word_features import name_feature
from .word_model import WordModel

PLAN, ANSWERS = "plan.json", "analysis.npz"
WORD_MODEL = "words-{}.npz"


@dataclass
class BuiltInGraph:
    plan: Plan
    answers: dict[str, np.ndarray]  # Two for each question.
    word_models: dict[str, WordModel] = field(default_factory=dict)  # By column.

    @classmethod
    def fit(cls, paths: Sequence[str], plan: Plan, beam: Beam) -> tuple[Self, list[Feature]]:
        """Analyses the rows in one job for each question. Returns the graph and its features."""
        graph = cls(plan, {})
        for question in list_questions(plan).values():
            total = beam.reduce("Analyze", paths, partial(graph._count, question), add)
            graph.answers.update(
                zip(_name_answers(question.name), answer(total, question), strict=True)
            )
        row = {name: tf.zeros([1], spec.dtype) for name, spec in graph._specs.items()}
        return graph, list(encode(Cells(row, plan), graph._read_analyses()))

    @classmethod
    def load(cls, folder: files.Path) -> Self:
        with (folder / ANSWERS).open("rb") as file:
            graph = cls(files.load(folder / PLAN, Plan), dict(np.load(file)))
        for number, column in enumerate(graph.plan.wordy):
            with (folder / WORD_MODEL.format(number)).open("rb") as file:
                graph.word_models[column] = WordModel(**np.load(file))
        return graph

    def save(self, folder: str) -> None:
        """Saves the graph, also in the form that `TFTransformOutput` and stock components read."""
        traced = tf.autograph.experimental.do_not_convert(lambda cells: self(cells))
        with files.upload_afterwards(folder) as local:
            analyze_in_place(traced, False, None, self._specs, local)
            files.save(files.Path(local) / PLAN, self.plan)
            np.savez(f"{local}/{ANSWERS}", **self.answers)  # type: ignore[arg-type]
            for number, model in enumerate(map(self.word_models.__getitem__, self.plan.wordy)):
                np.savez(f"{local}/{WORD_MODEL.format(number)}", **model._asdict())

    def __call__(self, cells: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        features = encode(Cells(cells, self.plan), self._read_analyses())
        read = {name_feature(n, self.plan): own(cells[n]) for n, own in self.word_models.items()}
        return {feature.name: values for feature, values in features.items()} | read

    @property
    def _specs(self) -> dict[str, tf.TensorSpec]:
        return {
            name: tf.TensorSpec([None], tf.string if kind == "text" else tf.float64)
            for name, kind in self.plan.kinds.items()
        }

    def _read_analyses(self) -> Analyses:
        """Returns the answers so far as tensors."""
        keys = {name: _name_answers(name) for name in list_questions(self.plan)}
        return {
            name: Analysis.of(self.answers[numbers], self.answers[vocabulary])
            for name, (numbers, vocabulary) in keys.items()
            if numbers in self.answers
        }

    def _count(self, question: Question, path: str) -> Any:
        """Counts what a question needs in one file's rows."""
        cells = Cells(as_cell_tensors(storage.load([path], list(self.plan.kinds))), self.plan)
        return count(*map(np.asarray, cells.gather_inputs(question, self._read_analyses())))


def _name_answers(question: str) -> tuple[str, str]:
    return f"{question} numbers", f"{question} vocabulary"
