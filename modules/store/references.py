"""The data that new data is compared with, and the data that waits to be accepted."""

from dataclasses import dataclass

from tensorflow_metadata.proto.v0.statistics_pb2 import DatasetFeatureStatisticsList as Statistics

from .. import files
from ..files import Path
from ..tables.roles import NOT_IN_SCHEMA
from ..tables.table import Table
from .releases import STATISTICS, TABLE
from .workspace import Workspace


@dataclass(frozen=True)
class Described:
    table: Table
    statistics: Statistics

    def as_normal(self) -> "Described":
        """The same data, once its new columns and classes are accepted."""
        table = self.table.model_copy(deep=True)
        table.left_out = {name: why for name, why in table.left_out.items() if why != NOT_IN_SCHEMA}
        label = table.target
        label.classes, label.strays = label.classes + label.strays, []
        return Described(table, self.statistics)

    def save(self, folder: Path) -> None:
        files.write(folder / STATISTICS, self.statistics.SerializeToString())
        files.save(folder / TABLE, self.table)


def _load(folder: Path) -> Described | None:
    if not (folder / TABLE).exists():
        return None
    statistics = Statistics.FromString((folder / STATISTICS).read_bytes())
    return Described(files.load(folder / TABLE, Table), statistics)


def reference(workspace: Workspace) -> Described | None:
    """The data behind the model in service, unless other data has been accepted since."""
    release = workspace.releases.current()
    behind = _load(workspace.releases.records(release.version)) if release else None
    return _load(accepted_folder(workspace)) or behind


def accepted_folder(workspace: Workspace) -> Path:
    """Accepted data holds until the next push or rollback."""
    releases = workspace.releases
    newest, served = releases.next_version() - 1, max(releases.versions(), default=0)
    return workspace.root / "accepted" / f"{served}-of-{newest}"


def pending(workspace: Workspace) -> Described | None:
    return _load(workspace.root / "pending")


def set_pending(workspace: Workspace, data: Described | None) -> None:
    (workspace.root / "pending" / TABLE).unlink(missing_ok=True)
    if data:
        data.save(workspace.root / "pending")
