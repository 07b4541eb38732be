"""Promotions, rollbacks and acceptances. Each waits in a file until ML Metadata has recorded it."""

import getpass
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, get_args

from ml_metadata import MetadataStore
from ml_metadata.proto import Event, Execution, ExecutionType
from pydantic import BaseModel

from ...components.artifacts import find_released_model
from ...components.properties import as_properties
from ...modules.registry.releases import Release
from ...modules.registry.workspace import Workspace
from ...modules.settings.config import Config
from ...modules.support import files
from ...modules.support.logs import progress
from .store import find_pipeline_name, get_property, open_store

Kind = Literal["promotion", "rollback", "acceptance"]
ROLES = {"promotion": "promoted", "rollback": "restored", "acceptance": "served"}


class Change(BaseModel):
    kind: Kind
    time: float
    version: int  # The version that is in service afterwards, or 0.
    withdrawn: list[int] = []
    user: str = ""  # The login of whoever gave the command.
    accepted: list[str] = []  # The checks that an acceptance has cleared, each with its column.


def record_change(config: Config, kind: Kind, version: int, **details: list) -> None:
    """Records a change that has been made. If the database is down, the next run does so."""
    workspace, user = Workspace(config), f"user {os.getuid()}"
    with suppress(OSError):  # A container's user may have no name.
        user = getpass.getuser()
    content = [version, details.pop("withdrawn", []), {"user": user, **details}]
    try:
        files.write(workspace.root / f"{kind}s" / f"{time.time_ns()}.json", json.dumps(content))
        record_waiting_changes(open_store(config), config)
    except Exception as error:
        progress.warning(f"The {kind} is done, but is not in the lineage yet. {error}")


def find_waiting_changes(workspace: Workspace) -> Iterator[tuple[files.Path, Change]]:
    for kind in get_args(Kind):
        for path in sorted((workspace.root / f"{kind}s").glob("*.json")):
            version, withdrawn, *more = json.loads(path.read_text())
            known = {"time": int(path.stem) / 1e9, "version": version, "withdrawn": withdrawn}
            yield path, Change(kind=kind, **known, **dict(*more))


def record_waiting_changes(store: MetadataStore, config: Config) -> None:
    workspace = Workspace(config)
    for path, change in find_waiting_changes(workspace):
        roles = {change.version: ROLES[change.kind]} | dict.fromkeys(change.withdrawn, "withdrawn")
        properties = {
            f"{ROLES[change.kind]}_version": change.version,
            "withdrawn_versions": str(change.withdrawn),
            "change": change.model_dump_json(),
        }
        inputs = [(role, workspace.releases.release(n)) for n, role in roles.items() if n]
        record_execution(store, config, _name_type(change.kind), properties, inputs)
        path.unlink()


def list_recorded_changes(store: MetadataStore, config: Config) -> Iterator[Change]:
    for kind in get_args(Kind):
        for execution in find_executions(store, config, _name_type(kind)):
            known = {
                "kind": kind,
                "time": execution.create_time_since_epoch / 1000,
                "version": get_property(execution, f"{ROLES[kind]}_version"),
                "withdrawn": json.loads(str(get_property(execution, "withdrawn_versions"))),
            }
            yield Change.model_validate(
                known | json.loads(str(get_property(execution, "change") or {}))
            )


def _name_type(kind: str) -> str:
    return f"tabrail.{kind.capitalize()}"


def record_execution(
    store: MetadataStore,
    config: Config,
    type_name: str,
    properties: dict[str, Any],
    inputs: list[tuple[str, Release]],
) -> None:
    """Records work outside a run. Its inputs are the releases' models, each under its role."""
    kind = store.put_execution_type(ExecutionType(name=type_name))
    execution, events = Execution(type_id=kind, last_known_state=Execution.COMPLETE), []
    for name, given in (properties | {"pipeline": find_pipeline_name(config)}).items():
        if isinstance(given, int):
            execution.custom_properties[name].int_value = given
            continue
        for key, text in as_properties(name, given).items():
            execution.custom_properties[key].string_value = text
    for role, release in inputs:
        if model := find_released_model(store, release):
            path = {"steps": [{"key": role}, {"index": release.version}]}
            events.append((None, Event(type=Event.INPUT, artifact_id=model.id, path=path)))
    store.put_execution(execution, events, None)


def find_executions(store: MetadataStore, config: Config, type_name: str) -> list[Execution]:
    """Returns this workspace's work of one type, from a database that others may share."""
    name, workspace = find_pipeline_name(config), Workspace(config)

    def is_ours(execution: Execution) -> bool:
        if config.metadata is None or get_property(execution, "pipeline"):
            return config.metadata is None or get_property(execution, "pipeline") == name
        used = [event.artifact_id for event in store.get_events_by_execution_ids([execution.id])]
        return any(
            a.uri.startswith(f"{workspace.artifacts}/") for a in store.get_artifacts_by_id(used)
        )

    return [e for e in store.get_executions_by_type(type_name) if is_ours(e)]
