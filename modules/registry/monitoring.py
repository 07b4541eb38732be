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
from ..dataset.file_sample import FILE
from ..dataset.fingerprints import RowRecord
from ..dataset.ingest import spooled, survey_for_model
from ..dataset.labels import targets
from ..dataset.roles import LOGGED_TIME
from ..dataset.split import held_out_by
from ..dataset.table import Source, Table
from ..errors import InputError, paired
from ..evaluation.evaluate import evaluate
from ..evaluation.result import Evaluation
from ..reading import Chunk, Column
from ..settings.config import Config
from ..settings.gates import slice_columns
from ..support.merging import add
from ..support.parallel import Beam
from ..validation.findings import Finding
from .finding import Found
from .workspace import Workspace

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
        return "collapsed" if any(item.severity == "stop" for item in self.findings) else "ok"


@dataclass(frozen=True)
class _Job:
    table: Table  # Of the new rows.
    folder: str
    numbers: dict[str, int]  # Of the files.
    trained: Table
    trained_files: set[str]  # Those whose very content the model was made from.
    record: RowRecord | None


def monitor(
    chunks: list[Chunk], sources: list[Source], model: Found, config: Config, beam: Beam
) -> Monitoring:
    """`sources` are the chunks' files, if they have any."""
    releases, card, label = Workspace(config).releases, model.card, model.card.label
    trained = releases.table(model.version) if model.version else _table_of_card(model)
    sliced = [*config.slices, *(rule.slice for rule in config.evaluation.thresholds)]
    asked = [*config.protected, *(name for spec in sliced for name in slice_columns(spec))]
    wanted = {label.name, *trained.identity, *(column.name for column in card.inputs)}
    wanted |= set(paired(asked, trained.kinds).values())
    known = [*(c for c in trained.columns if c.name in wanted), Column(LOGGED_TIME, "datetime")]
    here = paired([column.name for column in known], chunks[0].names)
    if label.name not in here:
        raise InputError(f'{chunks[0].path} has no column "{label.name}" with the true labels.')
    columns = [replace(column, integer=False) for column in known if column.name in here]
    chunks = spooled(chunks, beam)
    _, settings = survey_for_model(chunks, card.reader(config.input), columns, beam)

    changes = {"columns": columns, "input": settings, "sources": sources, "label": label}
    table, digests = trained.model_copy(update=changes), {item.sha256 for item in trained.sources}
    folder = (
        model.version
        and set(trained.identity) <= set(here)
        and releases.fingerprints(model.version)
    )
    record = RowRecord(trained, folder) if folder else None
    record = record if record and record.tells_rows_apart() else None
    numbers = {source.path: number for number, source in enumerate(sources)}
    same = {source.path for source in sources if source.sha256 in digests}
    work = partial(_keep_rows, job=_Job(table, beam.scratch, numbers, trained, same, record))
    paths, counts = beam.reduce("Read", chunks, work, add)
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
    blind = "Rows that the model was fitted on cannot be told from new ones here, unless their "
    return Monitoring(
        version=model.version,
        rows=found.slices[0].rows,
        left_out=counts,
        notes=[] if record else [f"{blind}file is unchanged and the model is in its workspace."],
        findings=_findings(found),
        sources=sources,
        evaluation=found,
    )


def _table_of_card(model: Found) -> Table:
    card, classes = model.card, model.card.label.classes
    guessed = Column(
        card.label.name, "text" if classes and isinstance(classes[0].value, str) else "number"
    )
    columns = [*card.inputs, card.label_column or guessed]
    return Table(
        columns=columns, summaries={}, label=card.label, input=card.input, spellings=card.spellings
    )


def _keep_rows(chunk: Chunk, job: _Job) -> tuple[list[str], dict[str, int]]:
    table, label, rule = job.table, job.table.target, job.trained.split
    paths, counts = [], dict[str, Any]()
    for number, (cells, pieces) in enumerate(reading.cells_and_pieces(chunk)):
        if not len(cells):
            continue
        rows = canonical(reading.convert(cells, table.columns, table.input), table.spellings)
        files = np.array([job.numbers.get(piece.path, 0) for piece in chunk.pieces])[pieces]
        fitted = np.array([piece.path in job.trained_files for piece in chunk.pieces])[pieces]
        if job.record:
            fitted = job.record.fitted_on(rows)
        elif rule and rule.by != "copies" and fitted.any():
            fitted &= ~held_out_by(rule, rows, job.trained)
        reasons = {
            "rows without a label": np.array(rows[label.name].is_null()),
            "rows of a class that the model does not know": bool(label.classes)
            & (targets(rows[label.name], label) < 0),
            FITTED: fitted,
        }
        kept = np.ones(len(rows), bool)
        for what, hit in reasons.items():
            counts[what] = counts.get(what, 0) + int((kept & hit).sum())
            kept &= ~hit
        if kept.any():  # In random order, as samples are taken from a file's start.
            order = np.random.default_rng(0).permutation(np.flatnonzero(kept))
            paths.append(f"{job.folder}/labelled-{chunk.index:06}-{number:06}")
            storage.write(paths[-1], rows.append_column(FILE, pa.array(files)).take(order))
    return paths, counts


def _findings(found: Evaluation) -> list[Finding]:
    findings = [
        Finding(
            check=rule.name,
            column=None,
            expected="that the model gate's rule holds",
            found=f"this: {rule.message.removesuffix('.')}",
            next_step="Consider retraining.",
            severity="stop" if rule.name == "finite" else "report",
        )
        for rule in found.rules
        if not rule.passed and not (found.collapsed and rule.name == "beats_constant")
    ]
    if found.collapsed:
        collapse = Finding(
            check="collapse",
            column=found.label.name,
            expected="labels that the model predicts, as at its release",
            found="that it does little or no better than a constant",
            files=list(filter(None, found.collapsed)),
            next_step="If the labels are joined to the right rows, retrain or roll back.",
        )
        findings.insert(0, collapse)
    return findings
