"""Finds a workspace's runs in ML Metadata."""

import uuid
from datetime import datetime

from ml_metadata import MetadataStore
from ml_metadata.proto import Context, ContextType, Execution, ParentContext

from ...modules.errors import InputError, suggest_name
from ...modules.registry.workspace import Workspace
from ...modules.settings.config import Config
from ...modules.support import files
from .record import RunRecord
from .store import find_pipeline_name, open_store


def make_run_id() -> str:
    return f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"


def list_run_ids(store: MetadataStore, config: Config) -> list[str]:
    """This workspace's runs, from the oldest."""
    name = find_pipeline_name(config)
    if config.metadata is None:
        runs = store.get_contexts_by_type("pipeline_run")
    else:  # Other workspaces may share the database.
        pipeline = store.get_context_by_type_and_name("pipeline", name)
        runs = store.get_children_contexts_by_context(pipeline.id) if pipeline else []
    # InteractiveContext records each cell as a run, under a name that starts with the pipeline's.
    runs = [run for run in runs if not run.name.startswith(f"{name}.")]
    return [run.name for run in sorted(runs, key=lambda context: context.id)]


def find_run(config: Config, wanted: str | None = None) -> RunRecord:
    """The run whose id starts with `wanted`, or the latest."""
    Workspace(config).require()
    store = open_store(config)
    ids = list_run_ids(store, config)
    if matching := [run_id for run_id in ids if run_id.startswith(wanted or "")]:
        return RunRecord(config, matching[-1], store)
    if not wanted:
        raise InputError("There are no runs yet.")
    raise InputError(f'There is no run "{wanted}".{suggest_name(wanted, ids)}')


def close_killed_run(store: MetadataStore, run_id: str) -> None:
    """Marks the steps that a dead run has left running as failed. Needs the `run` lock."""
    context = store.get_context_by_type_and_name("pipeline_run", run_id)
    for execution in store.get_executions_by_context(context.id) if context else []:
        if execution.last_known_state == Execution.RUNNING:
            execution.last_known_state = Execution.FAILED
            store.put_executions([execution])


def record_failure(config: Config, run_id: str, message: str) -> RunRecord:
    """Keeps a run's error, and lists the run even if it has failed before its first step."""
    store = open_store(config)
    run = _find_or_add_context(store, "pipeline_run", run_id)
    pipeline = _find_or_add_context(store, "pipeline", find_pipeline_name(config))
    if not store.get_parent_contexts_by_context(run):
        store.put_parent_contexts([ParentContext(child_id=run, parent_id=pipeline)])
    files.write(Workspace(config).error_of(run_id), message)
    return RunRecord(config, run_id, store)


def _find_or_add_context(store: MetadataStore, type_name: str, name: str) -> int:
    if found := store.get_context_by_type_and_name(type_name, name):
        return found.id
    kind = store.put_context_type(ContextType(name=type_name), can_omit_fields=True)
    return store.put_contexts([Context(type_id=kind, name=name)])[0]
