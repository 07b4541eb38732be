"""The model gate. It compares the model with the releases that the snapshot names."""

import copy
import json
from functools import cached_property

from tensorflow_model_analysis.proto.config_pb2 import EvalConfig
from tfx.components.evaluator import component

from ..modules.errors import InputError
from ..modules.evaluation.evaluate import evaluate
from ..modules.evaluation.tfma_format import read_stock_rules, write_tfma
from ..modules.model.card import Card
from ..modules.registry.releases import Release
from ..modules.support import files
from . import artifacts
from .executor import CacheKey, Executor
from .step import Step
from .workspace_reader import WorkspaceSnapshot


class EvaluatorExecutor(Executor):
    @cached_property
    def rivals(self) -> list[Release]:
        snapshot = self.snapshot
        if given := self.inputs.get("baseline_model"):  # Only a release knows its rows.
            releases = map(snapshot.releases.release, snapshot.versions)
            if not (found := [release for release in releases if release.model_id == given.id]):
                raise InputError(
                    f"baseline_model must be a version in {snapshot.releases.serving}."
                )
            return found
        digest = Card.of(artifacts.locate_saved_model(self.inputs["model"].uri)).digest
        versions = snapshot.rivals(digest, self.config.evaluation.tolerance)
        return list(map(snapshot.releases.release, versions))

    def cache_key(self) -> CacheKey:
        parts = [f"{release.version} {release.digest}" for release in self.rivals]
        return CacheKey(parts, baseline=self.rivals[0] if self.rivals else None)

    def run(self) -> None:
        examples, blessing = self.inputs["examples"].uri, self.outputs["blessing"]
        paths, folder = (
            artifacts.list_parquet_files(examples, "test"),
            self.outputs["evaluation"].uri,
        )
        judged, refitted = copy.deepcopy(self.inputs["model"]), None
        if earlier := artifacts.find_judged_model(judged.uri):
            judged.uri, refitted = earlier, artifacts.locate_saved_model(judged.uri)
        model, table = artifacts.locate_saved_model(judged.uri), artifacts.load_table(examples)
        baselines = [self.snapshot.baseline(release.version) for release in self.rivals]
        result = evaluate(paths, table, model, baselines, self.config, self.beam, refitted)
        if self.stock:  # Its thresholds are more rules, and TFMA's files are then its own.
            self.run_stock(model=judged)
            result.rules += read_stock_rules(folder)
            self.file("blessing", "BLESSED").unlink(missing_ok=True)
        else:
            write_tfma(result, folder, model)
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
    MORE_INPUTS = {"snapshot": WorkspaceSnapshot}
    FILLERS = {"eval_config": EvalConfig(model_specs=[{}])}
    STOCK_ARGUMENTS = ("eval_config",)
