"""Scores a model on labels that arrived after its release."""

from functools import partial

from pydantic import BaseModel

from ..dataset import storage
from ..dataset.file_sample import OF_FILE, OF_NEW, FileSample
from ..dataset.ingest import attach_spools
from ..dataset.table import Source, Table
from ..errors import match_names
from ..evaluation.collapse import Part, find_collapses, name_files
from ..evaluation.comparison import PairSums, Side, build_comparison, sum_pair, with_loss_of
from ..evaluation.evaluate import evaluate
from ..evaluation.paired import find_clusters
from ..evaluation.result import Evaluation
from ..evaluation.sums import Answers
from ..model.predictor import load_predictor
from ..reading import Chunk
from ..settings.config import Config
from ..settings.gates import slice_columns
from ..support.merging import add
from ..support.parallel import Beam
from ..validation.findings import Finding, grade_findings
from .labelled_rows import keep_rows, make_reader
from .model_lookup import Found
from .skew import find_skew
from .snapshot import Snapshot
from .workspace import Workspace

BOUNDS = {"threshold", "fairness"}


class Monitoring(BaseModel):
    version: int | None
    rows: int
    left_out: dict[str, int]
    notes: list[str]
    findings: list[Finding]
    sources: list[Source]
    evaluation: Evaluation

    @property
    def metrics(self) -> dict[str, float]:
        return self.evaluation.overall

    @property
    def status(self) -> str:
        """It is `out_of_bounds` if only the user's own bounds no longer hold."""
        checks = {item.check for item in self.findings if item.severity == "stop"}
        return "collapsed" if checks - BOUNDS else "out_of_bounds" if checks else "ok"


def monitor(
    chunks: list[Chunk],
    sources: list[Source],
    model: Found,
    config: Config,
    beam: Beam,
    against: Found | None = None,
) -> Monitoring:
    """Scores a model on labelled rows. `sources` are the chunks' files, if they have any.

    With `against`, both models are scored, on the rows that neither has learned.
    """
    chunks = attach_spools(chunks, beam)
    readers = [make_reader(model, "the model", chunks, sources, config, beam)]
    if against:
        readers.append(make_reader(against, str(against), chunks, sources, config, beam))
    table, rows = readers[0].table, keep_rows(chunks, readers, beam)

    def present(names: list[str]) -> bool:
        return len(match_names(names, table.kinds)) == len(names) and (
            bool(model.version) or not names
        )

    kept = [rule for rule in config.evaluation.thresholds if present(slice_columns(rule.slice))]
    possible = {
        "slices": [spec for spec in config.slices if present(slice_columns(spec))],
        "protected": [name for name in config.protected if present([name])],
        "evaluation": config.evaluation.model_copy(update={"thresholds": kept}),
    }
    paths = [own for own, *_ in rows.paths]
    found = evaluate(paths, table, model.folder, [], config.model_copy(update=possible), beam)
    if against:
        work = partial(_compare_piece, folders=(model.folder, against.folder), table=table)
        pair = beam.reduce("Compare", rows.paths, work, add)
        found.baseline_version = against.version
        found.comparison = build_comparison(pair, model.card.label, against.card.label)
    agreement = Workspace(config).releases.release(model.version).agreement if model.version else 1
    collapse = _find_collapse(rows.sample, table, model, agreement)
    inputs = {column.name for column in model.card.inputs}
    scored = [column for column in readers[0].surveyed if column.name in inputs]
    sample = rows.sample.part(OF_NEW).select([column.name for column in scored])
    skew = find_skew(sample, scored, model.records, Snapshot.take(config), config)
    return Monitoring(
        version=model.version,
        rows=found.slices[0].rows,
        left_out=rows.left_out,
        notes=[
            f"Rows that {reader.name} was fitted on cannot be told from new ones here, unless "
            "their file is unchanged and the model is in its workspace."
            for reader in readers
            if not reader.record.can_recognise(list(reader.table.kinds))
        ],
        findings=[
            *grade_findings(skew, config.validation).misleading,
            *collapse,
            *_describe_broken_rules(found, bool(collapse)),
        ],
        sources=sources,
        evaluation=found,
    )


def _compare_piece(paths: tuple[str, ...], folders: tuple[str, str], table: Table) -> PairSums:
    """Scores the same rows with both models, each from the file that holds its own reading."""
    batches, sides = [storage.load([path]) for path in paths], []
    for rows, predictor in zip(batches, map(load_predictor, folders), strict=True):
        answers = Answers.of(rows, predictor.scores(rows), predictor.card)
        sides.append(Side(answers, with_loss_of(predictor.card.label, table.target)))
    ours, theirs = sides
    theirs = theirs._replace(answers=theirs.answers._replace(weights=ours.answers.weights))
    return sum_pair(ours, theirs, find_clusters(batches[0], table))


def _find_collapse(
    sample: FileSample, table: Table, model: Found, agreement: float
) -> list[Finding]:
    parts: list[Part] = [([], sample.part(OF_NEW))]
    if len(table.sources) > 1:
        parts += [([table.sources[n].path], rows) for n, rows in sample.by_file(OF_FILE)]
    causes = list(find_collapses(parts, table, load_predictor(model.folder), agreement))
    if not causes:
        return []
    unrelated = any(cause == "unrelated" for _, cause in causes)
    how = "they no longer follow its answers" if unrelated else "a constant does about as well"
    finding = Finding(
        check="collapse",
        column=table.target.name,
        expected="labels that the model predicts, as at its release",
        found=f"that {how}",
        files=name_files([paths for paths, _ in causes]),
        folder=table.folder,
        next_step="If the labels are joined to the right rows, retrain or roll back.",
    )
    return [finding]


def _describe_broken_rules(found: Evaluation, collapsed: bool) -> list[Finding]:
    return [
        Finding(
            check=rule.name,
            column=None,
            expected="that the model gate's rule holds",
            found=f"this: {rule.message.removesuffix('.')}",
            next_step="Consider retraining.",
            severity="stop" if rule.name in {"finite", *BOUNDS} else "report",
        )
        for rule in found.rules
        if rule.outcome != "passed" and not (collapsed and rule.name == "beats_constant")
    ]
