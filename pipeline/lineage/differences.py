"""Says in a few lines how one version's data, settings and schema differ from another's."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tensorflow_metadata.proto.v0 import schema_pb2

from ...modules.dataset.table import Table
from ...modules.errors import format_number, quote_values
from ...modules.validation.schema_file import as_column

NOT_SETTINGS = ("content", "workspace", "data", "code_paths")  # The files are compared themselves.


@dataclass(frozen=True)
class VersionFacts:
    table: Table
    schema: schema_pb2.Schema | None  # A release of 0.1.0 has none.
    settings: dict[str, Any] | None  # None if no recorded run has made the version.
    metrics: dict[str, float]


def describe_differences(old: VersionFacts, new: VersionFacts) -> dict[str, list[str]]:
    """Returns lines for each of five topics. A topic in which nothing has changed has none."""
    before, after = (sum(side.table.rows.values()) for side in (old, new))
    return {
        "Files": list(_compare_files(old.table, new.table)),
        "Rows": [f"{before:,} → {after:,}"] if before != after else [],
        "Settings": list(_compare_settings(old.settings, new.settings)),
        "Schema": list(_compare_schemas(old.schema, new.schema))
        if old.schema and new.schema
        else ["Not recorded"],
        "Metrics": [
            f"{name} {format_number(old.metrics[name])} → {format_number(value)}"
            for name, value in new.metrics.items()
            if name in old.metrics and "_top_" not in name
        ],
    }


def _compare_items(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    groups = {
        "Added": [name for name in new if name not in old],
        "Removed": [name for name in old if name not in new],
        "Changed": [name for name in new if name in old and old[name] != new[name]],
    }
    return (f"{what}: {quote_values(names)}" for what, names in groups.items() if names)


def _compare_files(old: Table, new: Table) -> Iterator[str]:
    def list_files(table: Table) -> dict[str, str]:
        folder = table.folder
        return {source.path.removeprefix(folder): source.sha256 for source in table.sources}

    return _compare_items(list_files(old), list_files(new))


def _compare_settings(old: dict[str, Any] | None, new: dict[str, Any] | None) -> Iterator[str]:
    if old is None or new is None:
        yield "Not recorded"
        return
    before, after = flatten_settings(old), flatten_settings(new)
    for key in sorted(before | after):
        if before.get(key) != after.get(key):
            yield f"{key}: {before.get(key, 'default')} → {after.get(key, 'default')}"


def flatten_settings(settings: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """Returns each setting under its dotted name, as text."""
    flat: dict[str, str] = {}
    for key, setting in settings.items():
        if isinstance(setting, dict) and setting:
            flat |= flatten_settings(setting, f"{prefix}{key}.")
        elif prefix or key not in NOT_SETTINGS:
            flat[prefix + key] = json.dumps(setting, ensure_ascii=False)[:200]
    return flat


def _compare_schemas(old: schema_pb2.Schema, new: schema_pb2.Schema) -> Iterator[str]:
    def list_features(schema: schema_pb2.Schema) -> dict[str, tuple]:
        domains = {domain.name: sorted(domain.value) for domain in schema.string_domain}
        return {item.name: (item, domains.get(item.domain)) for item in schema.feature}

    before, after = list_features(old), list_features(new)
    yield from _compare_items(before, after)
    for name in (name for name in after if name in before):
        was, now = (as_column(side[name][0]).kind for side in (before, after))
        if was != now:
            yield f'"{name}": {was} → {now}'
