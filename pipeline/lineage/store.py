"""The ML Metadata store: how to reach it, and how to read its graph."""

import ctypes
import logging
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from google.protobuf.text_encoding import CEscape
from ml_metadata import MetadataStore
from ml_metadata.errors import NotFoundError, StatusError
from ml_metadata.proto import Artifact, ConnectionConfig, Execution

from ...components.properties import read_text_property
from ...modules.errors import InputError
from ...modules.registry.workspace import Workspace
from ...modules.settings.config import PASSWORD_VARIABLE, Config
from ...modules.support import files

NO_TLS = (
    "ML Metadata's client has no TLS. Connect through a proxy on the same machine or pod that adds "
    "it, such as PgBouncer or the Cloud SQL Auth Proxy, or let the server take plain connections."
)
LOGIN_PLUGINS_VARIABLE = "MARIADB_PLUGIN_DIR"
LOGIN_PLUGINS = "/usr/lib/x86_64-linux-gnu/libmariadb3/plugin", "/usr/lib64/mariadb/plugin"
NO_LOGIN_PLUGIN = (
    "MySQL 8 and later log in with caching_sha2_password, whose plugin is not on this machine. "
    "Install the package libmariadb3 or mariadb-connector-c, or name the plugin's folder in "
    f"{LOGIN_PLUGINS_VARIABLE}. For MariaDB, check the address, and the password in "
    f"{PASSWORD_VARIABLE}."
)


def build_connection_config(config: Config) -> ConnectionConfig:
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
        "host": url.hostname or "",
        "user": unquote(url.username or ""),
        "password": os.environ.get(PASSWORD_VARIABLE, ""),
    }
    database = unquote(url.path[1:])
    if url.scheme == "mysql":
        _load_login_plugin()
        name = f"`{database.replace('`', '``')}`"  # ML Metadata puts it into SQL as it is.
        return ConnectionConfig(mysql={**login, "port": url.port or 3306, "database": name})
    # ML Metadata joins these into libpq's connection string, without quoting them.
    quoted = {key: _escape_for_libpq(text) for key, text in login.items()}
    return ConnectionConfig(
        postgresql={**quoted, "port": str(url.port or 5432), "dbname": database}
    )


def _load_login_plugin() -> bool:
    """Loads MySQL 8's login method, which ML Metadata's client lacks. Returns whether it exists."""
    for folder in filter(os.path.isdir, LOGIN_PLUGINS):
        os.environ.setdefault(LOGIN_PLUGINS_VARIABLE, folder)
    plugin = f"{os.environ.get(LOGIN_PLUGINS_VARIABLE, '')}/caching_sha2_password.so"
    if found := os.path.exists(plugin):
        # Otherwise it would call the BoringSSL inside TensorFlow, and a first login would fail.
        ctypes.CDLL(plugin, os.RTLD_DEEPBIND)
    return found


def _escape_for_libpq(text: str) -> str:
    return re.sub(r"([\s'\\])", r"\\\1", text)


def _hide_password(text: str) -> str:
    """Masks the password in a text, also in the forms that a printed proto gives it."""
    secret = os.environ.get(PASSWORD_VARIABLE, "")
    given = {secret, _escape_for_libpq(secret)}
    forms = {form for s in given for form in (s, CEscape(s.encode(), False), CEscape(s, True))}
    for form in sorted(forms - {""}, key=len, reverse=True):
        text = text.replace(form, "***")
    return text


def _filter_log(record: logging.LogRecord) -> bool:
    """Masks the password in TFX's log, and drops its warnings about unfiltered queries."""
    record.msg, record.args = _hide_password(record.getMessage()), ()
    return not re.search("ZetaSQL|property_predicate", record.msg)


logging.getLogger("absl").addFilter(_filter_log)


def find_pipeline_name(config: Config) -> str:
    """Returns the name that tells a workspace from others in a shared database."""
    workspace = Workspace(config)
    return (
        (workspace.state().name or _name_pipeline(workspace.former_root()))
        if config.metadata
        else "tabrail"
    )


def _name_pipeline(root: str) -> str:
    stem = re.sub(r"[^a-z0-9]+", "-", files.Path(root).name.lower()).strip("-")[:40]
    return f"tabrail-{stem}-{files.digest(root)[:6]}"


