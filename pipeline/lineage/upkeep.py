"""Promotion, rollback, acceptance, later evaluations and pruning, with their records."""

import json
from typing import TYPE_CHECKING

from ml_metadata import MetadataStore
from ml_metadata.proto import Artifact

from ...components.artifacts import find_released_model
from ...modules.model.card import JUDGED
from ...modules.registry import pushing
from ...modules.registry.releases import Release
from ...modules.registry.workspace import Workspace
from ...modules.settings.config import Config
from ...modules.support import files
from ...modules.validation.findings import load_findings
from .changes import record_change, record_execution
from .provenance import LATER_EVALUATION, walk_ancestors
from .record import RunRecord
from .runs import list_run_ids
from .store import open_workspace

if TYPE_CHECKING:
    from ...modules.registry.late_labels import Monitoring


def roll_back(config: Config, version: int | None) -> tuple[int, list[int]]:
    """Returns the version now in service, and those that were withdrawn. Needs no database."""
    workspace = Workspace(config)
    with workspace.lock("push"):
        version, withdrawn = workspace.releases.roll_back(version)
    record_change(config, "rollback", version, withdrawn=withdrawn)
    return version, withdrawn


def promote(config: Config, version: int | None) -> int:
    """Returns the version now in service. Needs no database."""
    version = pushing.promote(Workspace(config), version)
    record_change(config, "promotion", version)
    return version


def accept(config: Config) -> list[str]:
    """Adopts the last refused data, and returns lines that say what has changed."""
    from ...modules.registry import accepting

    workspace = Workspace(config)
    found = load_findings(workspace.pending).findings
    lines = accepting.accept(config)
    checks = [f'{f.check} on "{f.column}"' if f.column else f.check for f in found]
    served = max(workspace.releases.versions(), default=0)
    record_change(config, "acceptance", served, accepted=checks)
    return lines


def record_evaluation(
    store: MetadataStore, config: Config, release: Release, found: "Monitoring", report: str
) -> None:
    properties = {
        "version": release.version,
        "rows": found.rows,
        "status": found.status,
        "metrics": json.dumps(found.metrics),
        "sources": json.dumps({"files": [source.model_dump() for source in found.sources]}),
        "report": report,
    }
    record_execution(store, config, LATER_EVALUATION, properties, [("model", release)])


def prune(config: Config, keep: int) -> int:
    """Deletes the files of all but the last `keep` runs and versions. Returns the folders deleted.

    What the served model was made from is kept, and so is every record in ML Metadata.
    """
    workspace = Workspace(config)
    with workspace.lock(), workspace.lock("push"):
        store, releases = open_workspace(config), workspace.releases
        runs, current = (
            [RunRecord(config, name, store) for name in list_run_ids(store, config)],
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
        if current and (model := find_released_model(store, current)):
            needed += walk_ancestors(store, model)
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
