"""From the evidence of all rows to one type for each column."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import InputError, find_column, name_key, quoted
from ..settings.reading import InputSettings
from .chunks import Chunk
from .columns import DECIMALS, Column
from .evidence import Evidence, merge, survey
from .judge import Conflict, Judge


@dataclass(frozen=True)
class Reading:
    columns: list[Column]
    rows: int
    missing: dict[str, int]
    notes: list[str]
    conflicts: list[Conflict]


def describe(
    chunks: Sequence[Chunk], settings: InputSettings, known: Sequence[Column] = ()
) -> Reading:
    """Surveys, merges and decides in this process."""
    return decide(merge(survey(chunk, settings, known) for chunk in chunks), settings, known)


def decide(evidence: Evidence, settings: InputSettings, known: Sequence[Column] = ()) -> Reading:
    """Types the columns. `known` ones keep their name, kind and spelling where the cells allow."""
    chunks = [evidence.chunks[index] for index in sorted(evidence.chunks)]
    if not evidence.rows:
        paths = quoted(dict.fromkeys(piece.path for chunk in chunks for piece in chunk.pieces))
        raise InputError(f"There are no rows in {paths}, only a header. Export the data again.")
    if not known:
        _check_settings(settings, chunks[0].names)
    saved = {name_key(column.name): column for column in known}
    judges = [
        Judge(name, evidence, settings, saved.get(name_key(name))) for name in chunks[0].names
    ]
    shown = {spelling for judge in judges for spelling in judge.spellings}
    changed = {mark for j in judges if j.known for mark in j.spellings - {j.known.decimal}}
    columns = [judge.column(shown, changed.intersection(DECIMALS)) for judge in judges]
    return Reading(
        columns,
        evidence.rows,
        {
            column.name: judge.missing(column.kind)
            for column, judge in zip(columns, judges, strict=True)
        },
        _file_notes(evidence) + [note for judge in judges for note in judge.notes],
        [judge.conflict for judge in judges if judge.conflict],
    )


def _check_settings(settings: InputSettings, names: list[str]) -> None:
    for setting in ("types", "date_formats", "missing_values"):
        if isinstance(by_column := getattr(settings, setting), dict):
            for name in by_column:
                find_column(name, names, f"input.{setting}")


def _file_notes(evidence: Evidence) -> list[str]:
    """One line for each note, however many files it is about."""
    paths: dict[str, list[str]] = {}
    for note in sorted(evidence.notes):
        paths.setdefault(note.text, []).append(note.path)
    return [
        f"{first}{f' and {len(more):,} more' * bool(more)}: {note}"
        for note, (first, *more) in paths.items()
    ]
