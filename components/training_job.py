"""Turns Transform's artifacts into a training job, for the Trainer and the Tuner."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
from tfx.types.standard_artifacts import ExampleAnomalies, Examples

from ..modules.dataset import storage
from ..modules.dataset.canonical import as_floats, hash_cells
from ..modules.dataset.labels import encode_targets, read_weights, with_loss
from ..modules.dataset.table import Table
from ..modules.dataset.trend import compute_trend, with_trend
from ..modules.errors import InputError
from ..modules.learning.job import Job, Timeline
from ..modules.learning.rows import Block, Rows
from ..modules.preprocessing.applying import SWAPPED, Encoding, map_copies_to_originals
from ..modules.preprocessing.encoded import as_matrix, measure_extents, settle_sizes
from ..modules.preprocessing.plan import Plan
from ..modules.settings.augmentation import AugmentationSettings
from ..modules.settings.config import Config
from ..modules.settings.learning import NoiseRates
from ..modules.support import files
from ..modules.support.merging import add
from ..modules.support.scratch import scratch_folder
from . import artifacts
from .executor import Executor
from .tfrecords import as_parquet

SETTINGS = ("loss", "model", "training", "seed")
AFTER_STOCK_TRANSFORM = {"raw_examples": Examples, "anomalies": ExampleAnomalies}


def list_lost_noise(config: Config) -> list[str]:
    """Names the augmentation if a stock Trainer or Tuner would lose it. Copies are not lost."""
    return (
        ["augmentation"] if config.augmentation.enabled and not config.augmentation.copies else []
    )


@contextmanager
def open_training_job(step: Executor, log_dir: str | None) -> Iterator[tuple[Job, Encoding, Table]]:
    if "transform_graph" not in step.inputs:
        raise InputError(
            "Give this component Transform's `transformed_examples` and `transform_graph`."
        )
    config, table = step.config, step.table()
    paths = {s: as_parquet(step.inputs["examples"], s, step.beam) for s in table.learned_splits}
    published = files.Path(step.inputs["transform_graph"].uri) / artifacts.ENCODING
    encoding = (
        files.load(published, Encoding)
        if published.exists()
        else _guess_encoding(paths["train"], table)
    )
    plan, sample = encoding.plan, storage.load([str(step.description / artifacts.SAMPLE)])
    # A trend is added to the answer, which a Poisson mean or a monotone time must not have.
    may_have_trend = table.target.task == "regression" and config.loss != "poisson"
    if (time := plan.time) and time in plan.kinds and may_have_trend and not plan.of(time).monotone:
        table.label = with_trend(table.target, time, sample, table.summaries[time].percentiles[-1])
    table.label = label = with_loss(table, config.loss, sample, plan.weight)
    with scratch_folder() as folder:

        def spool(blocks: Iterable[Block], count: int) -> Rows:
            return Rows.spool(blocks, count, folder, config.training.memory_mb)

        def read(paths: Iterable[str]) -> Iterator[Block]:
            return (
                _make_block(batch, encoding, table)
                for path in paths
                for batch in storage.read(path)
            )

        sources = map_copies_to_originals(paths["train"])
        copies = {path: source for path, source in sources.items() if path != source}
        count = encoding.train_rows * (encoding.augmentation.copies or 0)
        job = Job(
            features=encoding.features,
            task=label.task,
            classes=label.class_names,
            train=spool(read(path for path in sources if path not in copies), encoding.train_rows),
            eval=spool(read(paths["eval"]), table.rows["eval"]),
            copies=spool(_pair_copies(copies, encoding, table), count) if copies else None,
            model=config.model,
            training=config.training,
            rates=NoiseRates(
                **encoding.augmentation.model_dump(include=set(NoiseRates.model_fields))
            ),
            noise=encoding.noise,
            loss=label.loss.standardise(label.mean, label.deviation),
            seed=config.seed,
            timeline=_describe_timeline(table),
            test=spool(read(paths["test"]), table.rows["test"]) if "test" in paths else None,
            log_dir=log_dir,
        )
        yield job, encoding, table


def _describe_timeline(table: Table) -> Timeline | None:
    rule, label = table.split, table.target
    if not (rule and table.time_axis):
        return None
    horizon = np.ptp(_place_in_time(np.array([0, rule.horizon]), table))
    multiplies = (
        not (label.classes or label.trend) and table.summaries[label.name].percentiles[0] >= 0
    )
    return Timeline(float(horizon), -label.mean / label.deviation if multiplies else None)


def _place_in_time(times: np.ndarray, table: Table) -> np.ndarray:
    """Maps the first time to 0 and the last to 1. A row without a time counts as the first."""
    first, *_, last = table.summaries[table.time_axis or ""].percentiles
    return np.nan_to_num((times - first) / (last - first or 1))


def _make_block(batch: pa.RecordBatch, encoding: Encoding, table: Table) -> Block:
    label, plan, places = table.target, encoding.plan, np.zeros(len(batch))
    y = (
        encode_targets(batch[label.name], label) - compute_trend(batch, label) - label.mean
    ) / label.deviation
    if plan.time:
        places = _place_in_time(as_floats(batch[plan.time]), table)
    elif plan.group:
        places = hash_cells(batch[plan.group]) / 2.0**64
    others = y, read_weights(batch, plan.weight), places
    return Block(as_matrix(batch, encoding.features), *(part.astype("float32") for part in others))


def _pair_copies(copies: dict[str, str], encoding: Encoding, table: Table) -> Iterator[Block]:
    """Yields each clean row beside its damaged copy, as `Job.copies` holds them."""
    for path, source in copies.items():
        for damaged, batch in zip(storage.read(path), storage.read(source), strict=True):
            block = _make_block(batch, encoding, table)
            x = block.x, as_matrix(damaged, encoding.features), damaged[SWAPPED]
            yield block._replace(x=np.column_stack(x))


def _guess_encoding(paths: list[str], table: Table) -> Encoding:
    """Infers the encoding of a stock Transform, whose outputs must include the label."""
    label = table.target.name
    seen = add(
        [
            measure_extents(batch.drop_columns(label))
            for path in paths
            for batch in storage.read(path)
        ]
    )
    return Encoding(
        plan=Plan(kinds={name: table.kinds[name] for name in table.usable}, carry=[label]),
        features=settle_sizes([], seen, table.usable),
        train_rows=table.rows["train"],
        augmentation=AugmentationSettings(enabled=False),
    )
