"""What has happened in a workspace: its runs, its versions, and the changes that people made.

Reading a run from ML Metadata takes several queries, so what is known is kept in a file. That is
only a cache: it is made again if it is lost.
"""

import json
from contextlib import suppress

from ml_metadata import MetadataStore
from pydantic import BaseModel, ValidationError

from ...modules.errors import InputError
from ...modules.evaluation.metrics import choose_headline
from ...modules.registry.workspace import Workspace
from ...modules.settings.config import Config
from ...modules.support import files
from ...modules.validation.schema_file import SCHEMA, read_schema
from .changes import Change, find_executions, find_waiting_changes, list_recorded_changes
from .differences import VersionFacts, describe_differences
from .provenance import LATER_EVALUATION
from .record import RunRecord
from .runs import list_run_ids
from .store import get_property, open_store

CACHE = ".history.json"


class Event(BaseModel):
    kind: str  # A run's status, a kind of change, or "evaluation".
    time: float
    version: int | None = None
    metrics: dict[str, float] = {}
    detail: str = ""
    report: str = ""  # The name of its file in `reports/`.
    user: str = ""


class Version(BaseModel):
    created: float
    report: str
    learned_until: str | None
    rows: int
    label: str
    headline: list[str]
    metrics: dict[str, float]
    differences: dict[str, list[str]]  # From the version before, by topic.


class History(BaseModel):
    runs: dict[str, Event] = {}
    others: list[Event] = []  # Changes and later evaluations.
    versions: dict[int, Version] = {}

    @property
    def events(self) -> list[Event]:
        """All events, from the oldest."""
        return sorted([*self.runs.values(), *self.others], key=lambda event: event.time)

    def find_start(self, version: int) -> Event:
        """Returns the event that has last put a version in service."""
        starts = ("pushed", "promotion", "rollback")
        found = [e for e in self.events if e.version == version and e.kind in starts]
        return found[-1] if found else Event(kind="pushed", time=self.versions[version].created)


def load_history(config: Config, changed_run: str = "") -> History:
    """Brings the history up to date. While the database is down, it has what was last known."""
    workspace, history, store = Workspace(config), History(), None
    with suppress(FileNotFoundError, ValidationError):
        history = files.load(workspace.root / CACHE, History)
    with suppress(InputError, OSError):
        store = open_store(config)
    if store:
        history.runs.pop(changed_run, None)
        _add_runs(history, store, config)
        history.others = [
            *map(_describe_change, list_recorded_changes(store, config)),
            *_list_evaluations(store, config),
        ]
    _add_versions(history, store, config)
    if store and files.is_writable(workspace.root):
        files.save(workspace.root / CACHE, history)
    history.others += [_describe_change(change) for _, change in find_waiting_changes(workspace)]
    return history


def _add_runs(history: History, store: MetadataStore, config: Config) -> None:
    for run_id in list_run_ids(store, config):
        if run_id in history.runs and history.runs[run_id].kind != "running":
            continue
        run = RunRecord(config, run_id, store)
        ends = [step.execution.last_update_time_since_epoch / 1000 for step in run.steps.values()]
        has_reasons = run.status in ("invalid_data", "not_blessed", "failed")
        history.runs[run_id] = Event(
            kind=run.status,
            time=max([run.started, *ends]),
            version=run.version,
            metrics=run.metrics,
            detail=" ".join(run.reasons)[:300] if has_reasons else "",
            report=files.Path(run.report).name,
        )


def _describe_change(change: Change) -> Event:
    detail = ", ".join(change.accepted[:10])
    if change.withdrawn:
        detail = f"Withdrawn: {', '.join(map(str, change.withdrawn))}"
    known = change.model_dump(include={"kind", "time", "user"})
    return Event(**known, version=change.version or None, detail=detail)


def _list_evaluations(store: MetadataStore, config: Config) -> list[Event]:
    return [
        Event(
            kind="evaluation",
            time=execution.create_time_since_epoch / 1000,
            version=int(get_property(execution, "version") or 0),
            metrics=json.loads(str(get_property(execution, "metrics"))),
            detail=f"{get_property(execution, 'rows'):,} rows: {get_property(execution, 'status')}",
            report=str(get_property(execution, "report")).rpartition("/")[2],
        )
        for execution in find_executions(store, config, LATER_EVALUATION)
    ]


def _add_versions(history: History, store: MetadataStore | None, config: Config) -> None:
    releases, facts = Workspace(config).releases, dict[int, VersionFacts]()
    for version in range(1, releases.next_version()):
        record = releases.records(version) / "release.json"
        if version in history.versions or not record.exists():
            continue
        facts = {version: load_facts(config, version, store)} | facts
        differences = {}
        if version - 1 in history.versions:
            before = facts.get(version - 1) or load_facts(config, version - 1, store)
            differences = describe_differences(before, facts[version])
        facts, table = {version: facts[version]}, facts[version].table
        run = history.runs.get(releases.release(version).run_id)
        evaluation = releases.evaluation(version)
        history.versions[version] = Version(
            created=run.time if run else record.stat().st_mtime,
            report=run.report if run else "",
            learned_until=table.learned_until,
            rows=sum(table.rows.values()),
            label=table.target.name,
            headline=choose_headline(evaluation.label if evaluation else table.target),
            metrics=facts[version].metrics,
            differences=differences,
        )


def load_facts(config: Config, version: int, store: MetadataStore | None) -> VersionFacts:
    releases = Workspace(config).releases
    run = RunRecord(config, releases.release(version).run_id, store) if store else None
    evaluation, settings = releases.evaluation(version), run.settings if run and run.steps else None
    metrics = evaluation.overall if evaluation else run.metrics if run else {}
    path = releases.records(version) / SCHEMA
    schema = read_schema(path) if path.exists() else None
    return VersionFacts(releases.table(version), schema, settings, metrics)
