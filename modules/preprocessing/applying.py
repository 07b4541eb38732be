"""Writes the encoded examples, and the augmentation that goes with them."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from ..dataset import storage
from ..dataset.canonical import canonical
from ..dataset.table import Table
from ..features import Feature
from ..settings.augmentation import AugmentationSettings
from ..settings.config import Config
from ..support.merging import add
from ..support.parallel import Beam
from .encoded import Extent, extents, settled
from .fitting import encoded, fit, load_graph
from .noise import EncodedNoise, augment_cells, resolved
from .plan import Plan, make_plan
from .word_features import OutOfFold, fit_word_feature

SWAPPED = "tabrail.swapped"  # In a copy: 1 where the row has been given a wrong value.


class Encoding(BaseModel):
    """What Transform publishes for the Trainer, beside the graph."""

    plan: Plan
    features: list[Feature]
    train_rows: int  # Without the copies.
    augmentation: AugmentationSettings  # With its transforms resolved, and the copies made.
    noise: EncodedNoise | None = None  # Never set where copies were made.


def transform(
    paths: Mapping[str, Sequence[str]],
    table: Table,
    config: Config,
    graph: str,
    folder: str,
    beam: Beam,
) -> Encoding:
    """Fits `graph`, and writes each split of `paths` to `folder`.

    The graph is fitted to `train` or, under a time split, to all of `paths`, so that the latest
    dates and categories get bins and slots of their own.
    """
    settings, plan = config.augmentation, make_plan(table, config)
    steps = resolved(settings, plan.kinds, table)
    # Noise can go on encoded features only where each comes from one cell, and the noise is ours.
    fresh = not (config.preprocessing_fn or plan.crosses) and all(step.built_in for step in steps)
    copies = (settings.copies or (None if fresh else 1)) if settings.enabled else None
    settings = settings.model_copy(update={"transforms": steps, "copies": copies})

    analyzed = list(paths) if plan.time else ["train"]
    analyzed_paths = [path for split in analyzed for path in paths[split]]
    learned = [*paths["train"], *paths["eval"]]
    words = [fit_word_feature(column, learned, table, plan) for column in plan.wordy]
    declared = fit(analyzed_paths, plan, config.preprocessing_fn, graph, beam, words)
    pieces = [
        (split, place, copy, path)
        for split in paths
        for place, path in enumerate(paths[split])
        for copy in range(1 + (copies or 0) * (split == "train"))
    ]
    work = partial(
        _encode,
        plan=plan,
        settings=settings,
        seed=config.seed,
        graph=graph,
        folder=folder,
        out_of_fold=[item.out_of_fold for item in words],
    )
    rows, seen = beam.reduce("Encode", pieces, work, add)
    features = settled(declared, seen, list(plan.kinds))
    encoding = Encoding(plan=plan, features=features, train_rows=rows, augmentation=settings)
    if settings.enabled and not copies:
        encode = partial(encoded, load_graph(graph))
        encoding.noise = EncodedNoise.bind(steps, features, plan.kinds, encode)
    return encoding


def _encode(
    piece: tuple[str, int, int, str],
    plan: Plan,
    settings: AugmentationSettings,
    seed: int,
    graph: str,
    folder: str,
    out_of_fold: list[OutOfFold],
) -> tuple[int, dict[str, Extent]]:
    split, place, copy, path = piece
    rng, batches, fitted = np.random.default_rng([seed, place, copy]), [], load_graph(graph)
    for batch in storage.read(path, list(dict.fromkeys([*plan.kinds, *plan.carry]))):
        cells, carried = batch.select(list(plan.kinds)), {name: batch[name] for name in plan.carry}
        if copy:
            cells, swapped = augment_cells(cells, settings.transforms, settings, rng)
            cells, carried[SWAPPED] = canonical(cells, {}), swapped.astype("int64")
        features = encoded(fitted, cells)
        for answers in out_of_fold:
            features = answers.put_into(features, batch, cells, plan)
        columns = {name: features[name] for name in features.schema.names}
        batches.append(pa.record_batch(columns | carried))
    rows = storage.joined(batches)
    storage.write(f"{folder}/Split-{split}/{place:05}-{copy:03}.parquet", rows)
    seen = extents(rows.drop_columns(list(carried))) if split == "train" or plan.time else {}
    return len(rows) if split == "train" and not copy else 0, seen


def originals(paths: Sequence[str]) -> dict[str, str]:
    """For each encoded file, the one that it is a damaged copy of, or else itself."""
    return {path: re.sub(r"(?<=/\d{5})-\d{3}(?=\.parquet$)", "-000", path) for path in paths}
