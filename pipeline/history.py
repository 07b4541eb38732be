"""Finds a workspace's runs in ML Metadata."""

from ml_metadata import MetadataStore
from ml_metadata.proto import Context

from ..modules.errors import InputError, did_you_mean
from ..modules.settings.config import Config
from ..modules.store.workspace import Workspace
from .metadata import open_store, pipeline_name
from .record import Run


def run_ids(store: MetadataStore, config: Config) -> list[str]:
    """This workspace's runs, from the oldest."""
    name = pipeline_name(config)
    runs = sorted(store.get_contexts_by_type("pipeline_run"), key=lambda context: context.id)
    # InteractiveContext records each cell as a run, under a name that starts with the pipeline's.
    runs = [run for run in runs if not run.name.startswith(f"{name}.")]
    if config.metadata is None:
        return [run.name for run in runs]

    def executions(context: Context | None) -> set[int]:
        return {e.id for e in store.get_executions_by_context(context.id)} if context else set()

    ours = executions(store.get_context_by_type_and_name("pipeline", name))
    return [run.name for run in runs if ours & executions(run)]


def find_run(config: Config, wanted: str | None = None) -> Run:
    """The run whose id starts with `wanted`, or the latest."""
    Workspace(config).require()
    store = open_store(config)
    ids = run_ids(store, config)
    if matching := [run_id for run_id in ids if run_id.startswith(wanted or "")]:
        return Run(config, matching[-1], store)
    if not wanted:
        raise InputError("There are no runs yet.")
    raise InputError(f'There is no run "{wanted}".{did_you_mean(wanted, ids)}')
