"""Runs a pipeline on BeamDagRunner, with progress by step."""

import time

from apache_beam.options.pipeline_options import StandardOptions
from tfx.dsl.compiler import compiler, constants
from tfx.orchestration.beam import beam_dag_runner
from tfx.orchestration.pipeline import Pipeline
from tfx.orchestration.portable import runtime_parameter_utils
from tfx.proto.orchestration import pipeline_pb2

from ..modules.parallel import not_interactive
from ..modules.progress import progress

# BeamDagRunner's own pipeline takes no options, and Beam's default runner downloads Prism.
StandardOptions.DEFAULT_RUNNER = "FnApiRunner"


_failures: dict[str, Exception] = {}  # By run. Beam rewrites the errors that pass through it.


class _Node(beam_dag_runner.PipelineNodeAsDoFn):
    def _run_node(self) -> None:
        started = time.perf_counter()
        progress.info(self._node_id, extra={"passing": True, "terminal_only": True})
        try:
            super()._run_node()
        except Exception as error:
            _failures[self._pipeline_runtime_spec.pipeline_run_id.field_value.string_value] = error
            raise
        progress.info(f"{self._node_id:<17}{time.perf_counter() - started:6.1f} s")


class _Runner(beam_dag_runner.BeamDagRunner):
    _PIPELINE_NODE_DO_FN_CLS = _Node


def compiled(pipeline: Pipeline, run_id: str) -> pipeline_pb2.Pipeline:
    ir = compiler.Compiler().compile(pipeline)
    runtime_parameter_utils.substitute_runtime_parameter(
        ir, {constants.PIPELINE_RUN_ID_PARAMETER_NAME: run_id}
    )
    return ir


def run_on_beam(pipeline: Pipeline, run_id: str) -> None:
    try:
        with not_interactive():
            _Runner().run_with_ir(compiled(pipeline, run_id))
    except Exception as rewritten:
        error = _failures.pop(run_id, rewritten)
        raise error from error.__cause__
