"""Scores the served model on new rows. Shuffled or misjoined labels take all its skill."""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np
import pyarrow as pa
from scipy.special import entr

from ..dataset import storage
from ..dataset.file_sample import FILE, NEW, OF_FILE, RANK
from ..dataset.labels import targets
from ..dataset.rereading import as_read_for
from ..dataset.table import Label
from ..model.card import Card
from ..model.predictor import load_predictor
from ..validation.described import Described
from ..validation.findings import Finding
from ..validation.new_rows import new_parts
from .baseline import Baseline
from .metrics import mean_and_error
from .sums import SMALLEST_CHANCE, losses, moments

MOST_ROWS = 5000
LEAST_ROWS = 20
LEAST_SKILL = 0.01


def collapses(data: Described, reference: Described, served: Baseline) -> Iterator[Finding]:
    """Skill is the share of the best constant's loss that the model removes, within each file."""
    parts = [(paths, rows) for paths, rows in new_parts(data, reference) if len(rows) >= LEAST_ROWS]
    if not (parts and data.sample and data.table.label) or served.obstacle(data.table):
        return
    predictor = load_predictor(served.model)
    label = predictor.card.label

    def scored(rows: pa.RecordBatch) -> tuple[pa.RecordBatch, np.ndarray, np.ndarray]:
        truth = targets(rows[label.name], label)
        known = (truth >= 0) | (not label.classes)
        rows = as_read_for(served.table, rows.filter(known))
        return rows, truth[known], predictor.scores(rows)

    # Releases of format 1 kept no sample, but their rows may still be among today's.
    sample = reference.sample and not served.obstacle(reference.table) and reference.sample
    earlier = (
        sample.part(OF_FILE)
        if sample
        else data.sample.rows.filter(~np.array(data.sample.rows[NEW]))
    )
    if len(earlier) < LEAST_ROWS:
        return
    rows, truth, scores = scored(earlier.sort_by(RANK)[: 4 * MOST_ROWS])
    constant = _constant_losses(truth, np.array(rows[FILE]), label)
    held_out = served.held_out(rows, served.table)
    held_out |= held_out.sum() < 50
    before = losses(truth, scores, label)[held_out].mean()
    skill = 1 - before / (constant[held_out].mean() or np.nan)
    association = 1 - before / _shuffled_loss(truth[held_out], scores[held_out], label)
    if not skill >= LEAST_SKILL:
        return

    samples = [rows.sort_by(RANK)[:MOST_ROWS] for _, rows in parts]
    numbers = np.repeat(np.arange(len(parts)), list(map(len, samples)))
    rows, truth, scores = scored(storage.joined(samples).append_column("part", pa.array(numbers)))
    numbers, fallen = np.array(rows["part"]), []
    loss, constant = losses(truth, scores, label), _constant_losses(truth, numbers, label)
    for number, own in enumerate(
        np.split(np.arange(len(loss)), np.searchsorted(numbers, range(1, len(parts))))
    ):
        lost = loss[own] - (1 - skill) * constant[own]
        luck = NormalDist().inv_cdf(1 - 1e-4 / len(parts)) / np.sqrt(max(len(own), 1))
        if len(own) < LEAST_ROWS or loss[own].mean() < constant[own].mean():
            continue
        # At a new level, as in a new season, it loses to a constant but still follows the labels.
        follows = 1 - loss[own].mean() / _shuffled_loss(truth[own], scores[own], label)
        if lost.mean() > luck * lost.std() and follows < association * 2 / 3:
            fallen.append(parts[number][0])
    if fallen:
        alone = [paths[0] for paths in fallen if len(paths) == 1]
        yield Finding(
            check="collapse",
            column=label.name,
            expected=f"labels that version {served.version} predicts, as before, "
            f"with {skill:.0%} less error than a constant",
            found="that it does no better than a constant on the new rows, "
            "as if the labels were shuffled or misjoined",
            files=alone or fallen[0],
        )


def moments_against_constant(loss: np.ndarray, constant: np.ndarray) -> np.ndarray:
    """Of the rows' losses under the model, and under a constant from the training labels."""
    return np.r_[moments(loss), moments(constant)[1:], loss @ constant]


def has_collapsed(sums: np.ndarray, card: Card, tests: int) -> bool:
    """Whether the loss has risen, and three quarters of the skill are gone, both beyond luck.

    `sums` are `moments_against_constant`, and `tests` is the number of times that this is asked.
    """
    label, (rows, loss, squares, constant, constant_squares, products) = card.label, sums
    usual = float(entr(label.class_shares).sum()) if label.classes else label.deviation**2
    skill = max(1 - (card.eval_loss or usual) / (usual or 1), 0)
    if rows < LEAST_ROWS or loss < (1 - skill / 4) * constant:
        return False
    luck, kept = NormalDist().inv_cdf(1 - 1e-3 / tests), 1 - skill / 2
    lost = [
        rows,
        loss - kept * constant,
        squares - 2 * kept * products + kept**2 * constant_squares,
    ]
    (gap, gap_error), (mean, error) = mean_and_error(np.array(lost)), mean_and_error(sums[:3])
    return bool(gap > luck * gap_error and mean - (card.eval_loss or 0) > luck * error)


def _constant_losses(truth: np.ndarray, groups: np.ndarray, label: Label) -> np.ndarray:
    """Each row's loss under the best constant for its group."""
    sizes = np.bincount(groups)[groups]
    if not label.classes:
        return (truth - np.bincount(groups, truth)[groups] / sizes) ** 2
    cells = np.unique(groups * len(label.classes) + truth, return_inverse=True)[1]
    return -np.log(np.bincount(cells)[cells] / sizes)


def _shuffled_loss(truth: np.ndarray, scores: np.ndarray, label: Label) -> float:
    """The mean loss over all pairings of a prediction with a label."""
    if not label.classes:
        return scores.var() + truth.var() + (scores.mean() - truth.mean()) ** 2
    return -np.log(np.maximum(scores, SMALLEST_CHANCE)).mean(axis=0)[truth].mean()
