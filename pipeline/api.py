"""The Python interface. The command line is a thin layer over it."""

import os
import tempfile
import traceback
from contextlib import suppress
from functools import cached_property
from typing import Any

from ..modules import reading
from ..modules.errors import DataRefused, InputError
from ..modules.model.fresh_process import start_process_early
from ..modules.registry.model_lookup import find_version
from ..modules.registry.workspace import Workspace
from ..modules.settings.config import Config
from ..modules.support import files
from ..modules.support.confined import allow_imports_from
from ..modules.support.logs import import_quietly, quiet
from .arguments import as_table, is_path
from .config import EXAMPLE, build_config, save_config
from .lineage.changes import record_waiting_changes
from .lineage.record import RunRecord
from .lineage.runs import close_killed_run, make_run_id
from .lineage.store import find_pipeline_name, open_workspace
from .model import Model
from .notifying import notify_of_error, notify_of_run
from .preflight import check_config, complete_config
from .report.drawing import warm_up


class Run(RunRecord):
    """The result of `run`. In a notebook it shows itself as the report.

    Attributes:
        status: "pushed", "held", "up_to_date", "invalid_data" or "not_blessed".
        verdict: The same, as a sentence.
        reasons: Why the run was stopped, or its model refused.
        next_steps: What to do about that.
        metrics: The model's metrics on `test`, by name.
        findings: What the data gate has noticed.
        version: The version that holds this run's model, or None.
        report: The path of the HTML report.

    Example:
        >>> result = tabrail.run(rows, label="income", model=few_trees)
        >>> result.version, result.metrics["auc"] > 0.8
        (1, True)
    """

    def predict(self, data: Any, *, allow_skew: bool = False) -> Any:
        """Scores rows with this run's model.

        Args:
            data: The rows, in any form that `Model.predict` takes.
            allow_skew: Whether to warn where a `SkewError` would be raised.

        Returns:
            A DataFrame, as from `Model.predict`.

        Raises:
            InputError: The run has no model, or the rows do not suit it.

        Example:
            >>> result = tabrail.run(rows, label="income", model=few_trees)
            >>> result.predict(rows.head(2)).prediction.tolist()
            ['<=50K', '<=50K']
        """
        return self._model.predict(data, allow_skew=allow_skew)

    @cached_property
    def _model(self) -> Model:
        if self.model is None:
            raise InputError(f"This run has no model in service. {self.verdict}")
        found = find_version(self.workspace.releases, int(files.Path(self.model).name))
        return Model(found, self.config)

    def _repr_html_(self) -> str:
        from .report.page import render_run_fragment

        return render_run_fragment(self)


def create_pipeline(config: Config, name: str | None = None) -> Any:
    """Builds the TFX pipeline, for a runner of your own. It creates the workspace if that is new.

    Args:
        config: The settings, with `data` and `label`.
        name: The pipeline's name in ML Metadata. By default it is the workspace's own.

    Returns:
        A `tfx.dsl.Pipeline`.

    Raises:
        InputError: The label or the task is not the workspace's, or its database is not reached.

    Example:
        >>> config = tabrail.Config(data=EXAMPLE_DATA, label="income")
        >>> tabrail.pipeline.create_pipeline(config).components[-1].id
        'Pusher'
    """
    graph = import_quietly(".graph", __package__)
    open_workspace(config := complete_config(config))
    return graph.build_pipeline(config, name or find_pipeline_name(config))


def run(
    data: Any = None, config: Config | None = None, *, show_progress: bool = True, **settings: Any
) -> Run:
    """Validates a table, trains a model on it, and pushes the model if it passes.

    While it runs, what the process prints goes to the run's log in the workspace.

    Args:
        data: A path, a DataFrame, an Arrow table, a dict of columns or a list of dicts. It holds
            the label too. By default it is the config's.
        config: The settings. It may also come in the place of `data`.
        show_progress: Whether to print each step to standard error.
        **settings: Any of the config's keys, such as `label="income"`. They override `config`.

    Returns:
        The run. One that a gate has stopped is returned like any other, with its `status`.

    Raises:
        InputError: The data or the settings cannot be used.
        TrainingError: Training has failed, as when the loss diverges.

    Example:
        >>> tabrail.run(rows, label="income", workspace="first", model=few_trees).status
        'pushed'
    """
    if isinstance(data, Config):
        data, config = None, data
    if not isinstance(config, Config | None):
        raise InputError(
            f"The second argument is a Config, not a {type(config).__name__}. Put the label in "
            'the table, and name it, as in run(X.assign(y=y), label="y").'
        )
    if data is None and config is None and not {"data", "label"} & set(settings):
        settings = EXAMPLE | settings
    test_data = settings.pop("test_data", None)
    config = build_config((config.model_dump(exclude_unset=True) if config else {}) | settings)
    run_id = make_run_id()
    try:
        for key, given in ("data", data), ("test_data", test_data):
            if given is not None:
                path = os.fspath(given) if is_path(given) else _store_table(as_table(given), config)
                config = config.model_copy(update={key: path})
        result = _run_checked(check_config(config), run_id, show_progress)
    except Exception as error:
        with quiet():
            from .report.page import report_failure

            if report := report_failure(config, run_id, error):
                error.add_note(f"Report: {report}")
            notify_of_error(config.anchored(), error, getattr(error, "__notes__", []))
        raise
    with quiet():
        notify_of_run(result)
    return result


def _run_checked(config: Config, run_id: str, show_progress: bool) -> Run:
    workspace = Workspace(config)
    home = tempfile.gettempdir() if files.is_remote(workspace.root) else workspace.root
    log = files.Path(home) / "logs" / f"{run_id}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    with quiet(log, show_progress), workspace.lock(), start_process_early():
        store = open_workspace(config)
        with workspace.editing() as state:
            close_killed_run(store, state.last_run)
            state.last_run = run_id
        record_waiting_changes(store, config)
        save_config(config, workspace.config_of(run_id))
        warm_up()
        from .report.page import write_report
        from .runners.beam import run_on_beam

        try:
            with suppress(DataRefused), allow_imports_from(config.code_paths):
                run_on_beam(config, run_id)
        except Exception as error:
            with suppress(OSError):  # The disk may be full.
                traceback.print_exc()
            error.add_note(f"The log is {log}.")
            raise
        result = Run(config, run_id)
        write_report(result)
    return result


def _store_table(table: Any, config: Config) -> str:
    """Keeps a table as a file named by its content, so that lineage and the cache can see it."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    if isinstance(table, list):
        raise InputError("To train on several files, name their folder or a glob.")
    chunks = reading.plan_table(table, config.input)
    reading.refuse_nested_columns(chunks, config.input, config.drop)
    batches = [batch for chunk in chunks for batch in reading.read_cells(chunk)]
    if not batches:
        raise InputError("The table has no rows.")
    pq.write_table(pa.Table.from_batches(batches), sink := pa.BufferOutputStream())
    content = sink.getvalue().to_pybytes()
    path = Workspace(config).root / "inputs" / f"{files.digest(content)[:16]}.parquet"
    files.write(path, content)
    return str(path)
