"""The workspace folder, and the contract that it keeps."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from tensorflow_metadata.proto.v0 import schema_pb2

from ..dataset.roles import DROPPED
from ..dataset.table import TABLE, Contract, Table
from ..errors import InputError, normalise_name
from ..settings.config import Config
from ..support import files
from ..support.formats import Stored
from ..support.locks import hold_lock, is_locked
from ..support.logs import progress
from ..validation.schema_file import as_column, list_active_features, read_schema
from .releases import Releases


class State(Stored):
    """The content of workspace.json. The contract's columns are in the schema instead."""

    contract: Contract = Contract()
    dropped: list[str] = []
    reading: dict[str, str] = {}  # Settings of `input` that hold unless the config has its own.
    metadata: str | None = None  # The database's URL, for commands that are given no config.
    root: str = ""  # Where the workspace was when ML Metadata last recorded its artifacts.
    name: str = ""  # Of its pipeline.
    last_run: str = ""
    origin: str = ""  # Digest of the data that was last pushed, and of the contract that it left.
    origin_contract: Contract = Contract()  # What that data was read under.


class Workspace:
    def __init__(self, config: Config) -> None:
        config = config.anchored()
        self.root = files.Path(config.workspace)
        self.schema_path = files.Path(config.schema_file or self.root / "schema.pbtxt")
        self.artifacts = self.root / "artifacts"
        self.pending = self.root / "pending"
        self.reports = self.root / "reports"
        self.releases = Releases(self.root)
        self._state_path = self.root / "workspace.json"

    def exists(self) -> bool:
        return self._state_path.exists()

    def require(self) -> None:
        if not self.exists():
            beside = [path.parent.name for path in self.root.parent.glob("*/workspace.json")]
            hint = (
                f" Did you mean --workspace {beside[0]}?" if beside else " `tabrail run` makes one."
            )
            raise InputError(f"{self.root} is not a workspace.{hint}")

    @contextmanager
    def editing(self) -> Iterator[State]:
        """Gives the state to change, under its lock, and saves it. That creates a new workspace."""
        with self.lock("state"):
            yield (state := self.state())
            files.save(self._state_path, state)

    def lock(self, name: str = "run") -> AbstractContextManager[Callable[[], None]]:
        message = f"Waiting for another {name} in {self.root} to finish"
        return hold_lock(self.root / f".{name}.lock", lambda: progress.info(message))

    def config_of(self, run_id: str) -> files.Path:
        """Returns the path of the config with which a run can be repeated."""
        return self.root / "runs" / f"{run_id}.yaml"

    def error_of(self, run_id: str) -> files.Path:
        """Returns the path of the message that a run has failed with."""
        return self.root / "runs" / f"{run_id}.error"

    def active_run(self) -> str | None:
        return self.state().last_run if is_locked(self.root / ".run.lock") else None

    def state(self) -> State:
        return State.load(self._state_path) if self.exists() else State()

    def former_root(self) -> str:
        """Where ML Metadata takes the workspace to be: elsewhere, if it was moved or copied."""
        return self.state().root or str(self.root)

    def accepted_folder(self) -> files.Path:
        """Returns the folder of the accepted data, which each push or rollback changes."""
        served = max(self.releases.versions(), default=0)
        newest = max([served, *self.releases.versions(self.releases.withdrawn)])
        return self.root / "accepted" / f"{served}-of-{newest}"

    def acceptance(self) -> str:
        """Returns a digest of the data that is accepted at present, or "" if none is."""
        path = self.accepted_folder() / TABLE
        return files.digest(path.read_bytes()) if path.exists() else ""

    def locate(self, uri: str) -> str:
        """Where an artifact is now, wherever the workspace was when it was made."""
        here = self.artifacts.joinpath(*uri.split("/")[-3:])
        return str(here) if here.exists() else uri

    def schema(self) -> schema_pb2.Schema | None:
        return read_schema(self.schema_path) if self.schema_path.exists() else None

    def contract(self) -> Contract:
        schema = self.schema()
        columns = [as_column(feature) for feature in list_active_features(schema)] if schema else []
        return self.state().contract.model_copy(update={"columns": columns})

    def require_fit(self, config: Config) -> None:
        """Refuses another label or task than the workspace's own."""
        kept = self.state().contract
        for what, asked, own in (
            ("label", config.label, kept.label),
            ("task", config.task, kept.task),
        ):
            if asked and own and normalise_name(asked) != normalise_name(own):
                raise InputError(
                    f'The workspace {self.root} has the {what} "{own}", not "{asked}". '
                    f"Leave out --{what} to keep it, or give the new model a folder of its own "
                    "with --workspace."
                )

    def remember(self, table: Table) -> None:
        """Fixes the label, task, split and known values of a table whose model is being pushed."""
        label = table.target
        positive = str(label.classes[-1].value) if label.task == "binary" else None
        kept = Contract(label=label.name, task=label.task, positive=positive, split=table.split)
        kept.spellings, kept.reread = table.spellings, table.contract.reread
        kept.kept_ids = table.kept_ids
        whole = kept.model_copy(update={"columns": self.contract().columns})
        with self.editing() as state:
            state.contract, state.origin_contract = kept, table.contract
            state.origin = files.digest(table.origin, whole.model_dump_json())
            state.dropped = [name for name, why in table.left_out.items() if why == DROPPED]

    def forget_task(self) -> None:
        """Lets the next run infer the task again."""
        with self.editing() as state:
            state.contract.task = None
