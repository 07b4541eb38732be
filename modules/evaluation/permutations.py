"""Permutation importance, the loss under damage and a permutation test, on a bounded sample."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from ..dataset.canonical import hash_cells
from ..dataset.file_sample import get_file_numbers
from ..dataset.labels import encode_targets
from ..dataset.table import Label, Table
from ..model.predictor import Predictor
from ..preprocessing.noise import augment_cells
from ..settings.learning import NoiseRates
from .collapse import measure_agreement
from .paired import find_clusters
from .sums import Answers, Moments, compute_losses

SAMPLE_ROWS = 4000
SHUFFLED_CELLS = 1_000_000  # Over all columns.
MOST_COLUMNS = 100
GROUPS = 50
DRAWN_ROWS = 400
DAMAGE = 0.2
LABEL_SHUFFLES = 499


@dataclass(frozen=True)
class Permutations:
    importance: dict[str, float]
    damage: dict[str, float]
    p_value: float  # The chance that a model with no skill would do as well.
    agreement: float
    constant_ratio: float  # For a regression: the best constant's loss over the model's.
    points: dict[str, dict[str, list[float]]]  # For a regression: some rows to draw.


def permute(predictor: Predictor, sample: pa.RecordBatch, table: Table) -> Permutations:
    """Scores the sample with its cells or its labels shuffled.

    Losses are as `Label.report_loss` gives them.
    """
    label, rng = predictor.card.label, np.random.default_rng(0)
    sample = sample.take(rng.permutation(len(sample)))
    truth, weights = encode_targets(sample[label.name], label), predictor.card.weigh(sample)
    cells = sample.select([column.name for column in predictor.columns])

    def loss(scores: np.ndarray) -> float:
        first = slice(len(scores))
        mean = Moments.of(compute_losses(truth[first], scores, label), weights[first]).mean
        return label.report_loss(mean)

    clean = predictor.scores(cells)
    damage = {"clean": loss(clean)}
    for name, rates in (
        ("blank", {"dropout": DAMAGE, "swap": 0}),
        ("swap", {"dropout": 0, "swap": DAMAGE}),
    ):
        damaged, _ = augment_cells(cells, [], NoiseRates(**rates), rng)
        damage[name] = loss(predictor.scores(damaged))

    few = cells[: int(np.clip(SHUFFLED_CELLS // cells.num_columns**2, 100, 2000))]
    unshuffled = loss(clean[: len(few)])
    importance = _measure_importance(predictor, few, lambda scores: loss(scores) - unshuffled, rng)

    answers = Answers.of(sample, clean, predictor.card)
    independent = answers.take(_find_independent_rows(sample, table))
    slope, error = measure_agreement(answers, predictor.card, get_file_numbers(sample))
    pairs = {"actual": truth[:DRAWN_ROWS].tolist(), "predicted": clean[:DRAWN_ROWS, 0].tolist()}
    points = {} if label.classes else {"predicted_against_actual": pairs}
    agreement = float(np.clip(slope - 2 * error, 0, 1))
    luck, ratio = _test_luck(independent, label, rng), _compare_with_constant(answers, label)
    return Permutations(importance, damage, luck, agreement, ratio, points)


def _compare_with_constant(answers: Answers, label: Label) -> float:
    if label.classes:
        return np.nan
    truth, weights = answers.truth, answers.weights
    constant = label.loss.measure(label.loss.find_constant(truth, weights), truth) @ weights
    return constant / (compute_losses(truth, answers.scores, label) @ weights or np.nan)


def _find_independent_rows(rows: pa.RecordBatch, table: Table) -> np.ndarray:
    """Picks one of each set of copies, or rows of a group, that share their label."""
    if (groups := find_clusters(rows, table).get("group")) is None:
        return np.arange(len(rows))
    return np.unique(groups + hash_cells(rows[table.target.name]), return_index=True)[1]


def _test_luck(answers: Answers, label: Label, rng: np.random.Generator) -> float:
    """Returns the share of shuffles of the labels, each with its weight, that do as well."""

    def loss(order: np.ndarray) -> float:
        return compute_losses(answers.truth[order], answers.scores, label) @ answers.weights[order]

    rows = np.arange(len(answers.truth))
    own = loss(rows)
    as_good = sum(loss(rng.permutation(rows)) <= own for _ in range(LABEL_SHUFFLES))
    return (as_good + 1) / (LABEL_SHUFFLES + 1)


def _measure_importance(
    predictor: Predictor,
    rows: pa.RecordBatch,
    rise: Callable[[np.ndarray], float],
    rng: np.random.Generator,
) -> dict[str, float]:
    """How much the loss rises when a column is shuffled, largest first.

    In a wide table, columns are first shuffled in groups, and those of the best groups are kept.
    """
    numbers, texts = map(np.asarray, predictor.pack(rows))
    names, donors = [*predictor.numbers, *predictor.texts], rng.permutation(len(rows))

    def rises(groups: Sequence[Any]) -> np.ndarray:
        hit = np.zeros((len(names), len(groups), 1), bool)
        for place, group in enumerate(groups):
            hit[group, place] = True
        both = zip((numbers, texts), np.split(hit, [len(numbers)]), strict=True)
        shape = -1, len(groups) * len(rows)
        first, second = (np.where(own, x[:, None, donors], x[:, None]) for x, own in both)
        scores = predictor.scores(
            (first.reshape(shape), tf.constant(second.reshape(shape), tf.string))
        )
        return np.array([rise(part) for part in np.split(scores, len(groups))])

    kept = np.arange(len(names))
    while len(kept) > MOST_COLUMNS:
        groups = np.array_split(rng.permutation(kept), GROUPS)
        kept = np.concatenate([groups[g] for g in np.argsort(-rises(groups))[: GROUPS // 5]])
    found = rises(list(kept))
    return {names[kept[place]]: float(found[place]) for place in np.argsort(-found, kind="stable")}
