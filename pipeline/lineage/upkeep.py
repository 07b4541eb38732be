"""Promotion, rollback, later evaluations and pruning, with their records in ML Metadata."""

import json
import time
from typing import TYPE_CHECKING, Any

from ml_metadata import MetadataStore
from ml_metadata.proto import Artifact, Event, Execution, ExecutionType

from ...components.artifacts import released_model
from ...components.properties import as_properties
from ...modules.model.card import JUDGED
from ...modules.registry import pushing
from ...modules.registry.releases import Release
from ...modules.registry.workspace import Workspace
from ...modules.settings.config import Config
from ...modules.support import files
from ...modules.support.logs import progress
from .provenance import LATER_EVALUATION, ancestors
from .record import RunRecord
from .runs import run_ids
from .store import open_store, open_workspace

if TYPE_CHECKING:
    from ...modules.registry.monitoring import Monitoring


def roll_back(config: Config, version: int | None) -> tuple[int, list[int]]:
    """Returns the version now in service, and those that were withdrawn. Needs no database."""
    workspace = Workspace(config)
    with workspace.lock("push"):
        change = workspace.releases.roll_back(version)
    _note(config, "rollback", change)
    return change


def promote(config: Config, version: int | None) -> int:
    """Returns the version now in service. Needs no database."""
    version = pushing.promote(Workspace(config), version)
    _note(config, "promotion", (version, []))
    return version


def _note(config: Config, kind: str, change: tuple[int, list[int]]) -> None:
    workspace = Workspace(config)
    try:
        files.write(workspace.root / f"{kind}s" / f"{time.time_ns()}.json", json.dumps(change))
        record_changes(open_store(config), workspace)
    except Exception as error:
        progress.warning(f"The {kind} is done, but is not in the lineage yet. {error}")


def record_changes(store: MetadataStore, workspace: Workspace) -> None:
    """Moves what waits in `promotions/` and `rollbacks/` into ML Metadata."""
    for kind, role in ("promotion", "promoted"), ("rollback", "restored"):
        for waiting in sorted((workspace.root / f"{kind}s").glob("*.json")):
            version, withdrawn = json.loads(waiting.read_text())
            properties = {f"{role}_version": version, "withdrawn_versions": str(withdrawn)}
            roles = {version: role} | dict.fromkeys(withdrawn, "withdrawn")
            inputs = [(roles[number], workspace.releases.release(number)) for number in roles]
            _record(store, f"tabrail.{kind.capitalize()}", properties, inputs)
            waiting.unlink()


def record_evaluation(
    store: MetadataStore, release: Release, found: "Monitoring", report: str
) -> None:
    sources = {"files": [source.model_dump() for source in found.sources]}
    texts = {"metrics": json.dumps(found.metrics), "sources": json.dumps(sources), "report": report}
    properties: dict[str, Any] = {
        "version": release.version,
        "rows": found.rows,
        "status": found.status,
    }
    for name, text in texts.items():
        properties |= as_properties(name, text)
    _record(store, LATER_EVALUATION, properties, [("model", release)])


def _record(
    store: MetadataStore, name: str, properties: dict[str, Any], inputs: list[tuple[str, Release]]
) -> None:
    kind = store.put_execution_type(ExecutionType(name=name))
    values = {
        k: {"int_value" if isinstance(v, int) else "string_value": v} for k, v in properties.items()
    }
    execution = Execution(
        type_id=kind, last_known_state=Execution.COMPLETE, custom_properties=values
    )
    events = [
        (
            None,
            Event(
                type=Event.INPUT,
                artifact_id=model.id,
                path={"steps": [{"key": role}, {"index": release.version}]},
            ),
        )
        for role, release in inputs
        if (model := released_model(store, release))
    ]
    store.put_execution(execution, events, None)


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
        for version in (held := releases.versions(releases.held)[:-keep]):
            releases.discard(version)
        for version in [*versions, *held]:
            files.remove(releases.records(version) / JUDGED)
    return len(folders) + len(versions) + len(held)
