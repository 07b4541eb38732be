"""Scores new files with the model in service, by the same path as `tabrail predict`."""

from typing import Any

from tfx.components.bulk_inferrer import component
from tfx.types import Channel
from tfx.types.standard_artifacts import Examples

from ..modules import files, reading
from ..modules.serving.card import Card
from ..modules.serving.inference import predict_files
from ..modules.settings.config import Config
from ..modules.store.workspace import Workspace
from ..modules.tables.sources import Sources, find_sources
from ..modules.validation.checking import check_sample
from . import artifacts
from .executor import Executor, Inputs, Sight
from .step import Step


class InferrerExecutor(Executor):
    @classmethod
    def look(cls, inputs: Inputs, config: Config, properties: dict[str, Any]) -> Sight:
        if properties["stock"]:
            return Sight()
        if inputs.get("examples"):  # Their source files, which still have the rows in order.
            paths = [source.path for source in artifacts.table(inputs["examples"][0].uri).sources]
            found = [source for path in paths for source in find_sources(path, config.input).files]
            sources = Sources(files=found, notes=[], span=0)
        else:
            sources = find_sources(config.data, config.input)
        if inputs.get("model"):
            model = artifacts.saved_model(inputs["model"][0].uri)
        else:
            releases = Workspace(config).releases
            model = str(releases.model(releases.require_current().version))
        return Sight(
            {
                "sources": sources.model_dump_json(),
                "saved_model": model,
                "digest": Card.of(model).digest,
            }
        )

    def admit(self) -> bool:
        blessing = self.inputs.get("model_blessing")
        return not blessing or bool(blessing.get_int_custom_property("blessed"))

    def run(self) -> None:
        model, config = self.fact("saved_model"), self.config
        settings = Card.of(model).input.overlaid(config.input)
        sources = Sources.model_validate_json(self.fact("sources"))
        chunks = reading.plan([source.path for source in sources.files], settings)
        output = str(self.file("inference_result", f"predictions.{config.predictions_format}"))
        scored = predict_files(chunks, model, output, settings, self.beam)
        skew = check_sample(scored.sample, scored.columns, config, self.beam)
        files.save(self.file("inference_result", artifacts.FINDINGS), skew)
        self.outputs["inference_result"].set_int_custom_property("inferred", 1)


class BulkInferrer(Step, component.BulkInferrer):
    """Scores `config.data`, or the files behind `examples`, with `model` or the served one."""

    EXECUTOR = InferrerExecutor
    SETTINGS = ("data", "input", "predictions_format", "validation", "workspace", "schema_file")

    def __init__(self, examples: Any = None, *args: Any, **kwargs: Any) -> None:
        super().__init__(examples or Channel(type=Examples), *args, **kwargs)
        if examples is None:
            del self.spec.inputs["examples"]
