"""Fits and applies the transform graph, and owns the augmentation. It runs only on valid data."""

from typing import Any

import numpy as np
import pyarrow as pa
from tfx.components.transform import component
from tfx.types.standard_artifacts import ExampleAnomalies

from ..modules import files
from ..modules.augmentation.recipe import augment_cells
from ..modules.errors import DataRefused
from ..modules.preprocessing.applying import Encoding, transform
from ..modules.preprocessing.plan import make_plan
from ..modules.settings.config import Config
from ..modules.tables import storage
from ..modules.tables.canonical import shown
from . import artifacts, tfrecords
from .example_validator import has_passed
from .executor import Executor, Inputs, Sight
from .properties import escaped
from .step import Step

SPLITS = ("train", "eval")  # `test` stays raw: the Evaluator scores the exported model.
PREVIEW_ROWS = 8


class TransformExecutor(Executor):
    @classmethod
    def look(cls, inputs: Inputs, config: Config, properties: dict[str, Any]) -> Sight:
        if not has_passed(inputs["anomalies"][0]):
            return Sight()
        return Sight(settled=("anomalies",) if properties["stock"] else ("anomalies", "schema"))

    def admit(self) -> bool:
        if (verdict := self.inputs.get("anomalies")) and not has_passed(verdict):
            ours = (files.Path(verdict.uri) / artifacts.FINDINGS).exists()
            reasons = (
                [item.message for item in artifacts.findings(verdict.uri).blocking] if ours else []
            )
            raise DataRefused(
                "\n".join(
                    ["The data did not pass validation. Nothing was trained or pushed.", *reasons]
                )
            )
        return True

    def run(self) -> None:
        config, examples = self.config, self.inputs["examples"].uri
        table, output = artifacts.table(examples), self.outputs["transformed_examples"]
        paths = {split: artifacts.parquet_files(examples, split) for split in SPLITS}
        folder = tfrecords.parquet_folder(output, config.examples_format)
        graph = self.outputs["transform_graph"].uri
        encoding = transform(paths, make_plan(table, config), config, graph, folder, self.beam)
        files.save(self.file("transform_graph", artifacts.ENCODING), encoding)
        self.outputs["transform_graph"].set_string_custom_property(
            "augmentation", escaped(encoding.augmentation.model_dump_json())
        )
        tfrecords.finish(output, SPLITS, config.examples_format, self.beam)
        rows = storage.sample(paths["train"][:1], table.rows["train"], 1000)
        files.save(self.file("transform_graph", artifacts.PREVIEW), _preview(rows, encoding))


def _preview(rows: pa.RecordBatch, encoding: Encoding) -> artifacts.Preview:
    kinds, settings = encoding.plan.kinds, encoding.augmentation
    before = after = rows.select(list(kinds))
    if settings.enabled:
        after = augment_cells(before, settings.transforms, settings, np.random.default_rng(0))

    def texts(batch: pa.RecordBatch) -> list[list[str | None]]:
        head = batch[:PREVIEW_ROWS].to_pylist()
        return [
            [None if row[n] is None else shown(row[n], kinds[n]) for n in kinds] for row in head
        ]

    mode = "copies" if settings.copies else "fresh" if settings.enabled else "off"
    return artifacts.Preview(
        columns=list(kinds), mode=mode, before=texts(before), after=texts(after)
    )


class Transform(Step, component.Transform):
    """`anomalies` is ExampleValidator's verdict, and is required."""

    EXECUTOR = TransformExecutor
    SETTINGS = (
        *("columns", "crosses", "preprocessing_fn", "protected", "weight"),
        *("augmentation", "seed", "examples_format"),
    )
    MORE_INPUTS = {"anomalies": ExampleAnomalies}
    FILLERS = {"preprocessing_fn": "tabrail.modules.preprocessing_fn"}

    def __init__(self, *args: Any, anomalies: Any, **kwargs: Any) -> None:
        if anomalies is None:
            raise TypeError("Transform needs `anomalies`, the verdict of an ExampleValidator.")
        super().__init__(*args, anomalies=anomalies, **kwargs)
