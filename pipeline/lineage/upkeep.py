"""Rollback and pruning, with their records in ML Metadata."""

import json
import time

from ml_metadata import MetadataStore
from ml_metadata.proto import Artifact, Event, Execution, ExecutionType

from ...components.artifacts import released_model
from ...modules.registry.workspace import Workspace
from ...modules.settings.config import Config
from ...modules.support import files
from ...modules.support.logs import progress
from .provenance import ancestors
from .record import RunRecord
from .runs import run_ids
from .store import open_store, open_workspace


def roll_back(config: Config, version: int | None) -> tuple[int, list[int]]:
    """Returns the version now in service, and those that were withdrawn. Needs no database."""
    workspace = Workspace(config)
    with workspace.lock("push"):
        change = workspace.releases.roll_back(version)
    try:
        files.write(workspace.root / "rollbacks" / f"{time.time_ns()}.json", json.dumps(change))
        record_rollbacks(open_store(config), workspace)
    except Exception as error:
        progress.warning(f"The rollback is done, but is not in the lineage yet. {error}")
    return change


def record_rollbacks(store: MetadataStore, workspace: Workspace) -> None:
    """Moves the rollbacks that wait in `rollbacks/` into ML Metadata."""
    for waiting in sorted((workspace.root / "rollbacks").glob("*.json")):
        version, withdrawn = json.loads(waiting.read_text())
        kind = store.put_execution_type(ExecutionType(name="tabrail.Rollback"))
        execution = Execution(type_id=kind, last_known_state=Execution.COMPLETE)
        execution.custom_properties["restored_version"].int_value = version
        execution.custom_properties["withdrawn_versions"].string_value = str(withdrawn)
        inputs = []
        for number in version, *withdrawn:
            steps = [{"key": "restored" if number == version else "withdrawn"}, {"index": number}]
            if model := released_model(store, workspace.releases.release(number)):
                inputs.append(
                    (None, Event(type=Event.INPUT, artifact_id=model.id, path={"steps": steps}))
                )
        store.put_execution(execution, inputs, None)
        waiting.unlink()


def prune(config: Config, keep: int) -> int:
    """Deletes the files of all but the last `keep` runs and versions. Returns the folders deleted.

    What the served model was made from is kept, and so is every record in ML Metadata.
    """
    workspace = Workspace(config)
    with workspace.lock(), workspace.lock("push"):
        store, releases = open_workspace(config), workspace.releases
        runs, current = (
            [RunRecord(config, name, store) for name in run_ids(store, config)],
            releases.current(),
        )
        kept = [
            r
            for r in runs
            if r in runs[-keep:]
            or r.status == "running"
            or r.run_id == (current and current.run_id)
        ]
        needed = [
            item for run in kept for step in run.steps.values() for item in step.outputs.values()
        ]
        if current and (model := released_model(store, current)):
            needed += ancestors(store, model)
        # Only what a recorded run has left is deleted. A folder is named by its execution's id.
        steps = [(run, step) for run in runs for step in run.steps.values()]
        old = {str(step.execution.id) for run, step in steps if run not in kept}
        old -= {item.uri.rpartition("/")[2] for item in needed}
        folders = [path for path in workspace.artifacts.glob("*/*/*") if path.name in old]
        for folder in folders:
            for artifact in store.get_artifacts_by_uri(str(folder)):
                artifact.state = Artifact.DELETED
                store.put_artifacts([artifact])
            files.remove(folder)
        best = current and current.best  # The model gate still compares with it.
        versions = [version for version in releases.versions()[:-keep] if version != best]
        for version in versions:
            releases.delete(version)
    return len(folders) + len(versions)
