"""Each test fails when a library changes a private name, or a behaviour, that we lean on."""

import inspect
import logging

import apache_beam.pipeline
import pandas as pd
import pytest
import tensorflow as tf
from apache_beam.runners.worker.statesampler import StateSampler
from tensorflow_data_validation.api.validation_api import validate_statistics_internal
from tfx.dsl.components.base.base_component import BaseComponent
from tfx.dsl.components.base.base_driver import BaseDriver
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.orchestration.beam import beam_dag_runner
from tfx.orchestration.portable.input_resolution import channel_resolver
from tfx.orchestration.portable.launcher import Launcher

from tabrail.modules.settings.config import PASSWORD_VARIABLE
from tabrail.modules.support import internals
from tabrail.pipeline import Config
from tabrail.pipeline.lineage.store import build_connection_config


@pytest.mark.parametrize(
    "owner, uses",
    [
        (apache_beam.pipeline.Pipeline, ["alter_label_if_ipython("]),
        (StateSampler.__init__, ["counter_factory,", "=DEFAULT_SAMPLING_PERIOD_MS):"]),
        (
            validate_statistics_internal,
            [
                "ValidateFeatureStatistics(",
                *("(serialized_stats)", "(serialized_schema)", "as_bytes(environment)"),
                *("(serialized_previous_span_stats)", "(serialized_serving_stats)"),
            ],
        ),
        (
            channel_resolver.resolve_single_channel,
            ["_get_executions_by_all_contexts(store, contexts)"],
        ),
        (
            Launcher._register_or_reuse_execution,
            ["execution_lib.get_executions_associated_with_all"],
        ),
        (BaseComponent.__init__, ["self._validate_spec(spec)"]),
        (BaseDriver.__init__, ["self._metadata_handle ="]),
        (BaseExecutor, ["self._context =", "def _get_tmp_dir("]),
        (beam_dag_runner.PipelineNodeAsDoFn, ["self._node_id =", "self._run_node()"]),
        (beam_dag_runner.BeamDagRunner, ["with beam.Pipeline()", "self._PIPELINE_NODE_DO_FN_CLS("]),
        (
            Launcher._prepare_execution,
            ["input_artifacts=input_artifacts", "run_driver(", "get_cache_context("],
        ),
    ],
    ids=lambda item: getattr(item, "__name__", ""),
)
def test_a_library_still_does_these_in_order(owner, uses):
    source = inspect.getsource(owner)
    assert all(use in source for use in uses) and sorted(uses, key=source.index) == uses


def test_a_frame_is_taken_apart_and_put_together():
    frame = pd.DataFrame({"a": [1, 2], "b": pd.Categorical(["x", "y"])}, index=[7, 3])
    arrays = list(internals.get_column_arrays(frame))
    pd.testing.assert_frame_equal(internals.build_frame_like(frame, arrays), frame)


def test_a_transform_graph_loads_with_its_specs_and_assets(pushed):
    folder = f"{pushed.uri('Transform', 'transform_graph')}/transform_fn"
    apply, specs, tracked = internals.load_transform(folder)
    cells = {name: tf.zeros([1], spec.dtype) for name, spec in specs.items()}
    assert specs["tract"].dtype == tf.float64 and tracked.transform_fn
    assert apply(cells)["tract.position"] == 0


@pytest.mark.parametrize("password", ["hunter2", 'q"uo\\te', "päß"])
def test_the_password_is_hidden_in_any_line_of_the_log(password, monkeypatch, caplog):
    monkeypatch.setenv(PASSWORD_VARIABLE, password)
    connection = build_connection_config(Config(metadata="mysql://me@db/x"))
    logging.getLogger("absl").warning("Anything at all: %s, or %s", connection, password)
    assert 'password: "***"' in caplog.text and "or ***" in caplog.text
