"""The model gate. The baseline is the model in service, which the driver looks up."""

import json
from typing import Any

from tensorflow_model_analysis.proto.config_pb2 import EvalConfig
from tfx.components.evaluator import component

from ..modules import files
from ..modules.errors import InputError
from ..modules.evaluation.evaluate import Baseline, evaluate
from ..modules.evaluation.tfma_format import write_tfma
from ..modules.serving.card import Card
from ..modules.settings.config import Config
from ..modules.store.releases import Release
from ..modules.store.workspace import Workspace
from . import artifacts
from .executor import Executor, Inputs, Sight
from .step import Step


class EvaluatorExecutor(Executor):
    @classmethod
    def look(cls, inputs: Inputs, config: Config, properties: dict[str, Any]) -> Sight:
        if properties["stock"]:
            return Sight()
        releases, model = Workspace(config).releases, inputs["model"][0]
        release = releases.baseline_for(Card.of(artifacts.saved_model(model.uri)).digest)
        for given in inputs.get("baseline_model", []):  # Only a release says how it was split.
            pushed = map(releases.release, releases.versions())
            if not (release := next((r for r in pushed if r.model_uri == given.uri), None)):
                raise InputError(f"baseline_model must be a version in {releases.serving}.")
        if not release:
            return Sight({"baseline": ""})
        return Sight({"baseline": release.model_dump_json()}, baseline_uri=release.model_uri)

    def run(self) -> None:
        examples, model = self.inputs["examples"].uri, self.inputs["model"]
        blessing, baseline = self.outputs["blessing"], None
        if self.fact("baseline"):
            release = Release.model_validate_json(self.fact("baseline"))
            releases = Workspace(self.config).releases
            baseline = Baseline(
                release.version,
                str(releases.model(release.version)),
                releases.table(release.version),
            )
            blessing.set_string_custom_property("baseline_model", release.model_uri)
            blessing.set_int_custom_property("baseline_model_id", release.model_id)
        paths, exported = (
            artifacts.parquet_files(examples, "test"),
            artifacts.saved_model(model.uri),
        )
        result = evaluate(
            paths, artifacts.table(examples), exported, baseline, self.config, self.beam
        )

        write_tfma(result, self.outputs["evaluation"].uri, exported)
        for output in "evaluation", "blessing":
            files.save(self.file(output, artifacts.EVALUATION), result)
        files.write(self.file("blessing", "BLESSED" if result.blessed else "NOT_BLESSED"), "")
        self.outputs["evaluation"].set_string_custom_property("metrics", json.dumps(result.overall))
        blessing.set_int_custom_property("blessed", int(result.blessed))
        blessing.set_int_custom_property("baseline_version", result.baseline_version or 0)
        blessing.set_string_custom_property("current_model", model.uri)
        blessing.set_int_custom_property("current_model_id", model.id)


class Evaluator(Step, component.Evaluator):
    EXECUTOR = EvaluatorExecutor
    SETTINGS = ("evaluation", "slices", "protected", "workspace")
    FILLERS = {"eval_config": EvalConfig(model_specs=[{}])}
