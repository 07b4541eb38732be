"""The releases that new data and a new model are measured against."""

from ..dataset.fingerprints import RowRecord
from ..dataset.recipe import Origins
from ..dataset.sources import Sources
from ..evaluation.baseline import Baseline
from .references import accepted_folder
from .releases import Releases
from .workspace import Workspace


def baseline(releases: Releases, version: int) -> Baseline:
    return Baseline(
        version,
        str(releases.model(version)),
        releases.table(version),
        releases.fingerprints(version),
    )


def rivals(workspace: Workspace, digest: str, tolerance: float) -> list[int]:
    """The version in service, then the best one since the last accepted change if that is another.

    A change is accepted by `schema accept`, or by one push under a higher `tolerance`. The model
    in service itself keeps the rivals that it had.
    """
    current, versions = workspace.releases.current(), workspace.releases.versions()
    if current is None:
        return []
    if current.digest == digest:
        earlier = versions[-2:-1] if current.compared_with is None else current.compared_with
        return [version for version in earlier if version in versions]
    accepted = accepted_folder(workspace).exists() or tolerance < current.tolerance
    return [current.version, *([current.best] if current.best in versions and not accepted else [])]


def origins(releases: Releases, sources: Sources) -> Origins:
    if (current := releases.current()) is None:
        return Origins(set(sources.test))
    table, folder = releases.table(current.version), releases.fingerprints(current.version)
    return Origins(
        set(sources.test), sources.among(table), RowRecord(table, folder) if folder else None
    )
