"""Decides whether a blessed model becomes the next version, and publishes it."""

from ..dataset.table import TABLE, Table
from ..support import files
from ..validation.schema_file import SCHEMA
from .releases import Release
from .workspace import Workspace


def push(
    workspace: Workspace,
    release: Release,
    model: files.Path,
    description: files.Path,
    baseline: int,
) -> tuple[str, int | None]:
    """The outcome, and the version that holds this model.

    `baseline` is the version that it was compared with, or 0. `release` has no version yet.
    """
    with workspace.lock("push") as confirm:
        releases = workspace.releases
        releases.finish_pushes()
        current = releases.current()
        if current and current.digest == release.digest:
            return "up_to_date", current.version
        if withdrawn := releases.withdrawn_as(release.digest):
            return "withdrawn", withdrawn
        if baseline != (current.version if current else 0):
            return "overtaken", None
        if workspace.schema() is None:
            files.copy(description / SCHEMA, workspace.schema_path)
        workspace.remember(files.load(description / TABLE, Table))
        release.version = releases.next_version()
        releases.publish(release, model, description, confirm)
        return "pushed", release.version
