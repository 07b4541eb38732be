"""Builds transforms from the config, and applies them to raw cells or to encoded features."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from ..augmentation.base import BatchTransformer
from ..augmentation.feature_dropout import FeatureDropout
from ..augmentation.mask import compute_binomial
from ..augmentation.shuffle_noise import ShuffleNoise
from ..dataset.table import Table
from ..errors import InputError
from ..features import Feature, compute_offsets
from ..settings.augmentation import AugmentationSettings, TransformSettings
from ..settings.learning import NoiseRates
from ..support import plugins
from .encoded import as_matrix
from .plan import find_model_column

BUILT_IN = {"FeatureDropout": FeatureDropout, "ShuffleNoise": ShuffleNoise}


def resolve_transforms(
    settings: AugmentationSettings, kinds: dict[str, str], table: Table
) -> list[TransformSettings]:
    """The configured transforms, with the model's column names and canonical drop values."""
    result = []
    for step in settings.transforms:
        cols = [find_model_column(name, kinds, "augmentation") for name in step.cols or kinds]
        step = step.model_copy(update={"cols": cols})
        built = _build_transform(step, None)
        if step.kind == "FeatureDropout":
            values = [
                None if value in (None, "") else table.value(name, value, "drop_values")
                for name, value in built.drop_values.items()  # type: ignore[attr-defined]
            ]
            step = step.model_copy(update={"drop_values": values})
        result.append(step)
    return result


def _from_rates(rates: NoiseRates, columns: list[str]) -> list[TransformSettings]:
    """Each cell is hit on its own with a given chance, so the count in a row is binomial."""
    steps = {"ShuffleNoise": rates.swap, "FeatureDropout": rates.dropout}
    return [
        TransformSettings(
            kind=k, n_probs=compute_binomial(len(columns), rate).tolist(), cols=columns
        )
        for k, rate in steps.items()
        if rate
    ]


def _build_transform(step: TransformSettings, rng: np.random.Generator | None) -> BatchTransformer:
    kind: Callable[..., BatchTransformer] = BUILT_IN.get(step.kind) or plugins.load(step.kind)
    given = step.model_dump(
        include={"n_probs", "cols", "col_probs", "drop_values"}, exclude_none=True
    )
    try:
        return kind(**given, **step.options, seed=rng)
    except (TypeError, ValueError) as error:
        raise InputError(f"augmentation.transforms: {step.kind}: {error}") from error


def _list_passes(
    steps: Sequence[TransformSettings], rates: NoiseRates, rows: np.ndarray, columns: list[str]
) -> list[tuple[np.ndarray, TransformSettings]]:
    """Each transform in order, with the rows that it gets. Without `steps`, `rates` divide them."""
    return [(rows, step) for step in steps] or [
        (rows[part], step)
        for part, own in rates.parts(len(rows))
        for step in _from_rates(own, columns)
        if len(rows[part])
    ]


def augment_cells(
    batch: pa.RecordBatch,
    steps: Sequence[TransformSettings],
    rates: NoiseRates,
    rng: np.random.Generator,
) -> tuple[pa.RecordBatch, np.ndarray]:
    """A damaged copy of canonical rows, and whether each row has been given a wrong value.

    A transform sees float64 with NaN, or strings with None.
    """
    texts = {field.name: pa.types.is_string(field.type) for field in batch.schema}
    types = {name: pa.string() if text else pa.float64() for name, text in texts.items()}
    cells = {n: batch[n].cast(kind).to_numpy(zero_copy_only=False) for n, kind in types.items()}
    cells, swapped = {n: c.copy() for n, c in cells.items()}, np.zeros(len(batch), bool)
    order = np.arange(len(batch)) if steps else rng.permutation(len(batch))
    for rows, step in _list_passes(steps, rates, order, list(cells)):
        frame = _build_transform(step, rng).transform(
            pd.DataFrame({n: c[rows] for n, c in cells.items()})
        )
        for name, column in cells.items():
            new = pa.array(frame[name], types[name]).to_numpy(zero_copy_only=False)
            if step.kind != "FeatureDropout":
                swapped[rows] |= pd.notna(new) & (new != column[rows])
            column[rows] = new
    damaged = {name: pa.array(cells[name], kind, from_pandas=True) for name, kind in types.items()}
    return pa.record_batch(damaged), swapped


class EncodedNoise(BaseModel):
    """The same transforms, bound to the network's matrix: a column is the features made from it."""

    places: dict[str, list[int]]
    steps: list[TransformSettings]  # With encoded drop values.
    missing: list[list[float]]  # Each column's features when its cell is missing.

    @classmethod
    def bind(
        cls,
        steps: Sequence[TransformSettings],
        features: Sequence[Feature],
        kinds: Mapping[str, str],
        encode: Callable[[pa.RecordBatch], pa.RecordBatch],
    ) -> "EncodedNoise":
        places: dict[str, list[int]] = {name: [] for name in kinds}
        for feature, start in zip(features, compute_offsets(features), strict=False):
            (name,) = feature.columns
            places[name] += range(start, start + feature.width)

        def encoded(values: Mapping[str, Any]) -> list[list[float]]:
            row = {
                n: pa.array([values.get(n)], pa.string() if k == "text" else pa.float64())
                for n, k in kinds.items()
            }
            (matrix,) = as_matrix(encode(pa.record_batch(row)), features)
            return [matrix[places[name]].tolist() for name in values]

        bound = [
            step.model_copy(
                update={
                    "drop_values": encoded(
                        dict(zip(step.cols or [], step.drop_values, strict=True))
                    )
                }
            )
            if step.kind == "FeatureDropout"
            else step
            for step in steps
        ]
        if not steps:  # The default noise need not visit the columns that have no features.
            places = {name: own for name, own in places.items() if own}
        return cls(places=places, steps=bound, missing=encoded(dict.fromkeys(places)))

    def __call__(
        self, x: np.ndarray, rates: NoiseRates, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Damages encoded rows in random order, and marks those with a wrong value."""
        result, swapped, order = x.copy(), np.zeros(len(x), bool), np.arange(len(x))
        order = order if self.steps else order[rng.random(len(x)) < rates.rows]
        # A slice is a view, where a list would be copied.
        spans = {n: slice(p[0], p[0] + 1) if len(p) == 1 else p for n, p in self.places.items()}
        for rows, step in _list_passes(self.steps, rates, order, list(self.places)):
            if step.kind == "FeatureDropout" and not self.steps:
                step = step.model_copy(update={"drop_values": self.missing})
            before = np.asfortranarray(result[rows])
            after = np.empty_like(before)
            blocks = {name: before[:, span] for name, span in spans.items()}
            for name, block in _build_transform(step, rng).transform(blocks).items():
                after[:, spans[name]] = block
            if step.kind != "FeatureDropout":
                swapped[rows] |= (after != before).any(axis=1)
            result[rows] = after
        return result, swapped
