"""Finds the model that a command means: a version in a workspace, or a copied version folder."""

from dataclasses import dataclass

from ..errors import InputError
from ..model.card import CARD, Card
from ..settings.config import Config
from .releases import Releases
from .workspace import Workspace


@dataclass(frozen=True)
class Found:
    folder: str
    card: Card
    version: int | None = None  # None for a folder by itself, which has no records.
    records: str | None = None  # The folder that describes the data that it was made from.

    def __str__(self) -> str:
        return f"version {self.version}" if self.version else self.folder


def find_model(config: Config, version: int | None) -> Found:
    """Finds a version, by default the one in service. The workspace may be a model's folder."""
    workspace = Workspace(config)
    if (workspace.root / CARD).exists():
        if version is not None:
            raise InputError(
                f"{workspace.root} is one model, so it has no versions to choose from."
            )
        return Found(str(workspace.root), Card.of(workspace.root))
    workspace.require()
    return find_version(workspace.releases, version)


def find_version(releases: Releases, version: int | None) -> Found:
    version = releases.require_current().version if version is None else version
    folder = releases.find(version)
    return Found(str(folder), Card.of(folder), version, str(releases.records(version)))
