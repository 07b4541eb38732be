"""Numbered model versions. The highest in `serving/` is in service, as in TensorFlow Serving."""

from collections.abc import Callable

from pydantic import Field

from ..dataset.file_sample import FILE_SAMPLE
from ..dataset.fingerprints import RowRecord
from ..dataset.table import FINGERPRINTS, TABLE, Table
from ..errors import InputError
from ..evaluation.result import EVALUATION, Evaluation
from ..model.card import GRAPH, JUDGED, SAVED_MODEL, Card
from ..support import files
from ..support.files import Path
from ..support.formats import Stored
from ..validation.described import STATISTICS
from ..validation.schema_file import SCHEMA


class Release(Stored):
    """The record of one version. It lies in `releases/<version>/`, beside those of its data."""

    version: int
    digest: str
    run_id: str
    model_id: int  # In ML Metadata.
    model_uri: str
    baseline: int = 0  # The version that was in service when this one was blessed.
    compared_with: list[int] = []
    best: int | None = None  # The best release since the last accepted change, if it is another.
    tolerance: float = 0  # The model gate's, when this version was blessed.
    acceptance: str = ""  # As `Workspace.acceptance` was when this version was blessed.
    agreement: float = 1  # See `Evaluation.agreement`.
    evaluation: Evaluation | None = Field(None, exclude=True)  # It is kept in a file of its own.


