"""Decides whether a blessed model becomes the next version, and publishes or holds it."""

from collections.abc import Callable

from ..dataset.table import TABLE, Table
from ..errors import InputError
from ..settings.gates import ReleaseSettings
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
    settings: ReleaseSettings = ReleaseSettings(),  # noqa: B008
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
        release.acceptance = workspace.acceptance()
        waiting = map(releases.release, releases.versions(releases.held))
        twins = [
            held.version
            for held in waiting
            if (held.digest, held.baseline, held.acceptance)
            == (release.digest, baseline, release.acceptance)
        ]
        manual = settings.approval == "manual"
        if twins and manual:
            return "held", twins[-1]
        if twins:
            return "pushed", _promote(workspace, twins[-1], confirm)
        release.version, release.baseline = releases.next_version(), baseline
        if manual:
            releases.hold(release, model, description, confirm)
            return "held", release.version
        _adopt(workspace, description)
        releases.publish(release, model, description, confirm)
        return "pushed", release.version


def promote(workspace: Workspace, version: int | None) -> int:
    """Puts a held version, by default the newest, in service."""
    with workspace.lock("push") as confirm:
        releases = workspace.releases
        releases.finish_pushes()
        if not (held := releases.versions(releases.held)):
            raise InputError(f"No version is held in {workspace.root}.")
        if (version := version or held[-1]) not in held:
            raise InputError(f"Version {version} is not held. Choose from {held}.")
        served, baseline = max(releases.versions(), default=0), releases.release(version).baseline
        if served not in (baseline, version):  # The second is a promotion that was killed.
            rival = f"version {baseline}" if baseline else "no other model"
            raise InputError(
                f"Version {version} was compared with {rival}, but version {served} is now in "
                "service. Run the pipeline again, to compare with that one."
            )
        if served != version and releases.release(version).acceptance != workspace.acceptance():
            raise InputError(
                f"Version {version} was made before the last `tabrail schema accept`, so it may "
                "not suit the data as it is now. Run the pipeline again, and promote that model."
            )
        return _promote(workspace, version, confirm)


def _promote(workspace: Workspace, version: int, confirm: Callable[[], None]) -> int:
    _adopt(workspace, workspace.releases.records(version))
    workspace.releases.promote(version, confirm)
    return version


def _adopt(workspace: Workspace, description: files.Path) -> None:
    if workspace.schema() is None:
        files.copy(description / SCHEMA, workspace.schema_path)
    workspace.remember(Table.load(description / TABLE))
