"""Publishes a blessed model as the next version, or holds it, atomically and at most once."""

from typing import Any

from tfx.components.pusher import component
from tfx.proto.pusher_pb2 import PushDestination

from ..modules.errors import InputError
from ..modules.model.card import Card
from ..modules.registry.pushing import push
from ..modules.registry.releases import Release
from ..modules.registry.workspace import Workspace
from ..modules.settings.config import Config
from ..modules.support.files import Path
from . import artifacts
from .executor import CacheKey, Executor
from .step import Step


class PusherExecutor(Executor):
    def cache_key(self) -> CacheKey:
        return CacheKey.never_cached()  # What it does depends on what is in service.

    def run(self) -> None:
        workspace, output = Workspace(self.config), self.outputs["pushed_model"]
        outcome, version = self._push(workspace) if self._is_blessed() else ("not_blessed", None)
        if outcome == "pushed":
            output.set_string_custom_property(
                "pushed_destination", str(workspace.releases.model(version or 0))
            )
            if self.stock:  # A copy in `push_destination`, besides the release.
                self.run_stock()
        output.set_string_custom_property("outcome", outcome)
        output.set_int_custom_property("pushed", int(outcome == "pushed"))
        if version:
            output.set_string_custom_property("pushed_version", str(version))

    def _is_blessed(self) -> bool:
        """The stock Pusher pushes when it is given no blessing, or another model's."""
        blessings = [self.inputs.get(key) for key in ("model_blessing", "infra_blessing")]
        return all(
            item
            and item.get_int_custom_property("blessed")
            and item.get_int_custom_property("current_model_id") in (0, self.inputs["model"].id)
            for item in blessings
        )

    def _push(self, workspace: Workspace) -> tuple[str, int | None]:
        model, blessing = self.inputs["model"], self.inputs["model_blessing"]
        if not (Path(model.uri) / artifacts.FINDINGS).exists():
            raise InputError(
                "This model's data has not been through tabrail's ExampleValidator. After a stock "
                "Transform, give the Trainer its `anomalies`."
            )
        if not blessing.has_custom_property("baseline_version"):
            raise InputError(
                "Pusher needs the blessing of tabrail's Evaluator, which takes your eval_config."
            )
        exported = Path(artifacts.locate_saved_model(model.uri))
        evaluation = artifacts.load_evaluation(blessing.uri)
        release = Release(
            compared_with=evaluation.compared_with,
            best=evaluation.best_version,
            tolerance=evaluation.tolerance,
            agreement=evaluation.agreement,
            evaluation=evaluation,
            version=0,
            digest=Card.of(exported).digest,
            run_id=self.context.pipeline_run_id or "",
            model_id=model.id,
            model_uri=model.uri,
        )
        baseline = blessing.get_int_custom_property("baseline_version")
        return push(workspace, release, exported, Path(model.uri), baseline, self.config.release)


class Pusher(Step, component.Pusher):
    """Needs both `model_blessing` and `infra_blessing`."""

    EXECUTOR = PusherExecutor
    SETTINGS = ("release", "workspace", "schema_file")
    FILLERS = {"push_destination": PushDestination(filesystem={"base_directory": "serving"})}
    STOCK_ARGUMENTS = ("push_destination",)

    def __init__(self, model: Any, model_blessing: Any, infra_blessing: Any, **kwargs: Any) -> None:
        super().__init__(model, model_blessing, infra_blessing, **kwargs)

    def lost_by_stock(self, config: Config) -> list[str]:
        return ["release.approval"] if config.release.approval == "manual" else []
