"""All that leans on TFX's internals, each use with its reason.

Every run in the tests goes through them, and tests/components/test_internals.py checks the rest.
"""

import copy
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from importlib.metadata import entry_points
from typing import Any
from unittest import mock

from ml_metadata.proto import Event
from tfx.dsl.compiler import compiler, constants
from tfx.dsl.components.base.base_beam_component import BaseBeamComponent
from tfx.dsl.components.base.base_beam_executor import BaseBeamExecutor
from tfx.dsl.components.base.base_driver import BaseDriver
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.orchestration import metadata
from tfx.orchestration.beam import beam_dag_runner
from tfx.orchestration.local import runner_utils
from tfx.orchestration.pipeline import Pipeline
from tfx.orchestration.portable import launcher, runtime_parameter_utils
from tfx.orchestration.portable.input_resolution import channel_resolver
from tfx.orchestration.portable.mlmd import event_lib, execution_lib
from tfx.proto.orchestration.driver_output_pb2 import DriverOutput

from ..modules.errors import InputError
from ..modules.support.confined import share_between_threads
from ..modules.support.internals import patch_beam
from ..modules.support.logs import quiet
from .artifacts import find_released_model

# TFX passes only text from a driver to its executor, and hashes all of it. Both run in one thread.
_prepared: ContextVar[Any] = ContextVar("prepared")
_around_node: ContextVar[Callable[[str], AbstractContextManager]] = ContextVar("around_node")


def _find_shared_executions(store: Any, contexts: Sequence[Any]) -> list[Any]:
    """Returns the executions that belong to all of these contexts.

    TFX's own two functions load every execution of every run so far, in each step.
    """
    wanted = {context.id for context in contexts}
    newest = store.get_executions_by_context(max(wanted)) if wanted else []
    found = [e for e in newest if wanted <= {c.id for c in store.get_contexts_by_execution(e.id)}]
    return sorted(found, key=lambda execution: execution.create_time_since_epoch)


@share_between_threads
def _patch_queries() -> Iterator[None]:
    def query_handle(handle: Any, contexts: Sequence[Any]) -> list[Any]:
        return _find_shared_executions(handle.store, contexts)

    with (
        mock.patch.object(
            channel_resolver, "_get_executions_by_all_contexts", _find_shared_executions
        ),
        mock.patch.object(
            execution_lib, "get_executions_associated_with_all_contexts", query_handle
        ),
    ):
        yield


class Driver(BaseDriver):
    """Asks a step's executor for its cache key, under both of TFX's launchers."""

    def run(self, info: Any) -> DriverOutput:
        """Prepares the step for the portable launcher, and returns its cache key.

        The launcher then hashes the inputs and properties, with the paths in them.

        They are emptied here, so that the cache outlives a move. Lineage has recorded them already.
        """
        kind = info.pipeline_node.node_info.type.name
        step = _prepare(kind, dict(info.input_dict), dict(info.exec_properties))
        info.input_dict.clear()
        info.exec_properties.clear()
        if step.cache.baseline:
            with self._metadata_handle as handle:
                _add_baseline_input(handle.store, info, step.cache.baseline)
        return DriverOutput(exec_properties={"cache_key": {"string_value": step.digest}})

    def pre_execution(self, **given: Any) -> Any:
        """Prepares the step for InteractiveContext, whose launcher calls this."""
        for hook in entry_points(group="tabrail.notebook"):
            hook.load()()
        needed = ("input_dict", "exec_properties", "driver_args", "pipeline_info")
        inputs = self.resolve_input_artifacts(*map(given.get, needed))
        self._require_recorded(inputs)
        with quiet(show_progress=False):
            step = _prepare(
                given["component_info"].component_type, inputs, given["exec_properties"]
            )
            properties = step.properties | {"cache_key": step.digest}
            return super().pre_execution(**given | {"exec_properties": properties})

    def _require_recorded(self, inputs: dict[str, list[Any]]) -> None:
        """Refuses the outputs of another context, whose ids mean nothing in this one's store."""
        for name, item in ((name, item) for name, items in inputs.items() for item in items):
            known = (
                self._metadata_handle.store.get_artifacts_by_id([item.id]) if item.id else [item]
            )
            if [other.uri for other in known] != [item.uri]:
                raise InputError(
                    f"The input `{name}` was made in another workspace or context. Run the cells "
                    "again from the first component on."
                )


def _prepare(component: str, inputs: Any, properties: dict[str, Any]) -> Any:
    _prepared.set(pkgutil.resolve_name(component).EXECUTOR(inputs, properties))
    return _prepared.get()


def _add_baseline_input(store: Any, info: Any, release: Any) -> None:
    """A driver is not told its execution, but the URIs of its outputs end in the id."""
    execution = int(next(iter(info.output_dict.values()))[0].uri.rpartition("/")[2])
    inputs = {event.artifact_id for event in store.get_events_by_execution_ids([execution])}
    if (model := find_released_model(store, release)) and model.id not in inputs:
        store.put_events(
            [event_lib.generate_event(Event.INPUT, "baseline_model", 0, model.id, execution)]
        )


class PreparedExecutor(BaseBeamExecutor):
    """Runs the step that the driver has prepared."""

    def __init__(self, context: BaseBeamExecutor.Context) -> None:
        BaseExecutor.__init__(self, context)  # BaseBeamExecutor would build an sdist of TFX.

    def Do(self, input_dict: Any, output_dict: Any, exec_properties: dict[str, Any]) -> None:
        step = _prepared.get()
        exec_properties.update(step.properties)  # The launcher records these.
        step.execute(output_dict, copy.copy(self._context), self._get_tmp_dir())


class RespecifiedComponent(BaseBeamComponent):
    def _validate_spec(self, spec: Any) -> None:
        """The stock constructor makes the stock spec, which a step then extends."""


def _compile_pipeline(pipeline: Pipeline, run_id: str) -> Any:
    """The runners would make up an id of their own."""
    ir = compiler.Compiler().compile(pipeline)
    parameters = {constants.PIPELINE_RUN_ID_PARAMETER_NAME: run_id}
    runtime_parameter_utils.substitute_runtime_parameter(ir, parameters)
    return ir


def launch_node(pipeline: Pipeline, run_id: str, name: str) -> None:
    """Runs one node, as LocalDagRunner runs each."""
    ir = _compile_pipeline(pipeline, run_id)
    deployment = runner_utils.extract_local_deployment_config(ir)
    node_launcher = launcher.Launcher(
        next(node.pipeline_node for node in ir.nodes if node.pipeline_node.node_info.id == name),
        metadata.Metadata(pipeline.metadata_connection_config),
        ir.pipeline_info,
        ir.runtime_spec,
        runner_utils.extract_executor_spec(deployment, name),
        runner_utils.extract_custom_driver_spec(deployment, name),
    )
    with _patch_queries():
        node_launcher.launch()


class _Node(beam_dag_runner.PipelineNodeAsDoFn):
    def _run_node(self) -> None:
        with _around_node.get()(self._node_id):
            super()._run_node()


class _Runner(beam_dag_runner.BeamDagRunner):
    _PIPELINE_NODE_DO_FN_CLS = _Node  # It has no public hook for a node's start, end or error.


def run_nodes(
    pipeline: Pipeline, run_id: str, around: Callable[[str], AbstractContextManager]
) -> None:
    """Runs the pipeline on BeamDagRunner, each node inside `around(its id)`."""
    _around_node.set(around)
    with patch_beam(), _patch_queries():
        _Runner().run_with_ir(_compile_pipeline(pipeline, run_id))
