"""Scores a model on labels that arrived after its release."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from .. import reading
from ..dataset import storage
from ..dataset.canonical import canonical
from ..dataset.file_sample import FILE, OF_FILE, OF_NEW, FileSample, Sizes
from ..dataset.fingerprints import RowRecord
from ..dataset.ingest import spooled, survey_for_model
from ..dataset.labels import targets
from ..dataset.roles import LOGGED_TIME
from ..dataset.table import Source, Table
from ..errors import InputError, paired
from ..evaluation.collapse import Part, find_collapses, name_files
from ..evaluation.evaluate import evaluate
from ..evaluation.result import Evaluation
from ..model.predictor import load_predictor
from ..reading import Chunk, Column
from ..settings.config import Config
from ..settings.gates import slice_columns
from ..support.merging import add
from ..support.parallel import Beam
from ..validation.findings import Finding, graded
from .finding import Found
from .skew import find_skew
from .snapshot import Snapshot
from .workspace import Workspace

BOUNDS = {"threshold", "fairness"}
FITTED = "rows that the model was fitted on"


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


@dataclass(frozen=True)
class _Job:
    table: Table  # Of the new rows.
    folder: str
    numbers: dict[str, int]  # Of the files.
    trained_files: set[str]  # Those whose very content the model was made from.
    record: RowRecord
    sizes: Sizes


def monitor(
    chunks: list[Chunk], sources: list[Source], model: Found, config: Config, beam: Beam
) -> Monitoring:
    """`sources` are the chunks' files, if they have any."""
    releases, card, label = Workspace(config).releases, model.card, model.card.label
    record = RowRecord(_table_of_card(model), None)
    if model.version:
        record = releases.row_record(model.version)
    trained = record.table
    sliced = [*config.slices, *(rule.slice for rule in config.evaluation.thresholds)]
    asked = [*config.protected, *(name for spec in sliced for name in slice_columns(spec))]
    wanted = {label.name, card.weight, *trained.identity, *trained.key}
    wanted |= {column.name for column in card.inputs}
    wanted |= set(paired(asked, trained.kinds).values())
    known = [*(c for c in trained.columns if c.name in wanted), Column(LOGGED_TIME, "datetime")]
    here = paired([column.name for column in known], chunks[0].names)
    if label.name not in here:
        raise InputError(f'{chunks[0].path} has no column "{label.name}" with the true labels.')
    columns = [replace(column, integer=False) for column in known if column.name in here]
    chunks = spooled(chunks, beam)
    surveyed, settings = survey_for_model(chunks, card.reader(config.input), columns, beam)

    changes = {"columns": columns, "input": settings, "sources": sources, "label": label}
    table, digests = trained.model_copy(update=changes), {item.sha256 for item in trained.sources}
    numbers = {source.path: number for number, source in enumerate(sources)}
    same = {source.path for source in sources if source.sha256 in digests}
    sizes = Sizes.within_budget(len(columns), len(sources), len(sources))
    job = _Job(table, beam.scratch, numbers, same, record, sizes)
    kept_rows = beam.reduce("Read", chunks, partial(_keep_rows, job=job), add)
    paths, counts = kept_rows.get("paths"), kept_rows.get("counts", {})
    counts = {what: count for what, count in counts.items() if count}
    if not paths:
        why = " and ".join(f"{count:,} {what}" for what, count in counts.items()) or "no rows"
        raise InputError(f"No rows are left to score: the data has {why}.")

    def present(names: list[str]) -> bool:
        return len(paired(names, table.kinds)) == len(names) and (bool(model.version) or not names)

    kept = [rule for rule in config.evaluation.thresholds if present(slice_columns(rule.slice))]
    possible = {
        "slices": [spec for spec in config.slices if present(slice_columns(spec))],
        "protected": [name for name in config.protected if present([name])],
        "evaluation": config.evaluation.model_copy(update={"thresholds": kept}),
    }
    found = evaluate(
        sorted(paths), table, model.folder, [], config.model_copy(update=possible), beam
    )
    agreement = releases.release(model.version).agreement if model.version else 1
    collapse = _find_collapse(kept_rows["sample"], table, model, agreement)
    inputs = {column.name for column in card.inputs}
    scored = [column for column in surveyed.columns if column.name in inputs]
    sample = kept_rows["sample"].part(OF_NEW).select([column.name for column in scored])
    skew = find_skew(sample, scored, model.records, Snapshot.take(config), config)
    recognised = record.can_recognise([column.name for column in columns])
    blind = "Rows that the model was fitted on cannot be told from new ones here, unless their "
    return Monitoring(
        version=model.version,
        rows=found.slices[0].rows,
        left_out=counts,
        notes=[]
        if recognised
        else [f"{blind}file is unchanged and the model is in its workspace."],
        findings=[
            *graded(skew, config.validation).misleading,
            *collapse,
            *_describe_broken_rules(found, bool(collapse)),
        ],
        sources=sources,
        evaluation=found,
    )


def _table_of_card(model: Found) -> Table:
    card = model.card
    columns = [*card.inputs, card.label_column]
    if card.weight:
        columns.append(Column(card.weight, "number"))
    return Table(
        columns=columns, summaries={}, label=card.label, input=card.input, spellings=card.spellings
    )


def _keep_rows(chunk: Chunk, job: _Job) -> dict[str, Any]:
    """Writes the rows that can be scored. Returns the paths, a sample and what was left out."""
    table, label, rng = job.table, job.table.target, np.random.default_rng(chunk.index)
    total: dict[str, Any] = {}
    for number, (cells, pieces) in enumerate(reading.cells_and_pieces(chunk)):
        if not len(cells):
            continue
        rows = canonical(reading.convert(cells, table.columns, table.input), table.spellings)
        files = np.array([job.numbers.get(piece.path, 0) for piece in chunk.pieces])[pieces]
        unchanged = np.array([piece.path in job.trained_files for piece in chunk.pieces])[pieces]
        with_files = rows.append_column(FILE, pa.array(files))
        reasons = {
            "rows without a label": np.array(rows[label.name].is_null()),
            "rows of a class that the model does not know": bool(label.classes)
            & (targets(rows[label.name], label) < 0),
            FITTED: job.record.recognise(with_files, may_be_old=unchanged).learned,
        }
        kept, found = np.ones(len(rows), bool), dict[str, Any](counts={})
        for what, hit in reasons.items():
            found["counts"][what] = int((kept & hit).sum())
            kept &= ~hit
        if kept.any():  # In random order, as samples are taken from a file's start.
            order = rng.permutation(np.flatnonzero(kept))
            rows, files, path = rows.take(order), files[order], f"{chunk.index:06}-{number:06}"
            found["paths"] = [f"{job.folder}/labelled-{path}"]
            storage.write(found["paths"][0], with_files.take(order))
            found["sample"] = FileSample.of(
                rows, files, kept[order], rng.random(len(rows)), job.sizes
            )
        total = add([total, found])
    return total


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
        if not rule.passed and not (collapsed and rule.name == "beats_constant")
    ]
