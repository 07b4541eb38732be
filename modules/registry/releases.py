"""Numbered model versions. The highest in `serving/` is in service, as in TensorFlow Serving."""

from pydantic import BaseModel

from ..dataset.file_sample import FILE_SAMPLE
from ..dataset.table import FINGERPRINTS, TABLE, Table
from ..errors import InputError
from ..model.card import GRAPH, Card
from ..support import files
from ..support.files import Path
from ..validation.described import STATISTICS


class Release(BaseModel):
    """Kept in `releases/<version>/`, beside its data's table, statistics and fingerprints."""

    version: int
    digest: str
    run_id: str
    model_id: int  # In ML Metadata.
    model_uri: str
    compared_with: list[int] | None = None
    best: int | None = None  # The best release since the last accepted change, if it is another.
    tolerance: float = 0  # That the model gate had.


class Releases:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.serving, self.withdrawn = root / "serving", root / "withdrawn"

    def versions(self, folder: Path | None = None) -> list[int]:
        """The whole versions in `serving/`, or in another folder, from the oldest."""
        folder = folder or self.serving
        found = folder.iterdir() if folder.exists() else []
        return sorted(int(p.name) for p in found if p.name.isdecimal() and (p / GRAPH).exists())

    def current(self) -> Release | None:
        return next(map(self.release, reversed(self.versions())), None)

    def require_current(self) -> Release:
        if (release := self.current()) is None:
            raise InputError(
                f"{self.root} has no model in service. Train one with `tabrail run`, or name "
                "another --workspace."
            )
        return release

    def release(self, version: int) -> Release:
        return files.load(self.records(version) / "release.json", Release)

    def records(self, version: int) -> Path:
        return self.root / "releases" / str(version)

    def model(self, version: int) -> Path:
        return self.serving / str(version)

    def table(self, version: int) -> Table:
        return files.load(self.records(version) / TABLE, Table)

    def fingerprints(self, version: int) -> str | None:
        return str(folder) if (folder := self.records(version) / FINGERPRINTS).exists() else None

    def card(self, version: int) -> Card:
        return Card.of(self.model(version))

    def withdrawn_as(self, digest: str) -> int | None:
        gone = self.versions(self.withdrawn)
        return next((v for v in gone if self.release(v).digest == digest), None)

    def recorded(self) -> list[int]:
        """Every version that was pushed, whether its model is served, withdrawn or pruned."""
        newest = self.next_version()
        return [v for v in range(1, newest) if (self.records(v) / "release.json").exists()]

    def next_version(self) -> int:
        return max([0, *self.versions(), *self.versions(self.withdrawn)]) + 1

    def publish(self, release: Release, model: Path, description: Path) -> None:
        """The version appears whole or not at all, and after its records."""
        records, draft = self.records(release.version), self.root / ".pushing"
        for left_by_a_kill in records, draft:
            files.remove(left_by_a_kill)
        for name in TABLE, STATISTICS, FINGERPRINTS, FILE_SAMPLE:
            files.copy(description / name, records / name)
        files.save(records / "release.json", release)
        files.copy(model, draft)
        _move(draft, self.model(release.version))

    def roll_back(self, version: int | None) -> tuple[int, list[int]]:
        """Puts `version`, or the previous one, in service. Returns it and the withdrawn ones."""
        self.require_current()
        served, gone = self.versions(), self.versions(self.withdrawn)
        if version is None and len(served) < 2:
            raise InputError(
                f"Version {served[-1]} is the only one, so there is none to return to."
            )
        version = served[-2] if version is None else version
        if version not in served + gone:
            raise InputError(f"There is no version {version}. Choose from {sorted(served + gone)}.")
        if version in gone:
            _move(self.withdrawn / str(version), self.model(version))
        later = [other for other in served if other > version]
        for other in later:  # From the lowest, so that none of them is served on the way.
            _move(self.model(other), self.withdrawn / str(other))
        return version, later


def delete(folder: Path) -> None:
    """Without its graph, what is left of a model is no version."""
    (folder / GRAPH).unlink(missing_ok=True)
    files.remove(folder)


def _move(source: Path, target: Path) -> None:
    if files.is_remote(source):  # No atomic rename there.
        files.copy(source, target, last=GRAPH)
        delete(source)
    else:
        target.parent.mkdir(exist_ok=True)
        source.rename(target)
