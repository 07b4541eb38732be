"""Each test fails when a library changes a private name, or a behaviour, that we lean on."""

import inspect
import logging

import apache_beam
import pandas as pd
import pytest
import tensorflow as tf
from apache_beam.runners.worker.statesampler import StateSampler
from helpers import plain
from ml_metadata import MetadataStore

from tabrail.modules.settings.config import PASSWORD_VARIABLE
from tabrail.modules.support import internals
from tabrail.pipeline import Config, run
from tabrail.pipeline.lineage.store import build_connection_config


def test_beam_runs_here_and_samples_quickly_only_while_it_is_patched():
    def read_period():
        return inspect.signature(StateSampler.__init__).parameters["sampling_period_ms"].default

    with internals.patch_beam():
        assert type(apache_beam.Pipeline(argv=[]).runner).__name__ == "FnApiRunner"
        assert read_period() == internals.SAMPLING_MS
    assert read_period() > internals.SAMPLING_MS


def test_a_step_never_loads_the_executions_of_all_runs(tmp_path, monkeypatch):
    asked, original = [], MetadataStore.get_executions_by_context

    def record_context(store, context_id, *more, **options):
        (context,) = store.get_contexts_by_id([context_id])
        asked.append(store.get_context_types_by_id([context.type_id])[0].name)
        return original(store, context_id, *more, **options)

    monkeypatch.setattr(MetadataStore, "get_executions_by_context", record_context)
    run(plain(200), label="y", workspace=tmp_path, extend="helpers.data_steps")
    assert asked
    assert "pipeline" not in asked


def test_a_frame_is_taken_apart_and_put_together():
    frame = pd.DataFrame({"a": [1, 2], "b": pd.Categorical(["x", "y"])}, index=[7, 3])
    arrays = list(internals.get_column_arrays(frame))
    pd.testing.assert_frame_equal(internals.build_frame_like(frame, arrays), frame)


def test_a_transform_graph_loads_with_its_specs_and_assets(pushed):
    folder = f"{pushed.uri('Transform', 'transform_graph')}/transform_fn"
    apply, specs, tracked = internals.load_transform(folder)
    cells = {name: tf.zeros([1], spec.dtype) for name, spec in specs.items()}
    assert specs["tract"].dtype == tf.float64
    assert tracked.transform_fn
    assert apply(cells)["tract.position"] == 0


@pytest.mark.parametrize("password", ["hunter2", 'q"uo\\te', "päß"])
def test_the_password_is_hidden_in_any_line_of_the_log(password, monkeypatch, caplog):
    monkeypatch.setenv(PASSWORD_VARIABLE, password)
    connection = build_connection_config(Config(metadata="mysql://me@db/x"))
    logging.getLogger("absl").warning("Anything at all: %s, or %s", connection, password)
    assert 'password: "***"' in caplog.text
    assert "or ***" in caplog.text
