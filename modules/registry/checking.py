"""Applies the data gate to rows that are not being trained on, and accepts refused data."""

import difflib

import pyarrow as pa

from ..dataset.ingest import ingest
from ..dataset.profile import profile
from ..dataset.rereading import as_read_for
from ..dataset.sources import Sources
from ..dataset.table import Table
from ..errors import InputError, name_key
from ..evaluation.collapse import find_collapses, name_files
from ..model.predictor import load_predictor
from ..reading import Column, plan
from ..settings.config import Config
from ..support.parallel import Beam
from ..validation.described import Described
from ..validation.findings import Finding, Findings, graded
from ..validation.gate import compare, needs_accepting
from ..validation.new_rows import new_parts
from ..validation.schema_file import schema_text, write_schema
from ..validation.schemas import amended
from ..validation.statistics import compute_statistics, statistics_of
from .snapshot import Snapshot
from .workspace import Workspace


def with_collapse(
    found: Findings, data: Described, known: Described | None, snapshot: Snapshot, config: Config
) -> Findings:
    """Adds the served model's view of the new rows, if nothing has stopped them yet."""
    if found.blocking or not (known and snapshot.versions and data.table.label):
        return found
    parts, served = new_parts(data, known), snapshot.baseline(snapshot.versions[-1])
    if not parts or served.obstacle(data.table):
        return found
    parts = [(paths, as_read_for(served.table, rows)) for paths, rows in parts]
    causes = find_collapses(parts, data.table, load_predictor(served.model), served.agreement)
    # A new level, as in a new season, is what retraining is for.
    if not (unrelated := [paths for paths, cause in causes if cause == "unrelated"]):
        return found
    finding = Finding(
        check="collapse",
        column=data.table.label.name,
        expected=f"labels that follow the answers of version {served.version}, as before",
        found="that the new ones do not, as if the labels were shuffled or misjoined",
        files=name_files(unrelated),
    )
    return graded([*found.findings, finding], config.validation)


def check_files(sources: Sources, config: Config, beam: Beam) -> tuple[Table, Findings]:
    """The files are read as the training data was, unless `config` says otherwise."""
    workspace, snapshot = Workspace(config), Snapshot.take(config)
    release, schema = workspace.releases.require_current(), snapshot.parse_schema()
    known = snapshot.reference()
    if schema is None or known is None:
        raise InputError(
            f"{workspace.schema_path} is missing. `tabrail run` writes it at the next push."
        )
    trained = workspace.releases.table(release.version)
    label, reader = trained.target.name, trained.input.overlaid(config.input)
    chunks = plan(sources.paths, reader)
    inherited = {
        "label": label if name_key(label) in map(name_key, chunks[0].names) else None,
        "drop": [*config.drop, *snapshot.dropped],
        "replace": trained.replace | config.replace,
        "input": reader,
    }
    config = config.model_copy(update=inherited)
    contract, news = snapshot.contract, snapshot.origins(sources)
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
    found = with_collapse(found, data, known, snapshot, config)
    if table.label and needs_accepting(found):
        snapshot.set_pending(data)
    return table, found


def check_sample(
    sample: pa.RecordBatch, columns: list[Column], snapshot: Snapshot, config: Config
) -> Findings:
    """Finds skew in the canonical rows that a model has scored."""
    schema, known = snapshot.parse_schema(), snapshot.reference()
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
        snapshot = Snapshot.take(config)
        data, schema = Described.load(workspace.pending), snapshot.parse_schema()
        if data is None or schema is None:
            raise InputError(
                "There is nothing to accept: the last data needs no change to the schema."
            )

        settings, label, known = config.validation, data.table.target, snapshot.reference()
        faults = compare(data, schema, known, settings, not_needed=snapshot.dropped)
        found = with_collapse(graded(faults, settings), data, known, snapshot, config)
        new = amended(schema, data)
        write_schema(workspace.schema_path, new)
        about_label = {finding.check for finding in found.blocking if finding.column == label.name}
        if (label.strays and "new_class" in about_label) or (
            label.task == "regression" and "changed_type" in about_label
        ):
            workspace.forget_task()
        data.as_normal().save(workspace.accepted_folder())
        snapshot.set_pending(None)
    before, now = (schema_text(item).splitlines() for item in (schema, new))
    accepted = [f"Accepted: {finding.summary}" for finding in found.findings]
    return [
        *accepted,
        *difflib.unified_diff(before, now, "schema before", "schema now", lineterm=""),
    ]