def open_store(config: Config) -> MetadataStore:
    connection = build_connection_config(config)
    if not re.fullmatch(r"([a-z_]\w*)?", name := connection.postgresql.dbname, re.ASCII):
        # Nor does it quote the name in CREATE DATABASE. This creates it, and then cannot connect.
        creating = build_connection_config(config)
        creating.postgresql.dbname = f'"{name}"'
        with suppress(RuntimeError, StatusError):
            MetadataStore(creating)
    try:
        return MetadataStore(connection)
    except (RuntimeError, StatusError) as error:
        reason = _hide_password(str(error)).strip().rstrip(".")
    if not config.metadata:
        raise OSError(f"Cannot open {connection.sqlite.filename_uri}: {reason}.")
    hint = f"Its password is in {PASSWORD_VARIABLE}."
    if re.search("(?i)ssl|encrypt|secure_transport", reason):
        hint = NO_TLS
    elif connection.HasField("mysql") and not _load_login_plugin():
        hint = NO_LOGIN_PLUGIN  # The client gives no reason of its own.
    raise InputError(f"Cannot open {config.metadata}: {reason}. {hint}")


def open_workspace(config: Config) -> MetadataStore:
    """Readies a workspace for a run. It is created if it is new, and followed if it has moved."""
    workspace = Workspace(config)
    if not files.is_remote(workspace.root):
        workspace.root.mkdir(parents=True, exist_ok=True)
    store, name = open_store(config), find_pipeline_name(config)
    old, new = workspace.former_root(), str(workspace.root)
    if old != new and config.metadata and _is_copy(old, new):
        name = _name_pipeline(new)  # What the shared database holds belongs to the original.
    elif old != new:
        moved = [item for item in store.get_artifacts() if item.uri.startswith(f"{old}/artifacts/")]
        for artifact in moved:
            artifact.uri = new + artifact.uri.removeprefix(old)
        store.put_artifacts(moved)
    with workspace.editing() as state:
        state.metadata, state.root = config.metadata, new
        state.name = name if config.metadata else ""
    return store


def _is_copy(old: str, new: str) -> bool:
    original = Workspace(Config(workspace=old))
    return original.exists() and str(original.root) != new


def get_property(node: Artifact | Execution, name: str) -> str | int | None:
    """A property, whichever of TFX's two launchers wrote it."""

    def raw(key: str) -> Any:
        found = node.custom_properties.get(key) or node.properties.get(key)
        return found and getattr(found, found.WhichOneof("value") or "string_value")

    return read_text_property(name, raw) if isinstance(raw(name), str) else raw(name)


def find_linked_artifacts(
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


def find_linked_executions(store: MetadataStore, artifact: int, kind: int) -> list[Execution]:
    """The executions that made (`Event.OUTPUT`) or used an artifact, without cache hits."""
    ids = {e.execution_id for e in store.get_events_by_artifact_ids([artifact]) if e.type == kind}
    found = store.get_executions_by_id(ids) if ids else []
    return sorted(
        (e for e in found if e.last_known_state == Execution.COMPLETE), key=lambda e: e.id
    )


def find_step_name(store: MetadataStore, execution: Execution) -> str:
    """Its component's id. An InteractiveContext records only the component's class."""
    nodes = [kind.id for kind in store.get_context_types() if kind.name == "node"]
    names = []
    with suppress(NotFoundError):  # A rollback, say, belongs to no run.
        names = [
            c.name for c in store.get_contexts_by_execution(execution.id) if c.type_id in nodes
        ]
    name = names[0] if names else store.get_execution_types_by_id([execution.type_id])[0].name
    return name.rpartition(".")[2]


def is_own(execution: Execution) -> bool:
    """Whether it is one of tabrail's components, and not one that a user has added."""
    return "settings" in execution.custom_properties or "settings" in execution.properties


def collect_results(outputs: Mapping[str, Artifact]) -> dict[str, str | int | float | None]:
    """The custom properties that a user's own component has set on its outputs."""
    by_tfx = ("name", "producer_component", "state", "tfx_version", "is_external", "pipeline_name")
    found = ((item, name) for item in outputs.values() for name in sorted(item.custom_properties))
    return {name: get_property(item, name) for item, name in found if name not in by_tfx}
