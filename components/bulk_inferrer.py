"""Scores new files with the model in service, by the same path as `tabrail predict`."""

from functools import cached_property
from typing import Any

from tfx.components.bulk_inferrer import component
from tfx.types import Channel
from tfx.types.standard_artifacts import Examples

from ..modules.dataset.sources import Sources
from ..modules.errors import SkewError
from ..modules.model.answers import Extras
from ..modules.model.card import Card
from ..modules.registry.model_lookup import Found, find_version
from ..modules.serving.batch import predict_files
from ..modules.support import files
from . import artifacts
from .executor import CacheKey, Executor
from .step import Step
from .workspace_reader import WorkspaceSnapshot


class InferrerExecutor(Executor):
    @cached_property
    def sources(self) -> Sources:
        data = [self.config.data or ""]
        if examples := self.inputs.get("examples"):  # Their source files have the rows in order.
            data = [source.path for source in artifacts.load_table(examples.uri).sources]
        return Sources(data, self.config.input)

    @cached_property
    def model(self) -> Found:
        if given := self.inputs.get("model"):
            folder = artifacts.locate_saved_model(given.uri)
            return Found(folder, Card.of(folder), records=given.uri)
        return find_version(self.snapshot.releases, max(self.snapshot.versions, default=None))

    def cache_key(self) -> CacheKey:
        if self.stock:
            return CacheKey()
        lineage = {"sources": self.sources.as_json(), "saved_model": self.model.folder}
        return CacheKey([self.sources.digest, self.model.card.digest], lineage)

    def run(self) -> None:
        config, blessing = self.config, self.inputs.get("model_blessing")
        if self.stock:
            self.run_stock()
        elif not blessing or blessing.get_int_custom_property("blessed"):
            output = str(self.file("inference_result", f"predictions.{config.predictions_format}"))
            with self.sources.unchanged():
                chunks = self.model.card.chunks(self.sources.paths, config.input)
                _, skew = predict_files(
                    chunks, self.model, output, config, self.beam, Extras(), self.snapshot
                )
            files.save(self.file("inference_result", artifacts.FINDINGS), skew)
            if skew.misleading:
                causes = " ".join(finding.summary for finding in skew.misleading)
                raise SkewError(
                    f"{causes} Mend the data, or set validation.severity."
                    f"{skew.misleading[0].check} to report. The answers are in {output}."
                )
            self.outputs["inference_result"].set_int_custom_property("inferred", 1)


class BulkInferrer(Step, component.BulkInferrer):
    """Scores `config.data`, or the files behind `examples`, with `model` or the served one."""

    EXECUTOR = InferrerExecutor
    SETTINGS = ("data", "input", "predictions_format", "validation", "workspace", "schema_file")
    MORE_INPUTS = {"snapshot": WorkspaceSnapshot}
    STOCK_ARGUMENTS = ("data_spec", "model_spec", "output_example_spec")

    def __init__(self, examples: Any = None, *args: Any, **kwargs: Any) -> None:
        super().__init__(examples or Channel(type=Examples), *args, **kwargs)
        if examples is None:
            del self.spec.inputs["examples"]
