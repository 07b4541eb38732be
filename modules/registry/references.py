"""The data that new data is compared with, and the data that waits to be accepted."""

from ..dataset.table import TABLE
from ..support.files import Path
from ..validation.described import Described
from .workspace import Workspace


def reference(workspace: Workspace) -> Described | None:
    """The data behind the model in service, unless other data has been accepted since."""
    release = workspace.releases.current()
    behind = Described.load(workspace.releases.records(release.version)) if release else None
    return Described.load(accepted_folder(workspace)) or behind


def accepted_folder(workspace: Workspace) -> Path:
    """Accepted data holds until the next push or rollback."""
    releases = workspace.releases
    served = max(releases.versions(), default=0)
    newest = max([served, *releases.versions(releases.withdrawn)])
    return workspace.root / "accepted" / f"{served}-of-{newest}"


def pending(workspace: Workspace) -> Described | None:
    return Described.load(workspace.root / "pending")


def set_pending(workspace: Workspace, data: Described | None) -> None:
    (workspace.root / "pending" / TABLE).unlink(missing_ok=True)
    if data:
        data.save(workspace.root / "pending")
