"""Writes the encoded examples, and the augmentation that goes with them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from ..dataset import storage
from ..dataset.canonical import make_canonical
from ..dataset.table import Table
from ..errors import quote_values
from ..features import Feature
from ..settings.augmentation import AugmentationSettings
from ..settings.config import Config
from ..settings.preprocessing import ColumnSettings
from ..support.merging import add
from ..support.parallel import Beam
from .codes import find_codes, may_hold_codes
from .encoded import Extent, measure_extents, settle_sizes
from .fitting import encode_batch, fit, load_graph
from .noise import EncodedNoise, augment_cells, resolve_transforms
from .plan import Plan, make_plan
from .screening import SAMPLE_CELLS, WIDE, find_useless_columns
from .word_features import OutOfFold, fit_word_feature

SWAPPED = "tabrail.swapped"  # In a copy: 1 where the row has been given a wrong value.
CODE_ROWS = 50_000
LEAST_SCREENED_ROWS = 1000  # With fewer, the trial would overlook useful columns.


class Encoding(BaseModel):
    """What Transform publishes for the Trainer, beside the graph."""

    plan: Plan
    features: list[Feature]
    train_rows: int  # Without the copies.
    augmentation: AugmentationSettings  # With its transforms resolved, and the copies made.
    notes: list[str] = []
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
    if not config.preprocessing_fn:
        plan = _screen_columns(paths["train"], table, plan)
        plan.codes = _find_codes(paths["train"], table, plan)
        plan.keyed += plan.codes
    steps = resolve_transforms(settings, plan.kinds, table)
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
    features = settle_sizes(declared, seen, list(plan.kinds))
    encoding = Encoding(plan=plan, features=features, train_rows=rows, augmentation=settings)
    encoding.notes = list(_describe_cuts(plan, table))
    if settings.enabled and not copies:
        encode = partial(encode_batch, load_graph(graph))
        encoding.noise = EncodedNoise.bind(steps, features, plan.kinds, encode)
    return encoding


def _screen_columns(paths: Sequence[str], table: Table, plan: Plan) -> Plan:
    """Keeps what the trial cannot judge, and the columns for which the config has options."""
    if len(plan.kinds) <= WIDE or table.rows["train"] < LEAST_SCREENED_ROWS:
        return plan
    rows = storage.sample(paths, table.rows["train"], max(SAMPLE_CELLS // len(plan.kinds), 5000))
    kept = {*plan.wordy, *plan.keyed, *plan.names("datetime"), plan.time}
    kept |= {name for cross in plan.crosses for name in cross.columns}
    useless = find_useless_columns(rows, table, plan)
    plan.screened_out += [n for n in useless if n not in kept and plan.of(n) == ColumnSettings()]
    return plan


def _describe_cuts(plan: Plan, table: Table) -> Iterator[str]:
    """Yields a note on each part of the data that the features leave out."""
    if plan.group in plan.screened_out:
        yield f'The model ignores "{plan.group}", since it is judged on groups that are new to it.'
    if useless := [name for name in plan.screened_out if name != plan.group]:
        yield (
            f"{len(useless):,} of {len(plan.kinds):,} columns were of no use in a trial, "
            f"and the model ignores them: {quote_values(useless, most=5)}."
        )
    for name in [*plan.names("text"), *plan.codes]:
        options, distinct = plan.of(name), table.summaries[name].distinct
        if options.encoding not in ("hash", "words") and distinct > options.top_k:
            yield (
                f'Column "{name}" has {distinct:,} values. The {options.top_k:,} commonest '
                f"have slots of their own, as columns.{name}.top_k says."
            )


def _find_codes(paths: Sequence[str], table: Table, plan: Plan) -> list[str]:
    """Looks at the columns for which the config has no options."""
    names = [name for name in may_hold_codes(table) if plan.options.get(name) == ColumnSettings()]
    names = [name for name in names if name not in plan.screened_out]
    if not names:
        return []
    return find_codes(names, storage.sample(paths, table.rows["train"], CODE_ROWS), table)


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
            cells, carried[SWAPPED] = make_canonical(cells, {}), swapped.astype("int64")
        features = encode_batch(fitted, cells)
        for answers in out_of_fold:
            features = answers.put_into(features, batch, cells, plan)
        columns = {name: features[name] for name in features.schema.names}
        batches.append(pa.record_batch(columns | carried))
    rows = storage.join_batches(batches)
    storage.write(f"{folder}/Split-{split}/{place:05}-{copy:03}.parquet", rows)
    seen = (
        measure_extents(rows.drop_columns(list(carried))) if split == "train" or plan.time else {}
    )
    return len(rows) if split == "train" and not copy else 0, seen


def map_copies_to_originals(paths: Sequence[str]) -> dict[str, str]:
    """Maps each encoded file to the one that it is a damaged copy of, or else to itself."""
    return {path: re.sub(r"(?<=/\d{5})-\d{3}(?=\.parquet$)", "-000", path) for path in paths}
