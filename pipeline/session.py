"""What surrounds every local run, whichever runner takes it."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from ml_metadata.proto import Execution

from ..modules.settings.config import Config
from ..modules.store.workspace import Workspace
from .history import run_ids
from .metadata import open_store
from .record import CLUSTER_PREFIX


def new_run_id() -> str:
    return f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"


@contextmanager
def session(config: Config, run_id: str) -> Iterator[None]:
    """Holds the workspace, after marking what a killed run left behind as failed."""
    workspace = Workspace(config)
    with workspace.lock():
        workspace.update()
        store = open_store(config)
        workspace.update(metadata=config.metadata, last_run=run_id)
        local = [name for name in run_ids(store, config) if not name.startswith(CLUSTER_PREFIX)]
        for dead in local[-1:]:
            context = store.get_context_by_type_and_name("pipeline_run", dead)
            for execution in store.get_executions_by_context(context.id):
                if execution.last_known_state == Execution.RUNNING:
                    execution.last_known_state = Execution.FAILED
                    store.put_executions([execution])
        yield
