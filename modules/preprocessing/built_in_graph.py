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
from .tensors import cell_tensors
from .word_features import name_feature
from .word_model import WordModel

PLAN, ANSWERS = "plan.json", "analysis.npz"
WORD_MODEL = "words-{}.npz"


class _Unanswered(Exception):
    """Carries the question, the numbers and the hashes of an analysis that is still to be made."""


@dataclass
class BuiltInGraph:
    plan: Plan
    answers: dict[str, np.ndarray]  # Two for each question.
    word_models: dict[str, WordModel] = field(default_factory=dict)  # By column.

    @classmethod
    def fit(cls, paths: Sequence[str], plan: Plan, beam: Beam) -> tuple[Self, list[Feature]]:
        """One job for each analysis that the graph asks for."""
        graph = cls(plan, {})
        row = {name: tf.zeros([1], spec.dtype) for name, spec in graph._specs.items()}
        while True:
            try:
                return graph, list(encode(row, plan, graph._analysis))
            except _Unanswered as asked:
                question = asked.args[0]
            total = beam.reduce("Analyze", paths, partial(_count, graph=graph), add)
            graph.answers.update(zip(_keys(question), answer(total, question), strict=True))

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
        with files.uploading(folder) as local:
            analyze_in_place(traced, False, None, self._specs, local)
            files.save(files.Path(local) / PLAN, self.plan)
            np.savez(f"{local}/{ANSWERS}", **self.answers)  # type: ignore[arg-type]
            for number, model in enumerate(map(self.word_models.__getitem__, self.plan.wordy)):
                np.savez(f"{local}/{WORD_MODEL.format(number)}", **model._asdict())

    def __call__(self, cells: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        features = encode(cells, self.plan, self._analysis)
        read = {name_feature(n, self.plan): own(cells[n]) for n, own in self.word_models.items()}
        return {feature.name: values for feature, values in features.items()} | read

    @property
    def _specs(self) -> dict[str, tf.TensorSpec]:
        return {
            name: tf.TensorSpec([None], tf.string if kind == "text" else tf.float64)
            for name, kind in self.plan.kinds.items()
        }

    def _analysis(self, question: Question, numbers: tf.Tensor, hashes: tf.Tensor) -> Analysis:
        if not self.answers.keys() >= set(keys := _keys(question)):
            raise _Unanswered(question, numbers, hashes)
        return Analysis.of(*(self.answers[key] for key in keys))


def _keys(question: Question) -> list[str]:
    return [f"{question.name} numbers", f"{question.name} vocabulary"]


def _count(path: str, graph: BuiltInGraph) -> Any:
    try:
        graph(cell_tensors(storage.load([path], list(graph.plan.kinds))))
    except _Unanswered as asked:
        return count(*map(np.asarray, asked.args[1:]))
