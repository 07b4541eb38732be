"""The Python interface. The command line is a thin layer over it."""

import os
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from ..modules import files, reading
from ..modules.errors import DataRefused, InputError
from ..modules.quiet import quiet
from ..modules.serving.card import Card
from ..modules.serving.fresh_process import started_early
from ..modules.settings.config import Config
from ..modules.store.workspace import Workspace
from .config import EXAMPLE, amended
from .preflight import checked, chunks_of
from .record import Run
from .session import new_run_id, session

if TYPE_CHECKING:
    from ..modules.parallel import Beam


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
    config = amended((config.model_dump(exclude_unset=True) if config else {}) | settings)
    if data is not None:
        path = os.fspath(data) if isinstance(data, str | os.PathLike) else _stored(data, config)
        config = config.model_copy(update={"data": path})
    config, run_id = checked(config), new_run_id()

    root = Workspace(config).root
    logs = files.Path(tempfile.gettempdir() if files.is_remote(root) else root) / "logs"
    logs.mkdir(parents=True, exist_ok=True)
    with quiet(logs / f"{run_id}.log", show_progress), session(config, run_id), started_early():
        from .report.charts import warm_up

        warm_up()
        from .beam_runner import run_on_beam
        from .graph import create_pipeline
        from .report.page import write_report

        try:
            with suppress(DataRefused):
                run_on_beam(create_pipeline(config), run_id)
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

    batches = [
        batch for chunk in reading.plan_table(table, config.input) for batch in reading.cells(chunk)
    ]
    if not batches:
        raise InputError("The table has no rows.")
    pq.write_table(pa.Table.from_batches(batches), sink := pa.BufferOutputStream())
    content = sink.getvalue().to_pybytes()
    path = Workspace(config).root / "inputs" / f"{files.digest(content)[:16]}.parquet"
    files.write(path, content)
    return str(path)


@contextmanager
def scratch_beam(config: Config) -> Iterator["Beam"]:
    """For work outside a pipeline. Other machines' workers reach only the workspace."""
    from ..modules.parallel import Beam

    with ExitStack() as stack:
        if config.beam.args:
            folder = Workspace(config).root / "scratch" / new_run_id()
            stack.callback(folder.rmtree, missing_ok=True)
        else:
            folder = files.Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tabrail-")))
        yield Beam(config.beam.args, str(folder))


def predict(data: Any, model: str) -> Any:
    import pandas as pd

    from ..modules.serving.inference import predict_files

    card = Card.of(model)
    is_path = isinstance(data, str | os.PathLike)
    chunks = (
        chunks_of(os.fspath(data), card.input) if is_path else reading.plan_table(data, card.input)
    )
    with quiet(), scratch_beam(Config()) as beam:
        predict_files(chunks, model, output := f"{beam.scratch}/all.parquet", card.input, beam)
        frame = pd.read_parquet(output).iloc[:, -1 - len(card.label.classes) :]
    return frame.set_axis(data.index) if isinstance(data, pd.DataFrame) else frame
