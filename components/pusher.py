"""Publishes a blessed model as the next version, atomically and at most once."""

from typing import Any

from tfx.components.pusher import component
from tfx.proto.pusher_pb2 import PushDestination
from tfx.types.standard_artifacts import Examples, ExampleStatistics, Schema

from ..modules.serving.card import Card
from ..modules.settings.config import Config
from ..modules.store.releases import Release
from ..modules.store.schema_file import write_schema
from ..modules.store.workspace import Workspace
from . import artifacts
from .executor import Executor, Inputs, Sight
from .step import Step


class PusherExecutor(Executor):
    @classmethod
    def look(cls, inputs: Inputs, config: Config, properties: dict[str, Any]) -> Sight:
        return Sight.never_cached()  # What it does depends on what is in service.

    def admit(self) -> bool:
        """The stock Pusher pushes when it is given no blessing, or another model's."""
        model = self.inputs["model"].uri
        for key in "model_blessing", "infra_blessing":
            blessing = self.inputs.get(key)
            if not (blessing and blessing.get_int_custom_property("blessed")):
                return self._outcome("not_blessed")
            if blessing.get_string_custom_property("current_model") not in ("", model):
                return self._outcome("not_blessed")
        return True

    def run(self) -> None:
        workspace = Workspace(self.config)
        with workspace.lock("push"):
            self._push(workspace)

    def _push(self, workspace: Workspace) -> bool:
        model, releases = self.inputs["model"], workspace.releases
        exported = artifacts.saved_model(model.uri)
        digest, current = Card.of(exported).digest, releases.current()
        if current and current.digest == digest:
            return self._outcome("up_to_date", current.version)
        if withdrawn := releases.withdrawn_as(digest):
            return self._outcome("withdrawn", withdrawn)
        blessing = self.inputs["model_blessing"]
        compared = blessing.has_custom_property("baseline_version")
        if compared and blessing.get_int_custom_property("baseline_version") != (
            current.version if current else 0
        ):
            return self._outcome("overtaken")

        table = artifacts.table(self.inputs["raw_examples"].uri)
        if workspace.schema() is None:
            write_schema(workspace.schema_path, artifacts.schema(self.inputs["schema"].uri))
        workspace.remember(table)
        release = Release(
            version=releases.next_version(),
            digest=digest,
            run_id=self._context.pipeline_run_id or "",
            model_id=model.id,
            model_uri=model.uri,
        )
        statistics = artifacts.statistics_file(self.inputs["statistics"].uri, "train").read_bytes()
        releases.publish(release, exported, table, statistics)
        destination = str(releases.model(release.version))
        self.outputs["pushed_model"].set_string_custom_property("pushed_destination", destination)
        return self._outcome("pushed", release.version)

    def _outcome(self, outcome: str, version: int | None = None) -> bool:
        output = self.outputs["pushed_model"]
        output.set_string_custom_property("outcome", outcome)
        output.set_int_custom_property("pushed", int(outcome == "pushed"))
        if version:
            output.set_string_custom_property("pushed_version", str(version))
        return False


class Pusher(Step, component.Pusher):
    """Needs both `model_blessing` and `infra_blessing`."""

    EXECUTOR = PusherExecutor
    SETTINGS = ("workspace", "schema_file")
    MORE_INPUTS = {"raw_examples": Examples, "schema": Schema, "statistics": ExampleStatistics}
    FILLERS = {"push_destination": PushDestination(filesystem={"base_directory": "serving"})}

    def __init__(self, model: Any, model_blessing: Any, infra_blessing: Any, **kwargs: Any) -> None:
        super().__init__(model, model_blessing, infra_blessing, **kwargs)
