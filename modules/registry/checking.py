"""Applies the data gate to rows that are not being trained on."""

from ..dataset.ingest import ingest
from ..dataset.rereading import as_read_for, list_unreadable_columns, without_cells
from ..dataset.roles import DROPPED
from ..dataset.sources import Sources
from ..dataset.table import Table
from ..errors import InputError, normalise_name
from ..evaluation.collapse import find_collapses, name_files
from ..model.predictor import Predictor, load_predictor
from ..reading import plan
from ..settings.config import Config
from ..support import files
from ..support.parallel import Beam
from ..validation.described import Described
from ..validation.findings import Finding, Findings, grade_findings
from ..validation.gate import check_for_leaks, compare
from ..validation.new_rows import sample_new_rows
from ..validation.statistics import compute_statistics
from .snapshot import Snapshot
from .workspace import Workspace


def with_collapse(
    found: Findings, data: Described, known: Described | None, snapshot: Snapshot, config: Config
) -> Findings:
    """Adds the served model's view of the rows that are new to it, if nothing has stopped them yet.

    `known` is that model's own data, so accepting one change hides no other.
    """
    if found.blocking or not (known and data.table.label):
        return found
    table, served = data.table, snapshot.baseline(snapshot.versions[-1])
    accepted = snapshot.accepted_findings().blocking
    cleared = {path for item in accepted if item.check == "collapse" for path in item.files}
    if cleared and (reference := snapshot.reference()):  # Only in the state that was shown.
        cleared &= {item.path for item in table.sources if item in reference.table.sources}
    parts = [part for part in sample_new_rows(data, known) if not cleared & set(part[0])]
    if not parts or not served.knows_label(table):
        return found
    predictor = load_predictor(served.model)
    inputs = [column.name for column in predictor.card.inputs]
    unusable = {
        *list_unreadable_columns(served.table, table.kinds, table.contract.reread, inputs),
        *(item.column for item in accepted if item.column in inputs),
        *(name for name in inputs if table.left_out.get(name) == DROPPED),
    }
    if any(_changes_label(item, table) for item in accepted) or _is_blind(
        predictor, known, unusable
    ):
        return found
    parts = [
        (paths, without_cells(as_read_for(served.table, rows), served.table, unusable))
        for paths, rows in parts
    ]
    causes = find_collapses(parts, table, predictor, served.agreement)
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
    return grade_findings([*found.findings, finding], config.validation)


def _is_blind(predictor: Predictor, known: Described, names: set[str]) -> bool:
    """Whether next to nothing is left of a model's answers without these columns."""
    if not (names and known.sample):
        return len(names) == len(predictor.columns)
    rows = known.sample.rows[:: 1 + len(known.sample.rows) // 2000]
    whole, left = (
        predictor.scores(own).var(axis=0).sum()
        for own in (rows, without_cells(rows, known.table, names))
    )
    return bool(left < 0.1 * whole)


def _changes_label(finding: Finding, table: Table) -> bool:
    """Whether a finding is one of the label itself, after which old answers no longer fit it."""
    return finding.column == table.target.name and finding.check not in ("collapse", "new_class")


def check_files(sources: Sources, config: Config, beam: Beam) -> tuple[Table, Findings]:
    """The files are read as the training data was, unless `config` says otherwise."""
    workspace, snapshot = Workspace(config), Snapshot.take(config)
    release, schema = workspace.releases.require_current(), snapshot.parse_schema()
    served = snapshot.served_data()
    if schema is None or served is None:
        raise InputError(
            f"{workspace.schema_path} is missing. `tabrail run` writes it at the next push."
        )
    trained = workspace.releases.table(release.version)
    label, reader = trained.target.name, trained.input.overlaid(config.input)
    chunks = plan(sources.paths, reader)
    inherited = {
        "label": label if normalise_name(label) in map(normalise_name, chunks[0].names) else None,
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
    known = snapshot.reference() if table.label else served  # Rows without a label are for it.
    faults = compare(data, schema, known, config.validation, not_needed=not_needed)
    faults = [item for item in faults if item.column not in unsent]
    if table.label and not grade_findings(faults, config.validation).blocking:
        faults += check_for_leaks(data, None, schema, served, config)
    found = with_collapse(grade_findings(faults, config.validation), data, served, snapshot, config)
    found = found.within(table.folder)
    if table.label and found.can_be_accepted and files.is_writable(workspace.root):
        snapshot.set_pending(data, found)
    return table, found
