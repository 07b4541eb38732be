"""Type inference: from the survey of all rows to one type for each column."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import InputError, find_column, quote_values
from ..settings.reading import InputSettings
from .chunks import Chunk
from .column_type import ColumnType, Conflict
from .columns import BY_COLUMN, DECIMALS, Column, get_for_column, match_known_columns, pin_settings
from .surveying import Survey, merge, survey


@dataclass(frozen=True)
class InferredTypes:
    columns: list[Column]
    rows: int
    missing: dict[str, int]
    notes: list[str]
    conflicts: list[Conflict]


def describe(
    chunks: Sequence[Chunk], settings: InputSettings, known: Sequence[Column] = ()
) -> InferredTypes:
    """Surveys, merges and decides in this process."""
    return infer_types(merge(survey(chunk, settings, known) for chunk in chunks), settings, known)


def infer_types(
    surveyed: Survey, settings: InputSettings, known: Sequence[Column] = ()
) -> InferredTypes:
    """Types the columns. `known` ones keep their name, kind and spelling where the cells allow."""
    chunks = [surveyed.chunks[index] for index in sorted(surveyed.chunks)]
    if not surveyed.rows:
        paths = quote_values(
            dict.fromkeys(piece.path for chunk in chunks for piece in chunk.pieces)
        )
        raise InputError(f"There are no rows in {paths}, only a header. Export the data again.")
    if not known:
        _check_settings(settings, chunks[0].names)
    refuse_nested_columns(chunks, settings)
    saved = match_known_columns(chunks[0].names, known)
    settings = pin_settings(settings, chunks[0].names)
    inferred = [ColumnType(name, surveyed, settings, saved.get(name)) for name in chunks[0].names]
    shown = {spelling for item in inferred for spelling in item.spellings}
    changed = {mark for j in inferred if j.known for mark in j.spellings - {j.known.decimal}}
    columns = [item.column(shown, changed.intersection(DECIMALS)) for item in inferred]
    return InferredTypes(
        columns,
        surveyed.rows,
        {column.name: item.missing(column) for column, item in zip(columns, inferred, strict=True)},
        _list_file_notes(surveyed) + [note for item in inferred for note in item.notes],
        [item.conflict for item in inferred if item.conflict],
    )


def _check_settings(settings: InputSettings, names: list[str]) -> None:
    for setting in BY_COLUMN:
        if isinstance(by_column := getattr(settings, setting), dict):
            for name in by_column:
                find_column(name, names, f"input.{setting}")


def refuse_nested_columns(
    chunks: Sequence[Chunk], settings: InputSettings, drop: Sequence[str] = ()
) -> None:
    """Lets through those that are dropped, or are to be read as text."""
    types = settings.types | dict.fromkeys(drop, "text")
    for piece in (piece for chunk in chunks for piece in chunk.pieces):
        for name in (name for name in piece.nested if get_for_column(types, name) != "text"):
            raise InputError(
                f'{piece.nested[name]}: column "{name}" holds a list or an object. Flatten it, '
                f"leave it out with --drop, or set input.types.{name} to text."
            )


def _list_file_notes(surveyed: Survey) -> list[str]:
    """One line for each note, however many files it is about."""
    paths: dict[str, list[str]] = {}
    for note in sorted(surveyed.notes):
        paths.setdefault(note.text, []).append(note.path)
    return [
        f"{first} and {len(more):,} more: {note}" if more else f"{first}: {note}"
        for note, (first, *more) in paths.items()
    ]
