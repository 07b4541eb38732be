"""What a run needs to know of its workspace, as it stood at one moment."""

from typing import Self

from google.protobuf import text_format
from pydantic import BaseModel
from tensorflow_metadata.proto.v0 import schema_pb2

from ..dataset.rereading import list_reread_columns
from ..dataset.row_reading import Origins
from ..dataset.sources import Sources
from ..dataset.table import TABLE, Contract
from ..evaluation.baseline import Baseline
from ..settings.config import Config
from ..support import files
from ..validation.described import Described
from ..validation.findings import FINDINGS, Findings, load_findings
from ..validation.schema_file import format_schema
from .releases import Release, Releases
from .workspace import Workspace

SNAPSHOT = "snapshot.json"


class Snapshot(BaseModel):
    """It names releases by their numbers, since the records of a release never change."""

    root: str
    versions: list[int]  # Those in `serving/`, from the oldest. The last is in service.
    schema_text: str | None
    contract: Contract
    dropped: list[str]
    origin: str
    origin_contract: Contract
    accepted: str | None  # The folder of the data that has been accepted since the last push.
    pending: str  # The folder in which refused data waits to be accepted.

    @classmethod
    def take(cls, config: Config) -> Self:
        workspace = Workspace(config)
        workspace.require_fit(config)
        state, schema, accepted = workspace.state(), workspace.schema(), workspace.accepted_folder()
        return cls(
            root=str(workspace.root),
            versions=workspace.releases.versions(),
            schema_text=format_schema(schema) if schema else None,
            contract=workspace.contract(),
            dropped=state.dropped,
            origin=state.origin,
            origin_contract=state.origin_contract,
            accepted=str(accepted) if accepted.exists() else None,
            pending=str(workspace.pending),
        )

    @property
    def releases(self) -> Releases:
        return Releases(files.Path(self.root))

    def current(self) -> Release | None:
        return self.releases.release(self.versions[-1]) if self.versions else None

    def parse_schema(self) -> schema_pb2.Schema | None:
        text = self.schema_text
        return None if text is None else text_format.Parse(text, schema_pb2.Schema())

    def contract_for(self, origin: str, config: Config) -> Contract:
        """Returns the contract to read some data under.

        A contract that was drawn from that very data would change nothing, so the data keeps the
        one that it was first read under, and a second run finds it in the cache.
        """
        if self.origin == files.digest(origin, self.contract.model_dump_json()):
            return self.origin_contract
        if not (current := self.current()):
            return self.contract
        table = self.releases.table(current.version)
        reread = sorted({*self.contract.reread, *list_reread_columns(table, config)})
        served = {"reread": reread, "served": current.digest, "served_split": table.split}
        return self.contract.model_copy(update=served)

    def origins(self, sources: Sources) -> Origins:
        if not self.versions:
            return Origins(set(sources.test))
        record = self.releases.row_record(self.versions[-1])
        return Origins(set(sources.test), sources.among(record.table), record)

    def reference(self) -> Described | None:
        """Loads the data behind the model in service, unless other data has been accepted since."""
        if self.accepted and (accepted := Described.load(files.Path(self.accepted))):
            return accepted
        return self.served_data()

    def served_data(self) -> Described | None:
        return Described.load(self.releases.records(self.versions[-1])) if self.versions else None

    def accepted_findings(self) -> Findings:
        """Returns all that `schema accept` has cleared since the last push."""
        return load_findings(files.Path(self.accepted)) if self.accepted else Findings(findings=[])

    def baseline(self, version: int) -> Baseline:
        releases = self.releases
        return Baseline(
            version,
            str(releases.model(version)),
            releases.row_record(version),
            releases.judged_model(version),
            releases.release(version).agreement,
        )

    def rivals(self, digest: str, tolerance: float) -> list[int]:
        """Lists the version in service, then the best since the last accepted change if another.

        A change is accepted by `schema accept`, or by one push under a higher `tolerance`. The
        model in service itself, known by its `digest`, keeps the rivals that it had.
        """
        if not (current := self.current()):
            return []
        if current.digest == digest:
            return [version for version in current.compared_with if version in self.versions]
        accepted = self.accepted or tolerance < current.tolerance
        if current.best and current.best in self.versions and not accepted:
            return [current.version, current.best]
        return [current.version]

    def set_pending(self, data: Described | None, found: Findings | None = None) -> None:
        """Leaves refused data for `schema accept`, or clears what an earlier run left."""
        (files.Path(self.pending) / TABLE).unlink(missing_ok=True)
        if data and found:
            files.save(files.Path(self.pending) / FINDINGS, found)
            data.save(files.Path(self.pending))
