"""The one test of whether a model has lost its skill on new rows, for the gate and `evaluate`."""

from collections.abc import Iterator
from statistics import NormalDist
from typing import Literal

import numpy as np
import pyarrow as pa

from ..dataset import storage
from ..dataset.canonical import number_days
from ..dataset.file_sample import PLACE, RANK
from ..dataset.labels import encode_targets
from ..dataset.table import Table
from ..loss import SQUARED
from ..model.card import Card
from ..model.predictor import Predictor
from ..validation.zero_days import mark_zero_days
from .sums import Answers, Moments, compute_losses, score_as_constant

MOST_ROWS = 5000
LEAST_ROWS = 20
LEAST_DAYS = 5
FALSE_ALARMS = 1e-4  # The chance of one, over all parts.
# As shares of the agreement at release: under the first, and surely under the second.
LOST, KEPT = 0.4, 0.9
WEAKENED = 0.75  # Shuffling a third of the labels leaves two thirds of the agreement.

Cause = Literal["unrelated", "shifted"]
Part = tuple[list[str], pa.RecordBatch]  # The paths of some files, and a sample of their rows.


def find_collapses(
    parts: list[Part], table: Table, predictor: Predictor, agreement: float
) -> Iterator[tuple[list[str], Cause]]:
    """Yields the files of each part on which the model has collapsed, and the cause.

    The labels are `unrelated` to the answers if they were shuffled or misjoined. They are
    `shifted` if they still follow the answers, but so far off that a constant does as well.
    """
    card = predictor.card
    samples = [(paths, _take_sample(rows, table, card)) for paths, rows in parts]
    if not (samples := [(paths, rows) for paths, rows in samples if len(rows) >= LEAST_ROWS]):
        return
    luck = NormalDist().inv_cdf(1 - FALSE_ALARMS / len(samples))
    names = [column.name for column in card.inputs]
    scores = predictor.scores(storage.join_batches([rows.select(names) for _, rows in samples]))
    ends = np.cumsum([len(rows) for _, rows in samples])
    for (paths, rows), own in zip(samples, np.split(scores, ends[:-1]), strict=True):
        answers, time = Answers.of(rows, own, card), table.date_column
        days = number_days(rows[time]) if time else None
        slope, error = measure_agreement(answers, card, np.zeros(len(rows), int), days)
        if (
            slope < min(LOST * agreement, KEPT * agreement - luck * error)
            and agreement > 0
            or agreement > 0
            and _is_partly_unrelated(answers, rows, table, card, agreement, luck)
        ):
            yield paths, "unrelated"
        elif _is_shifted(answers, rows, card, luck):
            yield paths, "shifted"


def name_files(collapsed: list[list[str]]) -> list[str]:
    """Names the files that collapsed by themselves or, if none did, those that did together."""
    return [paths[0] for paths in collapsed if len(paths) == 1] or collapsed[0]


def measure_agreement(
    answers: Answers, card: Card, files: np.ndarray, days: np.ndarray | None = None
) -> tuple[float, float]:
    """Returns the slope of the labels on the answers within each file, and its standard error.

    It is 1 for a calibrated model, and 0 for shuffled labels. A new level does not change it.
    """
    weights, places = answers.weights, np.unique(files, return_inverse=True)[1]

    def centre(values: np.ndarray) -> np.ndarray:
        sums = np.zeros((places.max() + 1, values.shape[1]))
        np.add.at(sums, places, values * weights[:, None])
        return values - (sums / (np.bincount(places, weights)[:, None] + 1e-300))[places]

    if card.label.classes:
        chances, labels = answers.scores, np.eye(len(card.label.classes))[answers.truth]
        moves = centre(chances)
        noise = (chances * moves**2).sum(1) - (chances * moves).sum(1) ** 2
    else:
        moves, labels = centre(answers.scores[:, :1]), answers.truth[:, None]
        noise = moves[:, 0] ** 2 * (card.eval_loss or 0)
    followed, spread = (moves * centre(labels)).sum(1) * weights, (moves**2).sum(1) * weights
    if not spread.sum() > 0:
        return 0.0, np.inf
    slope = followed.sum() / spread.sum()
    left = followed - slope * spread
    # Few rows may show less noise than the model itself expects, as when none has the rare class.
    variances = [left @ left, noise @ weights**2]
    if days is not None and len(np.unique(days)) >= LEAST_DAYS:
        variances.append(np.square(np.bincount(days - days.min(), left)).sum())
    return slope, np.sqrt(max(variances)) / spread.sum()


def _take_sample(rows: pa.RecordBatch, table: Table, card: Card) -> pa.RecordBatch:
    """Leaves out classes that the model does not know, and days whose labels are all zero."""
    known = (encode_targets(rows[card.label.name], card.label) >= 0) | (not card.label.classes)
    return rows.filter(known & ~mark_zero_days(rows, table)).sort_by(RANK)[:MOST_ROWS]


def _is_partly_unrelated(
    answers: Answers, rows: pa.RecordBatch, table: Table, card: Card, agreement: float, luck: float
) -> bool:
    """Whether a third of a file has lost its labels: a stretch of it, or rows here and there.

    In time, the second looks just like the drift that retraining is for, and is let through.
    """
    days = number_days(rows[table.date_column]) if table.date_column else None

    def measure(own: np.ndarray) -> tuple[float, float]:
        files, own_days = np.zeros(own.sum(), int), None if days is None else days[own]
        slope, error = measure_agreement(answers.take(own), card, files, own_days)
        return slope / agreement, error / agreement

    slope, error = measure(np.ones(len(rows), bool))
    if slope < min(WEAKENED, KEPT - luck * error) and not table.time_axis:
        return _keeps_level(answers, card)
    if PLACE not in rows.schema.names or len(rows) < 3 * LEAST_ROWS:
        return False
    places = np.argsort(np.argsort(rows[PLACE])) / len(rows)
    for start in np.linspace(0, 2 / 3, 5):
        inside = (start <= places) & (places < start + 1 / 3)
        slope, error = measure(inside)
        if slope < min(LOST, KEPT - (luck + 0.3) * error) and measure(~inside)[0] > WEAKENED:
            return True
    return False


def _keeps_level(answers: Answers, card: Card) -> bool:
    """A wrong join leaves the labels' mean as it was, while a correction mostly goes one way."""
    classes = len(card.label.classes)
    labels = np.eye(classes)[answers.truth] if classes else answers.truth[:, None]
    gaps = np.average(
        labels - answers.scores[:, : labels.shape[1]], axis=0, weights=answers.weights
    )
    allowed = (0.1 + 3 / np.sqrt(len(labels))) * labels.std(axis=0) + 0.01 * bool(classes)
    return bool((np.abs(gaps) <= allowed).all()) or card.label.loss.is_quantile


def _is_shifted(answers: Answers, rows: pa.RecordBatch, card: Card, luck: float) -> bool:
    """Whether the loss has risen three quarters of the way to a constant's, and surely doubled."""
    label = card.label.model_copy(update={"loss": SQUARED})  # As `eval_loss` is measured.
    loss, constant = (
        Moments.of(compute_losses(answers.truth, scores, label), answers.weights)
        for scores in (answers.scores, score_as_constant(rows, label))
    )
    usual = constant.mean if card.eval_loss is None else card.eval_loss
    return (
        loss.mean > 0.75 * constant.mean + 0.25 * usual
        and loss.mean - luck * loss.error > 2 * usual
    )
