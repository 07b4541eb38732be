"""The one gate that `run`, `check` and `predict` all apply."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any

from tensorflow_metadata.proto.v0 import schema_pb2

from ..dataset.roles import DROPPED, NOT_IN_SCHEMA
from ..dataset.table import Table
from ..errors import match_names, suggest_name
from ..settings.config import Config
from ..settings.gates import ValidationSettings
from . import learnable
from .column_checks import find_zone_faults, list_examples
from .described import Described, Statistics
from .findings import ACCEPT, ONLY_REPORTED, Finding, Findings, grade_findings
from .history import History, Usual
from .leaks import ACCEPTED_TAG, find_leaks
from .new_rows import (
    describe_rows,
    find_lost_files,
    find_odd_files,
    find_value_faults,
    sample_last_file,
    sample_new_rows,
)
from .schema_file import as_column, list_active_features
from .schema_inference import SERVING, TRAINING
from .statistics import compute_sample_statistics
from .tfdv_checks import find_schema_faults, list_domains
from .zero_days import find_zero_days

MOST_FILES_FOR_LEAKS = 12


def check_training_data(
    data: Described,
    other_splits: Sequence[Statistics],
    sample: Any,
    schema: schema_pb2.Schema,
    reference: Described | None,
    served: Described | None,
    config: Config,
) -> Findings:
    """Applies the data gate to a run's data.

    `data` has the statistics of `train`, and `sample` some of its rows.

    `reference` is the data of the version in service, `served`, unless other data was accepted.
    """
    table, settings = data.table, config.validation
    findings = list(learnable.find_obstacles(table, settings)) if table.label else []
    if all(table.rows.values()):
        findings += compare(
            data, schema, reference, settings, other_splits=other_splits, not_needed=config.drop
        )
    if table.label and not grade_findings(findings, settings).blocking:
        findings += [
            *check_for_leaks(data, sample, schema, served, config),
            *learnable.find_typos(table),
        ]
        findings += [] if reference else find_odd_files(data, settings)
    findings += find_lost_files(table, served.table) if served else []
    return grade_findings(findings, settings)


def check_for_leaks(
    data: Described,
    sample: Any,
    schema: schema_pb2.Schema,
    served: Described | None,
    config: Config,
) -> list[Finding]:
    """Looks at a sample of all rows, if there is one, and then at the new files by themselves."""
    accepted = {item.name for item in schema.feature if ACCEPTED_TAG in item.annotation.tag}
    parts: list[tuple[list[str], Any]] = [([], sample)] if sample is not None else []
    parts += (
        sample_new_rows(data, served)[-MOST_FILES_FOR_LEAKS:] if served else sample_last_file(data)
    )
    found: dict[str | None, Finding] = {}
    for paths, rows in parts:
        for finding in find_leaks(data.table, rows, config, accepted):
            if finding.severity == "stop":
                accepted.add(finding.column)  # It need not be found again.
            if finding.severity == "stop" or not paths:
                found[finding.column] = finding.model_copy(update={"files": paths})
    return list(found.values())


def compare(
    data: Described,
    schema: schema_pb2.Schema,
    reference: Described | None,
    settings: ValidationSettings,
    *,
    other_splits: Sequence[Statistics] = (),
    not_needed: Collection[str] = (),
) -> list[Finding]:
    """Checks data against the schema and the reference: as a whole, and its new rows by themselves.

    Without a label, it is serving data.
    """
    table = data.table
    spared = match_names(not_needed, [feature.name for feature in schema.feature])
    findings = list(_find_shape_faults(table, schema, set(spared.values())))
    findings += learnable.report_odd_labels(table, reference.table if reference else None)
    findings += learnable.report_wild_dates(table, reference.table if reference else None)
    findings += find_zone_faults(reference.table, table) if reference else []
    whole = _judge(data, schema, reference, settings)
    for statistics in other_splits:
        failed = {finding.column for finding in whole if finding.check == "schema"}
        more = _judge(Described(table, statistics), schema, None, settings)
        whole += [finding for finding in more if finding.column not in {*failed, None}]
    parts = sample_new_rows(data, reference) if reference else []
    if not (reference and parts):
        return findings + whole
    findings += find_zero_days(parts, table, reference)
    (paths, rows), located = parts[0], dict[tuple, Finding]()
    together = Described(own := describe_rows(rows, table), compute_sample_statistics(rows, table))
    last = describe_rows(parts[-1][1], table) if len(parts) > 1 else own
    usual, known = History.like(reference, last.summaries).usual, list_domains(schema)
    for (path,), rows in parts[1:]:
        faults = find_value_faults(
            reference.table, describe_rows(rows, table), known, settings, usual
        )
        for finding in grade_findings(list(faults), settings).blocking:
            located.setdefault((finding.check, finding.column), finding).files.append(path)
    new = _judge(together, schema, reference, settings, usual)
    for finding in [
        f for f in new if f.check != "schema" or f.column and len(parts[0][1]) >= 200
    ] + whole:
        stopped = {
            column for (_, column), item in located.items() if item.check not in ONLY_REPORTED
        }
        if finding.column not in stopped or finding.check != "drift":
            located.setdefault(
                (finding.check, finding.column), finding.model_copy(update={"files": paths})
            )
    return findings + list(located.values())


def _judge(
    data: Described,
    schema: schema_pb2.Schema,
    reference: Described | None,
    settings: ValidationSettings,
    usual: Callable[[str], Usual] | None = None,
) -> list[Finding]:
    table = data.table
    rows = max(summary.rows for summary in table.summaries.values())
    usual = usual or partial(History.like(reference, table.summaries).usual_for, rows)
    findings = (
        list(find_value_faults(reference.table, table, list_domains(schema), settings, usual))
        if reference
        else []
    )
    kinds = {feature.name: as_column(feature).kind for feature in list_active_features(schema)}
    names = [
        n
        for n, kind in table.kinds.items()
        if kinds.get(n) == kind and table.left_out.get(n) != DROPPED
    ]
    explained = {item.column for item in findings if item.check != "new_categories"}
    found = find_schema_faults(
        schema, data, reference, names, _choose_environment(table), settings, usual
    )
    return findings + [f for f in found if f.check == "schema" or f.column not in explained]


def _choose_environment(table: Table) -> str:
    return TRAINING if table.label else SERVING


def _find_shape_faults(
    table: Table, schema: schema_pb2.Schema, not_needed: set[str]
) -> Iterator[Finding]:
    environment = _choose_environment(table)
    listed = {feature.name for feature in schema.feature}
    new = [n for n, why in table.left_out.items() if why == NOT_IN_SCHEMA and n not in listed]
    for feature in list_active_features(schema):
        here = environment in (feature.in_environment or [environment])
        needed = here and environment not in feature.not_in_environment
        if needed and feature.name not in table.kinds and feature.name not in not_needed:
            hint = suggest_name(feature.name, new)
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
            examples=list_examples(table.summaries[name], table.kinds[name]),
            next_step="The model leaves it out until you run `tabrail schema accept`.",
        )
