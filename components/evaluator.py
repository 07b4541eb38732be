"""The model gate. Its driver looks up the releases to compare with."""

import json

from tensorflow_model_analysis.proto.config_pb2 import EvalConfig
from tfx.components.evaluator import component

from ..modules.errors import InputError
from ..modules.evaluation.evaluate import evaluate
from ..modules.evaluation.tfma_format import stock_rules, write_tfma
from ..modules.model.card import Card
from ..modules.registry.baselines import baseline, rivals
from ..modules.registry.workspace import Workspace
from ..modules.support import files
from . import artifacts
from .executor import CacheKey, Executor
from .step import Step


class EvaluatorExecutor(Executor):
    def cache_key(self) -> CacheKey:
        workspace, self.model = (
            Workspace(self.config),
            artifacts.saved_model(self.inputs["model"].uri),
        )
        releases = workspace.releases
        versions = rivals(workspace, Card.of(self.model).digest, self.config.evaluation.tolerance)
        if given := self.inputs.get("baseline_model"):  # Only a release knows its rows.
            versions = [v for v in releases.versions() if releases.release(v).model_id == given.id]
            if not versions:
                raise InputError(f"baseline_model must be a version in {releases.serving}.")
        self.baselines = [baseline(releases, version) for version in versions]
        found = list(map(releases.release, versions))
        return CacheKey(
            [f"{r.version} {r.digest}" for r in found], baseline=found[0] if found else None
        )

    def run(self) -> None:
        examples, blessing = self.inputs["examples"].uri, self.outputs["blessing"]
        paths, folder = artifacts.parquet_files(examples, "test"), self.outputs["evaluation"].uri
        result = evaluate(
            paths, artifacts.table(examples), self.model, self.baselines, self.config, self.beam
        )
        if self.stock:  # Its thresholds are more rules, and TFMA's files are then its own.
            self.run_stock()
            result.rules += stock_rules(folder)
            self.file("blessing", "BLESSED").unlink(missing_ok=True)
        else:
            write_tfma(result, folder, self.model)
        for output in "evaluation", "blessing":
            files.save(self.file(output, artifacts.EVALUATION), result)
        files.write(self.file("blessing", "BLESSED" if result.blessed else "NOT_BLESSED"), "")
        self.outputs["evaluation"].set_string_custom_property("metrics", json.dumps(result.overall))
        blessing.set_int_custom_property("blessed", int(result.blessed))
        blessing.set_int_custom_property("baseline_version", result.baseline_version or 0)
        blessing.set_string_custom_property("current_model", self.inputs["model"].uri)
        blessing.set_int_custom_property("current_model_id", self.inputs["model"].id)
        if release := self.cache.baseline:
            blessing.set_string_custom_property("baseline_model", release.model_uri)
            blessing.set_int_custom_property("baseline_model_id", release.model_id)


class Evaluator(Step, component.Evaluator):
    EXECUTOR = EvaluatorExecutor
    SETTINGS = ("evaluation", "slices", "protected", "workspace")
    FILLERS = {"eval_config": EvalConfig(model_specs=[{}])}
    STOCK_ARGUMENTS = ("eval_config",)
