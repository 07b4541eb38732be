"""Applies the data gate to rows that are not being trained on, and accepts refused data."""

import difflib

import pyarrow as pa

from ..dataset.ingest import ingest
from ..dataset.profile import profile
from ..dataset.sources import Sources
from ..dataset.table import Table
from ..errors import InputError, name_key
from ..evaluation.collapse import collapses
from ..reading import Column, plan
from ..settings.config import Config
from ..support.parallel import Beam
from ..validation.described import Described
from ..validation.findings import Findings, graded
from ..validation.gate import compare, needs_accepting
from ..validation.schema_file import schema_text, write_schema
from ..validation.schemas import amended
from ..validation.statistics import compute_statistics, statistics_of
from .baselines import baseline, origins
from .references import accepted_folder, pending, reference, set_pending
from .workspace import Workspace


def with_collapse(
    found: Findings, data: Described, known: Described | None, config: Config
) -> Findings:
    """Adds the served model's view of the new rows, if nothing has stopped them yet."""
    releases = Workspace(config).releases
    if found.blocking or not (known and (current := releases.current())):
        return found
    more = collapses(data, known, baseline(releases, current.version))
    return graded([*found.findings, *more], config.validation)


def check_files(sources: Sources, config: Config, beam: Beam) -> tuple[Table, Findings]:
    """The files are read as the training data was, unless `config` says otherwise."""
    workspace = Workspace(config)
    release, schema = workspace.releases.require_current(), workspace.schema()
    known = reference(workspace)
    if schema is None or known is None:
        raise InputError(
            f"{workspace.schema_path} is missing. `tabrail run` writes it at the next push."
        )
    trained = workspace.releases.table(release.version)
    label, reader = trained.target.name, trained.input.overlaid(config.input)
    chunks = plan(sources.paths, reader)
    inherited = {
        "label": label if name_key(label) in map(name_key, chunks[0].names) else None,
        "drop": [*config.drop, *workspace.state().dropped],
        "replace": trained.replace | config.replace,
        "input": reader,
    }
    config = config.model_copy(update=inherited)
    contract, news = workspace.contract(), origins(workspace.releases, sources)
    with sources.unchanged():
        table, parts, _, sample = ingest(chunks, config, contract, beam, True, news)
    table.sources = sources.files
    statistics = compute_statistics({"all": [part.path for part in parts]}, table, [], beam)["all"]
    data = Described(table, statistics, sample)
    unused = set(trained.kinds) - {
        column.name for column in workspace.releases.card(release.version).inputs
    }
    not_needed = [*config.drop, *([] if table.label else unused)]
    # A serving log has a column for all that clients may send, such as a protected one.
    unsent = {name for name in unused & set(table.kinds) if not table.summaries[name].present}
    faults = compare(data, schema, known, config.validation, not_needed=not_needed)
    found = graded([item for item in faults if item.column not in unsent], config.validation)
    found = with_collapse(found, data, known, config)
    if table.label and needs_accepting(found):
        set_pending(workspace, data)
    return table, found


def check_sample(sample: pa.RecordBatch, columns: list[Column], config: Config) -> Findings:
    """Skew of the canonical rows that a model has scored."""
    workspace = Workspace(config)
    schema, known = workspace.schema(), reference(workspace)
    if schema is None or known is None:
        return Findings(findings=[])
    summaries = {name: item.summary() for name, item in profile(sample).items()}
    table = Table(columns=columns, summaries=summaries, input=known.table.input)
    unused = [feature.name for feature in schema.feature]
    found = compare(
        Described(table, statistics_of(sample, table)),
        schema,
        known,
        config.validation,
        not_needed=unused,
    )
    odd_cells = max(1, len(sample) // 100)  # A few unseen categories are no skew.
    return graded([f for f in found if f.cells is None or f.cells > odd_cells], config.validation)


def accept(config: Config) -> list[str]:
    """Adopts the last refused data. Returns what was found in it, and the schema's difference."""
    workspace = Workspace(config)
    with workspace.lock():
        data, schema = pending(workspace), workspace.schema()
        if data is None or schema is None:
            raise InputError(
                "There is nothing to accept: the last data needs no change to the schema."
            )

        settings, label, known = config.validation, data.table.target, reference(workspace)
        faults = compare(data, schema, known, settings, not_needed=workspace.state().dropped)
        found = with_collapse(graded(faults, settings), data, known, config)
        new = amended(schema, data)
        write_schema(workspace.schema_path, new)
        about_label = {finding.check for finding in found.blocking if finding.column == label.name}
        if (label.strays and "new_class" in about_label) or (
            label.task == "regression" and "changed_type" in about_label
        ):
            workspace.forget_task()
        data.as_normal().save(accepted_folder(workspace))
        set_pending(workspace, None)
    before, now = (schema_text(item).splitlines() for item in (schema, new))
    accepted = [f"Accepted: {finding.summary}" for finding in found.findings]
    return [
        *accepted,
        *difflib.unified_diff(before, now, "schema before", "schema now", lineterm=""),
    ]
