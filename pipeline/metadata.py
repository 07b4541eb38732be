"""The ML Metadata store: how to reach it, and how to read its graph."""

import logging
import os
import re
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

from ml_metadata import MetadataStore
from ml_metadata.proto import Artifact, ConnectionConfig, Execution

from ..components.properties import unescaped
from ..modules import files
from ..modules.errors import InputError
from ..modules.settings.config import PASSWORD_VARIABLE, Config
from ..modules.store.workspace import Workspace


def connection_config(config: Config) -> ConnectionConfig:
    if config.metadata is None:
        root = Workspace(config).root
        if files.is_remote(root):
            raise InputError(
                "A remote workspace needs a database server: set `metadata` to its URL."
            )
        return ConnectionConfig(
            sqlite={
                "filename_uri": str(root / "metadata.sqlite"),
                "connection_mode": "READWRITE_OPENCREATE",
            }
        )
    url = urlsplit(config.metadata)
    login = {
        "host": url.hostname,
        "user": unquote(url.username or ""),
        "password": os.environ.get(PASSWORD_VARIABLE, ""),
    }
    database = unquote(url.path[1:])
    if url.scheme == "mysql":
        return ConnectionConfig(mysql={**login, "port": url.port or 3306, "database": database})
    return ConnectionConfig(postgresql={**login, "port": str(url.port or 5432), "dbname": database})


def _worth_logging(record: logging.LogRecord) -> bool:
    """TFX logs the connection config, password included, and each query that MLMD cannot filter."""
    return not re.search(
        "(connection|deployment) config|ZetaSQL|property_predicate", str(record.msg)
    )


logging.getLogger("absl").addFilter(_worth_logging)


def pipeline_name(config: Config) -> str:
    """Workspaces that share a database are told apart by it."""
    root = Workspace(config).root
    stem = re.sub(r"[^a-z0-9]+", "-", root.name.lower()).strip("-")[:40]
    return f"tabrail-{stem}-{files.digest(str(root))[:6]}" if config.metadata else "tabrail"


def open_store(config: Config) -> MetadataStore:
    try:
        return MetadataStore(connection_config(config))
    except RuntimeError as error:
        if config.metadata is None:
            raise
        raise InputError(
            f"Cannot open {config.metadata}: {error}. Its password is in {PASSWORD_VARIABLE}."
        ) from None


def value(node: Artifact | Execution, name: str) -> str | int | None:
    """A property, whichever of TFX's two launchers wrote it."""
    for properties in node.custom_properties, node.properties:
        if name in properties:
            found = getattr(
                properties[name], properties[name].WhichOneof("value") or "string_value"
            )
            return unescaped(found) if isinstance(found, str) else found
    return None


def linked(
    store: MetadataStore, executions: Iterable[int], kind: int
) -> dict[int, dict[str, Artifact]]:
    """Each execution's inputs or outputs, by key. `kind` is `Event.INPUT` or `Event.OUTPUT`."""
    result: dict[int, dict[str, Artifact]] = {key: {} for key in executions}
    events = (
        [e for e in store.get_events_by_execution_ids(result) if e.type == kind] if result else []
    )
    found = (
        {a.id: a for a in store.get_artifacts_by_id({e.artifact_id for e in events})}
        if events
        else {}
    )
    for event in events:
        result[event.execution_id][event.path.steps[0].key] = found[event.artifact_id]
    return result


def neighbours(store: MetadataStore, artifact: int, kind: int) -> list[Execution]:
    """The executions that made (`Event.OUTPUT`) or used an artifact, without cache hits."""
    ids = {e.execution_id for e in store.get_events_by_artifact_ids([artifact]) if e.type == kind}
    found = store.get_executions_by_id(ids) if ids else []
    return sorted(
        (e for e in found if e.last_known_state == Execution.COMPLETE), key=lambda e: e.id
    )


def step_name(store: MetadataStore, execution: Execution) -> str:
    return store.get_execution_types_by_id([execution.type_id])[0].name.rpartition(".")[2]
