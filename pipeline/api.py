"""The Python interface. The command line is a thin layer over it."""

import os
import tempfile
import traceback
from contextlib import suppress
from typing import Any

from ..modules import reading
from ..modules.errors import DataRefused, InputError
from ..modules.model.fresh_process import started_early
from ..modules.registry.finding import find_version
from ..modules.registry.workspace import Workspace
from ..modules.settings.config import Config
from ..modules.support import files
from ..modules.support.logs import quiet
from .config import EXAMPLE, amended
from .lineage.record import RunRecord
from .lineage.runs import close_killed_run, new_run_id
from .lineage.store import open_workspace, pipeline_name
from .lineage.upkeep import record_changes
from .model import Model
from .notifying import notify_of_error, notify_of_run
from .preflight import checked, completed
from .report.drawing import warm_up


class Run(RunRecord):
    """What `run` returns. In a notebook it shows itself as the report."""

    def predict(self, data: Any, *, allow_skew: bool = False) -> Any:
        """`prediction` and `probability_<class>` for a DataFrame, an Arrow table or a path."""
        if self.model is None:
            raise InputError(f"This run has no model in service. {self.verdict}")
        found = find_version(self.workspace.releases, int(files.Path(self.model).name))
        return Model(found, self.config).predict(data, allow_skew=allow_skew)

    def _repr_html_(self) -> str:
        from .report.page import run_fragment

        return run_fragment(self)


def create_pipeline(config: Config, name: str | None = None) -> Any:
    """The TFX pipeline, for a runner of your own. It creates the workspace if that is new."""
    from .graph import build_pipeline

    open_workspace(config := completed(config))
    return build_pipeline(config, name or pipeline_name(config))


def run(
    data: Any = None, config: Config | None = None, *, show_progress: bool = True, **settings: Any
) -> Run:
    """Runs the pipeline on a path, a DataFrame or an Arrow table.

    `settings` are the config's keys, such as `label="income"`. A run that a gate stops is returned
    like any other, with its `status`. Bad input raises `InputError`.
    """
    if isinstance(data, Config):
        data, config = None, data
    if data is None and config is None and not {"data", "label"} & set(settings):
        settings = EXAMPLE | settings
    test_data = settings.pop("test_data", None)
    config = amended((config.model_dump(exclude_unset=True) if config else {}) | settings)
    for key, given in ("data", data), ("test_data", test_data):
        if given is not None:
            path = (
                os.fspath(given) if isinstance(given, str | os.PathLike) else _stored(given, config)
            )
            config = config.model_copy(update={key: path})
    try:
        result = _run_checked(checked(config), show_progress)
    except Exception as error:
        with quiet():
            notify_of_error(config.anchored(), error, getattr(error, "__notes__", []))
        raise
    with quiet():
        notify_of_run(result)
    return result


def _run_checked(config: Config, show_progress: bool) -> Run:
    run_id = new_run_id()
    workspace = Workspace(config)
    logs = (
        files.Path(tempfile.gettempdir() if files.is_remote(workspace.root) else workspace.root)
        / "logs"
    )
    logs.mkdir(parents=True, exist_ok=True)
    with quiet(logs / f"{run_id}.log", show_progress), workspace.lock(), started_early():
        store = open_workspace(config)
        with workspace.editing() as state:
            state.last_run = run_id
        close_killed_run(store, config)
        record_changes(store, workspace)
        warm_up()
        from .report.page import write_report
        from .runners.beam import run_on_beam

        try:
            with suppress(DataRefused):
                run_on_beam(config, run_id)
        except Exception as error:
            with suppress(Exception):  # The first error is the one to tell, a full disk say.
                traceback.print_exc()
                write_report(Run(config, run_id), str(error))
            error.add_note(f"The log is {logs / run_id}.log.")
            raise
        result = Run(config, run_id)
        write_report(result)
    return result


def _stored(table: Any, config: Config) -> str:
    """Keeps a table as a file named by its content, so that lineage and the cache can see it."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    chunks = reading.plan_table(table, config.input)
    reading.refuse_nested_columns(chunks, config.input, config.drop)
    batches = [batch for chunk in chunks for batch in reading.cells(chunk)]
    if not batches:
        raise InputError("The table has no rows.")
    pq.write_table(pa.Table.from_batches(batches), sink := pa.BufferOutputStream())
    content = sink.getvalue().to_pybytes()
    path = Workspace(config).root / "inputs" / f"{files.digest(content)[:16]}.parquet"
    files.write(path, content)
    return str(path)
