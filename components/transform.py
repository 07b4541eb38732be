"""Fits and applies the transform graph, and owns the augmentation. It runs only on valid data."""

from typing import Any

import numpy as np
import pyarrow as pa
from tfx.components.transform import component
from tfx.types.standard_artifacts import ExampleAnomalies

from ..modules.dataset import storage
from ..modules.dataset.canonical import format_value
from ..modules.preprocessing.applying import Encoding, transform
from ..modules.preprocessing.noise import augment_cells
from ..modules.settings.augmentation import AugmentationSettings
from ..modules.settings.config import Config
from ..modules.support import files
from . import artifacts, tfrecords
from .example_validator import has_passed, require_passed
from .executor import CacheKey, Executor
from .properties import as_properties
from .step import Step

PREVIEW_ROWS = 8


class TransformExecutor(Executor):
    def cache_key(self) -> CacheKey:
        """A new verdict on the same rows retrains nothing."""
        if not has_passed(self.inputs["anomalies"]):
            return CacheKey()
        return CacheKey(without=["anomalies"] if self.stock else ["anomalies", "schema"])

    def run(self) -> None:
        require_passed(self.inputs["anomalies"])
        self.run_stock() if self.stock else self._transform()
        self.hand_on("transform_graph")

    def _transform(self) -> None:
        config, table, output = self.config, self.table(), self.outputs["transformed_examples"]
        splits = table.learned_splits  # The Evaluator gives raw rows to the exported model.
        paths = {s: artifacts.list_parquet_files(self.inputs["examples"].uri, s) for s in splits}
        folder = tfrecords.locate_parquet_folder(output, config.examples_format)
        graph = self.outputs["transform_graph"].uri
        encoding = transform(paths, table, config, graph, folder, self.beam)
        files.save(self.file("transform_graph", artifacts.ENCODING), encoding)
        for name, text in as_properties(
            "augmentation", encoding.augmentation.model_dump_json()
        ).items():
            self.outputs["transform_graph"].set_string_custom_property(name, text)
        tfrecords.finish(output, splits, config.examples_format, self.beam)
        rows = storage.sample(paths["train"][:1], table.rows["train"], 1000)
        files.save(self.file("transform_graph", artifacts.PREVIEW), _build_preview(rows, encoding))


def _build_preview(rows: pa.RecordBatch, encoding: Encoding) -> artifacts.Preview:
    kinds, settings = encoding.plan.kinds, encoding.augmentation
    before = after = rows.select(list(kinds))
    if settings.enabled:
        after, _ = augment_cells(before, settings.transforms, settings, np.random.default_rng(0))

    def texts(batch: pa.RecordBatch) -> list[list[str | None]]:
        head = batch[:PREVIEW_ROWS].to_pylist()
        return [
            [None if row[n] is None else format_value(row[n], kinds[n]) for n in kinds]
            for row in head
        ]

    mode = "copies" if settings.copies else "fresh" if settings.enabled else "off"
    return artifacts.Preview(
        columns=list(kinds),
        mode=mode,
        before=texts(before),
        after=texts(after),
        notes=encoding.notes,
    )


class Transform(Step, component.Transform):
    """Encodes the rows, and binds the augmentation to them.

    `anomalies` is ExampleValidator's verdict. `augmentation` is the config's, if left out.
    """

    EXECUTOR = TransformExecutor
    SETTINGS = (
        *("columns", "crosses", "preprocessing_fn", "protected", "weight"),
        *("augmentation", "seed", "examples_format"),
    )
    MORE_INPUTS = {"anomalies": ExampleAnomalies}
    FILLERS = {"preprocessing_fn": "tabrail.modules.preprocessing_fn"}
    STOCK_ARGUMENTS = ("module_file", "preprocessing_fn")
    OWN_ARGUMENTS = ("disable_statistics", "disable_analyzer_cache")  # It writes neither.

    def __init__(
        self,
        *args: Any,
        anomalies: Any,
        augmentation: Any = None,
        config: Config | None = None,
        **more: Any,
    ) -> None:
        if anomalies is None:
            raise TypeError("Transform needs `anomalies`, the verdict of an ExampleValidator.")
        config = config or Config()
        noise = AugmentationSettings.model_validate(augmentation or config.augmentation)
        config = config.model_copy(update={"augmentation": noise})
        super().__init__(*args, anomalies=anomalies, config=config, **more)

    def lost_by_stock(self, config: Config) -> list[str]:
        names = ("columns", "crosses", "preprocessing_fn", "protected", "weight")
        lost = [name for name in names if getattr(config, name)]
        return ["augmentation", *lost] if config.augmentation.enabled else lost
