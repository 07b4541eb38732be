"""Shows the cache everything that a step depends on, under both of TFX's launchers."""

import inspect
import pkgutil
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from ml_metadata.proto import Event
from tfx.dsl.components.base.base_driver import BaseDriver
from tfx.orchestration.portable.data_types import ExecutionInfo
from tfx.orchestration.portable.mlmd import event_lib
from tfx.proto.orchestration.driver_output_pb2 import DriverOutput

from ..modules.code import code_version, source_of
from ..modules.quiet import quiet
from ..modules.settings.config import Config
from .executor import Inputs, Sight
from .properties import escaped, unescaped


class Driver(BaseDriver):
    def run(self, info: ExecutionInfo) -> DriverOutput:
        """For pipelines. The launcher hashes `info.input_dict` after this returns."""
        sight = _look(info.pipeline_node.node_info.type.name, info.input_dict, info.exec_properties)
        # Lineage has recorded these already. Out of the hash, a new verdict retrains nothing.
        for key in sight.settled:
            info.input_dict.pop(key, None)
        if sight.baseline_uri:
            with self._metadata_handle as metadata:
                _record_baseline(metadata.store, info, sight.baseline_uri)
        return DriverOutput(
            exec_properties={k: {"string_value": v} for k, v in sight.facts.items()}
        )

    def pre_execution(self, **arguments: Any) -> Any:
        """For InteractiveContext."""
        for hook in entry_points(group="tabrail.notebook"):
            hook.load()()
        inputs = self.resolve_input_artifacts(
            *(
                arguments[key]
                for key in ("input_dict", "exec_properties", "driver_args", "pipeline_info")
            )
        )
        properties = arguments["exec_properties"]
        with quiet(show_progress=False):
            sight = _look(arguments["component_info"].component_type, inputs, properties)
            return super().pre_execution(
                **arguments | {"exec_properties": properties | sight.facts}
            )


def _look(component: str, inputs: Inputs, properties: dict[str, Any]) -> Sight:
    executor = pkgutil.resolve_name(component).EXECUTOR
    config = Config.model_validate_json(unescaped(properties["settings"]))
    code = code_version([Path(inspect.getfile(executor)), *map(source_of, config.plugins())])
    sight = executor.look(inputs, config, properties | {"code": code})
    sight.facts = {key: escaped(fact) for key, fact in sight.facts.items()} | {"code": code}
    return sight


def _record_baseline(store: Any, info: ExecutionInfo, uri: str) -> None:
    """Adds the model in service to the inputs of the execution that is starting."""
    run = store.get_context_by_type_and_name("pipeline_run", info.pipeline_run_id)
    kind = store.get_execution_type(info.pipeline_node.node_info.type.name).id
    (execution,) = (e for e in store.get_executions_by_context(run.id) if e.type_id == kind)
    inputs = {event.artifact_id for event in store.get_events_by_execution_ids([execution.id])}
    for model in store.get_artifacts_by_uri(uri)[-1:]:
        if model.id not in inputs:
            event = event_lib.generate_event(
                Event.INPUT, "baseline_model", 0, model.id, execution.id
            )
            store.put_events([event])
