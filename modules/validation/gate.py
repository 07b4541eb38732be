"""The one gate that `run`, `check` and `predict` all apply."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from tensorflow_metadata.proto.v0 import schema_pb2

from ..dataset.roles import DROPPED, NOT_IN_SCHEMA
from ..dataset.table import Table
from ..errors import did_you_mean, name_key
from ..settings.config import Config
from ..settings.gates import ValidationSettings
from . import learnable
from .anomalies import domains, schema_faults
from .classes import class_faults
from .described import Described, Statistics
from .faults import column_faults, examples
from .findings import ACCEPT, Finding, Findings, graded, settings_for
from .schema_file import active, column_of
from .schemas import SERVING, TRAINING


def check_training_data(
    data: Described,
    other_splits: Sequence[Statistics],
    sample: Any,
    schema: schema_pb2.Schema,
    reference: Described | None,
    config: Config,
) -> Findings:
    """`data` has the statistics of `train`, and `sample` some of its rows."""
    table, settings, findings = data.table, config.validation, []
    if table.label:
        findings += [*learnable.obstacles(table, settings), *learnable.totals(table)]
    if all(table.rows.values()):
        findings += compare(
            data, schema, reference, settings, other_splits=other_splits, not_needed=config.drop
        )
    if table.label and not graded(findings, settings).blocking:
        findings += [*learnable.leaks(table, sample, settings), *learnable.typos(table)]
    return graded(findings, settings)


def compare(
    data: Described,
    schema: schema_pb2.Schema,
    reference: Described | None,
    settings: ValidationSettings,
    *,
    other_splits: Sequence[Statistics] = (),
    not_needed: Collection[str] = (),
) -> list[Finding]:
    """Checks data against the schema and the reference. Without a label, it is serving data."""
    table = data.table
    environment = TRAINING if table.label else SERVING
    findings = list(_shape_faults(table, schema, environment, set(map(name_key, not_needed))))
    if reference:
        findings += column_faults(reference.table, table, domains(schema), settings)
        old, new = reference.table.target, table.label
        if new and old.classes and reference.table.kinds[old.name] == table.kinds[new.name]:
            findings += class_faults(old, new, settings_for(new.name, settings))

    kinds = {feature.name: column_of(feature).kind for feature in active(schema)}
    names = [n for n, kind in table.kinds.items() if kinds.get(n) == kind]
    names = [name for name in names if table.left_out.get(name) != DROPPED]
    explained = {item.column for item in findings if item.check != "new_categories"}
    for finding in schema_faults(schema, data, reference, names, environment, settings):
        if finding.check == "schema" or finding.column not in explained:
            findings.append(finding)
    for statistics in other_splits:
        failed = {finding.column for finding in findings if finding.check == "schema"}
        more = schema_faults(
            schema, Described(table, statistics), None, names, environment, settings
        )
        findings += [finding for finding in more if finding.column not in {*failed, None}]
    return findings


def needs_accepting(found: Findings) -> bool:
    """Whether `tabrail schema accept` would change what happens to this data."""
    checks = {finding.check for finding in found.findings}
    return "not_learnable" not in checks and (bool(found.blocking) or "new_column" in checks)


def _shape_faults(
    table: Table, schema: schema_pb2.Schema, environment: str, not_needed: set[str]
) -> Iterator[Finding]:
    listed = {feature.name for feature in schema.feature}
    new = [n for n, why in table.left_out.items() if why == NOT_IN_SCHEMA and n not in listed]
    for feature in active(schema):
        here = environment in (feature.in_environment or [environment])
        needed = here and environment not in feature.not_in_environment
        if needed and feature.name not in table.kinds and name_key(feature.name) not in not_needed:
            hint = did_you_mean(feature.name, new)
            yield Finding(
                check="lost_column",
                column=feature.name,
                expected="this column",
                found="none",
                next_step=f"Restore it.{hint if 'mean' in hint else ''} {ACCEPT}",
            )
    for conflict in table.conflicts:
        yield Finding(
            check="changed_type",
            column=conflict.column,
            expected=conflict.expected,
            found=conflict.found,
            examples=list(conflict.examples),
            next_step=f"{conflict.message} {ACCEPT}",
        )
    for name in new:
        yield Finding(
            check="new_column",
            column=name,
            expected="only the schema's columns",
            found="this new one",
            examples=examples(table.summaries[name], table.kinds[name]),
            next_step="The model leaves it out until you run `tabrail schema accept`.",
        )
