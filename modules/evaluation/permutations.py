"""Permutation importance, the loss under damage and a permutation test, on a bounded sample."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..dataset import storage
from ..dataset.labels import targets
from ..model.predictor import Predictor
from ..preprocessing.noise import augment_cells
from ..settings.learning import NoiseRates
from .sums import losses

SAMPLE_ROWS = 4000
SHUFFLED_CELLS = 1_000_000  # Over all columns.
DRAWN_ROWS = 400
DAMAGE = 0.2
LABEL_SHUFFLES = 499


@dataclass(frozen=True)
class Permutations:
    importance: dict[str, float]
    damage: dict[str, float]
    p_value: float  # The chance that a model with no skill would do as well.
    points: dict[str, dict[str, list[float]]]  # For a regression: some rows to draw.


def permute(predictor: Predictor, sample: pa.RecordBatch) -> Permutations:
    """Losses are log loss, or RMSE."""
    label, rng = predictor.card.label, np.random.default_rng(0)
    sample = sample.take(rng.permutation(len(sample)))
    truth = targets(sample[label.name], label)
    cells = sample.select([column.name for column in predictor.columns])

    def loss(scores: np.ndarray, truth: np.ndarray = truth) -> float:
        mean = float(losses(truth[: len(scores)], scores, label).mean())
        return mean**0.5 if label.task == "regression" else mean

    clean = predictor.scores(cells)
    damage = {"clean": loss(clean)}
    for name, rates in (
        ("blank", {"dropout": DAMAGE, "swap": 0}),
        ("swap", {"dropout": 0, "swap": DAMAGE}),
    ):
        damaged, _ = augment_cells(cells, [], NoiseRates(**rates), rng)
        damage[name] = loss(predictor.scores(damaged))

    few = cells[: int(np.clip(SHUFFLED_CELLS // cells.num_columns**2, 50, 2000))]
    donors = rng.permutation(len(few))
    shuffled = [
        few.set_column(i, name, few[name].take(donors)) for i, name in enumerate(few.schema.names)
    ]
    scores = np.split(predictor.scores(storage.joined(shuffled)), len(shuffled))
    rises = [loss(part) - loss(clean[: len(few)]) for part in scores]
    importance = dict(sorted(zip(few.schema.names, rises, strict=True), key=lambda pair: -pair[1]))

    as_good = sum(
        loss(clean, rng.permutation(truth)) <= damage["clean"] for _ in range(LABEL_SHUFFLES)
    )
    pairs = {"actual": truth[:DRAWN_ROWS].tolist(), "predicted": clean[:DRAWN_ROWS, 0].tolist()}
    points = {} if label.classes else {"predicted_against_actual": pairs}
    return Permutations(importance, damage, (as_good + 1) / (LABEL_SHUFFLES + 1), points)
