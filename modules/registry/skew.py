"""Compares the rows that a model scores with the data that this very model was made from."""

from collections.abc import Iterator

import pyarrow as pa

from ..dataset.canonical import format_value
from ..dataset.profile import profile_columns
from ..dataset.table import Table
from ..model.card import Card
from ..reading import Column
from ..settings.config import Config
from ..support import files
from ..validation.described import Described
from ..validation.findings import Finding, Findings, grade_findings
from ..validation.gate import compare
from ..validation.schema_file import SCHEMA, read_schema
from ..validation.statistics import compute_sample_statistics
from .snapshot import Snapshot

Extremes = dict[str, list[float]]
"""By column: some of the values that lie far outside the training range."""


def find_skew(
    sample: pa.RecordBatch,
    columns: list[Column],
    records: str | None,
    snapshot: Snapshot,
    config: Config,
) -> list[Finding]:
    """Compares a sample of scored rows with a model's own data.

    `records` is the folder that describes the model's data: a release's, or its artifact.
    """
    if not records or not (known := Described.load(files.Path(records))):
        return []
    # The workspace's schema has the user's latest edits, but may have been widened for other data.
    is_current = snapshot.versions and records == str(
        snapshot.releases.records(snapshot.versions[-1])
    )
    schema = snapshot.parse_schema() if is_current and not snapshot.accepted else None
    schema = schema or read_schema(files.Path(records) / SCHEMA)
    summaries = {name: item.summary() for name, item in profile_columns(sample).items()}
    table = Table(columns=columns, summaries=summaries, input=known.table.input)
    table.partition_keys = known.table.partition_keys
    data, unused = (
        Described(table, compute_sample_statistics(sample, table)),
        [f.name for f in schema.feature],
    )
    found = compare(data, schema, known, config.validation, not_needed=unused)
    odd_cells = max(1, len(sample) // 100)  # A few unseen categories are no skew.
    return [finding for finding in found if finding.cells is None or finding.cells > odd_cells]


def describe_extremes(extremes: Extremes, card: Card) -> Iterator[Finding]:
    for name, values in extremes.items():
        low, high = (format_value(value, "number") for value in card.ranges[name][:2])
        yield Finding(
            check="beyond_range",
            column=name,
            expected=f"values from {low} to {high}, as in training",
            found=f"some far outside, such as {format_value(values[0], 'number')}",
            examples=[format_value(value, "number") for value in dict.fromkeys(values)][:5],
            next_step="The model answers them as if they were at the edge of that range.",
        )


def grade_skew(found: list[Finding], extremes: Extremes, card: Card, config: Config) -> Findings:
    """Adds the far values of each column for which no other finding explains them."""
    explained = {finding.column for finding in found if finding.check != "drift"}
    far = [item for item in describe_extremes(extremes, card) if item.column not in explained]
    return grade_findings([*found, *far], config.validation)
