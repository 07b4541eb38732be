"""Fits a word model, and answers each of its rows with a model that has not learned that row."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import expit, softmax

from ..dataset.table import Label
from .tensors import as_cell_tensor
from .terms import count_terms
from .word_model import WordModel, as_vectors

FOLDS = 4
MOST_EPOCHS = 12
BATCH_ROWS = 256
MOST_WEIGHTS = 4_000_000  # Beyond them, the rarest terms are left out.
RATES = {"binary": 1.0, "multiclass": 3.0, "regression": 0.5}
CAUTION = 1.0  # AdaGrad's start, which keeps the first steps of a rare term small.


class Texts(NamedTuple):
    """Texts in random order, with what is to be learned from them."""

    cells: pa.Array
    y: np.ndarray  # A class index, or a standardised value.
    weights: np.ndarray
    folds: np.ndarray


@dataclass(frozen=True)
class _Problem:
    texts: Texts
    label: Label
    counted: tuple[np.ndarray, ...]  # As `count_terms` gives them.
    hashes: np.ndarray

    @property
    def outputs(self) -> int:
        return len(self.label.classes) if self.label.task == "multiclass" else 1

    def vectorize(self, learned: np.ndarray) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Returns all texts' vectors, and the terms' scales as the `learned` rows give them.

        A scale is the inverse document frequency or, for a binary label, the naive Bayes weight.
        For a number, it grows where the term's texts surely have other labels than the rest.
        """
        rows, terms, _ = self.counted

        def count_texts(chosen: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
            own, texts = terms[chosen[rows]], rows[chosen[rows]]
            places = np.searchsorted(self.hashes, own).clip(max=len(self.hashes) - 1)
            known = self.hashes[places] == own
            counted = None if weights is None else weights[texts[known]]
            return 1.0 + np.bincount(places[known], counted, len(self.hashes))

        if self.label.task == "binary":
            no, yes = (count_texts(learned & (self.texts.y == side)) for side in (0, 1))
            scales = np.abs(np.log(yes / yes.sum() / (no / no.sum())))
        else:
            scales = 1 + np.log((1 + learned.sum()) / count_texts(learned))
        if self.label.task == "regression":
            deviations = self.texts.y - self.texts.y[learned].mean()
            sums = count_texts(learned, deviations) - 1
            squared_z = sums**2 / (count_texts(learned) * (deviations[learned].var() or 1))
            scales *= np.sqrt(1 + squared_z / 10)
        scales = scales.astype("float32")
        found = as_vectors(rows, terms, self.counted[2], len(learned), self.hashes, scales)
        cells = found.values.numpy(), found.indices.numpy().T
        return sparse.csr_matrix(cells, (len(learned), len(scales))), scales

    def find_bias(self) -> np.ndarray:
        y, weights = self.texts.y, self.texts.weights
        if self.label.task == "regression":
            return np.array([np.average(y, weights=weights)], "float32")
        logs = np.log(np.bincount(y, weights, len(self.label.classes)) + 1).astype("float32")
        return np.diff(logs) if self.label.task == "binary" else logs - logs.mean()

    def descend(self, vectors: sparse.csr_matrix, learned: np.ndarray) -> Iterator[np.ndarray]:
        """Yields the weights after each epoch of AdaGrad on the `learned` rows."""
        weights = np.zeros((vectors.shape[1], self.outputs), "float32")
        squares, bias = np.full((len(weights), 1), CAUTION, "float32"), self.find_bias()
        batches, rows = [], np.flatnonzero(learned)
        for own in np.array_split(rows, max(len(rows) // BATCH_ROWS, 8)):
            x = vectors[own]  # A step touches only the terms of its own rows.
            terms, places = np.unique(x.indices, return_inverse=True)
            narrow = sparse.csr_matrix((x.data, places, x.indptr), (len(own), len(terms)))
            batches.append((own, terms, narrow))
        while True:
            for own, terms, x in batches:
                touched = weights[terms]
                gradient = x.T @ self._compute_errors(x @ touched + bias, own)
                squares[terms] += np.square(gradient).sum(axis=1, keepdims=True)
                weights[terms] = touched - RATES[self.label.task] * gradient / squares[terms] ** 0.5
            yield weights

    def measure_loss(self, scores: np.ndarray) -> float:
        y = self.texts.y
        if self.label.task == "regression":
            losses = (scores[:, 0] - y) ** 2
        else:
            logits = np.c_[np.zeros(len(y)), scores] if self.label.task == "binary" else scores
            losses = -np.log(softmax(logits, axis=1)[np.arange(len(y)), y] + 1e-30)
        return float(np.average(losses, weights=self.texts.weights))

    def _compute_errors(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Returns the loss's gradient by the scores."""
        y = self.texts.y[rows]
        if self.label.task == "multiclass":
            errors = softmax(scores, axis=1)
            errors[np.arange(len(y)), y] -= 1
        else:
            errors = (expit(scores) if self.label.task == "binary" else scores) - y[:, None]
        return (errors * self.texts.weights[rows, None]).astype("float32")


def fit_word_model(texts: Texts, label: Label, characters: bool) -> tuple[WordModel, np.ndarray]:
    """Returns the model of all rows, and their out-of-fold answers [rows, outputs].

    Those answers choose the number of epochs, and a factor that calibrates the model.
    """
    counted = tuple(map(np.asarray, count_terms(as_cell_tensor(texts.cells), characters)))
    problem = _Problem(texts, label, counted, _choose_terms(counted[1], len(label.classes)))
    folds = []
    for own in (texts.folds == fold for fold in range(FOLDS)):
        vectors, _ = problem.vectorize(~own)
        folds.append((own, vectors[own], problem.descend(vectors, ~own)))
    bias, trials = problem.find_bias(), list[tuple[float, np.float32, np.ndarray]]()
    while len(trials) < MOST_EPOCHS:
        scores = np.zeros((len(texts.y), problem.outputs), "float32")
        for own, vectors, descent in folds:
            scores[own] = vectors @ next(descent)
        loss, factor = _calibrate(problem, scores, bias)
        trials.append((loss, factor, factor * scores + bias))
        if len(trials) > 1 and loss > 0.997 * trials[-2][0]:
            break
    best = int(np.argmin([loss for loss, *_ in trials]))
    (_, factor, answers), everything = trials[best], np.ones(len(texts.y), bool)
    vectors, scales = problem.vectorize(everything)
    weights = next(islice(problem.descend(vectors, everything), best, None))
    return WordModel(problem.hashes, scales, factor * weights, bias, np.array(characters)), answers


def _choose_terms(terms: np.ndarray, classes: int) -> np.ndarray:
    """Keeps the terms of at least two texts, after a hash that no term has, so there is one."""
    hashes, texts = np.unique(terms, return_counts=True)
    commonest = np.argsort(-texts, kind="stable")[: MOST_WEIGHTS // max(classes, 4)]
    return np.r_[-1, np.sort(hashes[commonest[texts[commonest] > 1]])]


def _calibrate(problem: _Problem, scores: np.ndarray, bias: np.ndarray) -> tuple[float, np.float32]:
    """Returns the lowest loss that a factor on the scores gives, and that factor."""
    found = minimize_scalar(
        lambda factor: problem.measure_loss(np.float32(factor) * scores + bias),
        bounds=(0, 4),
        options={"xatol": 0.02},
    )
    return found.fun, np.float32(found.x)