class Releases:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.serving, self.withdrawn = root / "serving", root / "withdrawn"
        self.held = root / "held"

    def versions(self, folder: Path | None = None) -> list[int]:
        """The whole versions in `serving/`, or in another folder, from the oldest."""
        found = files.list_children(folder or self.serving)
        return sorted(int(p.name) for p in found if p.name.isdecimal() and (p / GRAPH).exists())

    def current(self) -> Release | None:
        return next(map(self.release, reversed(self.versions())), None)

    def require_current(self) -> Release:
        if (release := self.current()) is None:
            held = self.versions(self.held)
            hint = "Train one with `tabrail run`, or name another --workspace."
            hint = f"Version {held[-1]} waits for `tabrail promote`." if held else hint
            raise InputError(f"{self.root} has no model in service. {hint}")
        return release

    def release(self, version: int) -> Release:
        return Release.load(self.records(version) / "release.json")

    def records(self, version: int) -> Path:
        return self.root / "releases" / str(version)

    def model(self, version: int) -> Path:
        draft = self._draft(version)
        return (
            draft
            if files.is_remote(draft) and (draft / GRAPH).exists()
            else self.serving / str(version)
        )

    def table(self, version: int) -> Table:
        return Table.load(self.records(version) / TABLE)

    def row_record(self, version: int) -> RowRecord:
        folder = self.records(version) / FINGERPRINTS
        return RowRecord(self.table(version), str(folder) if folder.exists() else None)

    def judged_model(self, version: int) -> str | None:
        """Returns the version's model as it was before it learned `test`, if it did."""
        folder = self.records(version) / JUDGED / SAVED_MODEL
        return str(folder) if folder.exists() else None

    def evaluation(self, version: int) -> Evaluation | None:
        """What the model gate found. Older releases have it only in their run's artifacts."""
        path = self.records(version) / EVALUATION
        return files.load(path, Evaluation) if path.exists() else None

    def card(self, version: int) -> Card:
        return Card.of(self.model(version))

    def withdrawn_as(self, digest: str) -> int | None:
        gone = self.versions(self.withdrawn)
        return next((v for v in gone if self.release(v).digest == digest), None)

    def recorded(self) -> list[int]:
        """Every version that was blessed, whether or not its model has been pruned."""
        newest = self.next_version()
        return [v for v in range(1, newest) if (self.records(v) / "release.json").exists()]

    def next_version(self) -> int:
        return max(self.states(), default=0) + 1

    def states(self) -> dict[int, str]:
        """Each version that has a model: in service, replaced, withdrawn or held."""
        served = self.versions()
        return (
            dict.fromkeys(self.versions(self.held), "held")
            | dict.fromkeys(self.versions(self.withdrawn), "withdrawn")
            | dict.fromkeys(served, "replaced")
            | dict.fromkeys(served[-1:], "in service")
        )

    def find(self, version: int) -> Path:
        """The model of a version in any state."""
        if version not in (states := self.states()):
            raise InputError(f"There is no version {version}. Choose from {sorted(states)}.")
        return self._model_in(states[version], version)

    def newest_models(self, count: int) -> list[Path]:
        """Returns the folders of the newest versions, in whatever state they are."""
        return [self._model_in(state, v) for v, state in sorted(self.states().items())[-count:]]

    def _model_in(self, state: str, version: int) -> Path:
        folder = {"held": self.held, "withdrawn": self.withdrawn}.get(state)
        return folder / str(version) if folder else self.model(version)

    def publish(
        self,
        release: Release,
        model: Path,
        description: Path,
        confirm: Callable[[], None] = lambda: None,
    ) -> None:
        """Records a version and, once `confirm` finds the lock still held, puts it in service."""
        self._record(release, description)
        self._install(model, release.version, confirm)

    def hold(
        self, release: Release, model: Path, description: Path, confirm: Callable[[], None]
    ) -> None:
        """Records a version, and puts its model in `held/`."""
        self._record(release, description)
        confirm()
        files.remove(self.held / str(release.version))
        files.copy(model, self.held / str(release.version), last=GRAPH)

    def promote(self, version: int, confirm: Callable[[], None]) -> None:
        if version not in self.versions():
            self._install(self.held / str(version), version, confirm)
        self.discard(version)

    def discard(self, version: int) -> None:
        """Deletes a version from `held/`, its graph first."""
        (self.held / str(version) / GRAPH).unlink()
        files.remove(self.held / str(version))

    def _record(self, release: Release, description: Path) -> None:
        records = self.records(release.version)
        files.remove(records)  # A killed push may have left some.
        for name in TABLE, STATISTICS, FINGERPRINTS, FILE_SAMPLE, SCHEMA:
            files.copy(description / name, records / name)
        if (judged := description / JUDGED / SAVED_MODEL).exists():
            files.copy(judged, records / JUDGED / SAVED_MODEL)
        if release.evaluation:
            files.save(records / EVALUATION, release.evaluation)
        files.save(records / "release.json", release)

    def _install(self, model: Path, version: int, confirm: Callable[[], None]) -> None:
        """An object store cannot rename a folder. There a version starts as its graph alone.

        That holds the weights, so TensorFlow Serving can load it. Until the other files follow,
        `model` gives the whole draft.
        """
        draft, target = self._draft(version), self.serving / str(version)
        files.remove(draft)
        files.copy(model, draft)
        confirm()
        if files.is_remote(target):
            files.copy(draft / GRAPH, target / GRAPH)
            self.finish_pushes()
        else:
            self.serving.mkdir(exist_ok=True)
            draft.rename(target)

    def finish_pushes(self) -> None:
        """Completes a version that has only its graph in `serving/`. Needs the `push` lock."""
        for version in set(self.versions(self.root / ".pushing")) & set(self.versions()):
            if files.is_remote(draft := self._draft(version)):
                files.copy(draft, self.serving / str(version))
                (draft / GRAPH).unlink()
                files.remove(draft)

    def _draft(self, version: int) -> Path:
        return self.root / ".pushing" / str(version)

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
        self.finish_pushes()
        if version in gone and version not in served:
            self._install(self.withdrawn / str(version), version, lambda: None)
        files.remove(self.withdrawn / str(version))
        later = [other for other in served if other > version]
        for other in later:  # From the lowest, so that none of them is served on the way.
            if files.is_remote(self.root):
                files.copy(self.model(other), self.withdrawn / str(other), last=GRAPH)
                self.delete(other)
            else:
                self.withdrawn.mkdir(exist_ok=True)
                files.remove(self.withdrawn / str(other))
                self.model(other).rename(self.withdrawn / str(other))
        return version, later

    def delete(self, version: int) -> None:
        """Takes a version out of `serving/`, by the steps of `_install` in reverse."""
        draft, folder = self._draft(version), self.serving / str(version)
        if files.is_remote(folder):
            files.copy(self.model(version), draft, last=GRAPH)
            for part in (path for path in folder.iterdir() if path.name != GRAPH):
                files.remove(part)
            files.remove(folder)
        else:
            files.remove(draft)
            draft.parent.mkdir(exist_ok=True)
            folder.rename(draft)
        files.remove(draft)
