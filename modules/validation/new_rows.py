"""Judges files by themselves, since history would dilute their faults."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from ..dataset.file_sample import FILE, NEW_IN_FILE, OF_FILE, OF_NEW
from ..dataset.profile import Profile
from ..dataset.table import Summary, Table
from ..errors import quote_values
from ..settings.gates import ValidationSettings
from .classes import find_class_faults
from .column_checks import find_column_faults, list_watched_columns
from .described import Described
from .findings import Finding, grade_findings, resolve_check_settings
from .history import History, Usual

LEAST_ROWS = 20


def sample_new_rows(
    data: Described, reference: Described
) -> list[tuple[list[str], pa.RecordBatch]]:
    """Returns samples of the new rows with their files: all together, then file by file."""
    if not data.sample:
        return []
    known, sources = {source.sha256 for source in reference.table.sources}, data.table.sources
    each = {
        n: rows for n, rows in data.sample.by_file(NEW_IN_FILE) if sources[n].sha256 not in known
    }
    parts = [([sources[number].path], rows) for number, rows in each.items()]
    if len(parts) < 2:
        return parts
    together = data.sample.part(OF_NEW)
    together = together.filter(np.isin(together[FILE], list(each)))
    return [([paths[0] for paths, _ in parts], together), *parts] if len(together) else parts


def sample_last_file(data: Described) -> list[tuple[list[str], pa.RecordBatch]]:
    """Returns a sample of the last of several files, which a first run takes for new."""
    files = list(data.sample.by_file(OF_FILE)) if data.sample else []
    return [([data.table.sources[number].path], rows) for number, rows in files[1:][-1:]]


def find_lost_files(table: Table, served: Table) -> Iterator[Finding]:
    """Names the files that the model in service was made from, if only some of them are gone."""
    folder, old_folder = table.folder, served.folder
    here = {key for s in table.sources for key in (s.sha256, s.path, s.path.removeprefix(folder))}
    lost = [
        source.path.removeprefix(old_folder)
        for source in served.sources
        if not here & {source.sha256, source.path, source.path.removeprefix(old_folder)}
    ]
    if 0 < len(lost) < len(served.sources):
        yield Finding(
            check="lost_file",
            column=None,
            expected="the files that the model in service has learned",
            found=f"that {quote_values(lost)} {'is' if len(lost) == 1 else 'are'} gone",
            next_step="Restore any that was not removed on purpose.",
        )


def describe_rows(
    rows: pa.RecordBatch, table: Table, summaries: dict[str, Summary] | None = None
) -> Table:
    """The table as some of its rows alone would describe it."""
    summaries = summaries or {name: Profile.of(rows[name]).summary() for name in table.kinds}
    label = table.label
    if label and label.classes:
        found = {
            item["values"]: item["counts"] for item in rows[label.name].value_counts().to_pylist()
        }
        classes = [
            c.model_copy(update={"rows": found[c.value]})
            for c in label.classes + label.strays
            if c.value in found
        ]
        label = label.model_copy(update={"classes": classes, "strays": []})
    return table.model_copy(update={"summaries": summaries, "label": label, "conflicts": []})


def find_value_faults(
    old: Table,
    new: Table,
    domains: dict[str, set[str]],
    settings: ValidationSettings,
    usual: Callable[[str], Usual],
) -> Iterator[Finding]:
    """Yields the faults of the columns and of the label's classes."""
    yield from find_column_faults(old, new, domains, settings, usual)
    label = old.target
    if new.label and label.classes and old.kinds[label.name] == new.kinds[new.label.name]:
        for finding in find_class_faults(
            label, new.label, resolve_check_settings(label.name, settings)
        ):
            if finding.check != "lost_class" or not usual(label.name).lost_class:
                yield finding


def find_odd_files(data: Described, settings: ValidationSettings) -> Iterator[Finding]:
    """Compares each of three or more files with the others, when there is no release yet."""
    table = data.table
    files = {
        n: rows
        for n, rows in (data.sample.by_file(OF_FILE) if data.sample else [])
        if len(rows) >= LEAST_ROWS
    }
    history, names = (
        History(table, list(files.values())),
        [*list_watched_columns(table, table), table.target.name],
    )
    for place, (number, rows) in enumerate(files.items() if len(files) > 2 else []):
        own = describe_rows(rows, table, {name: history.summaries(name)[place] for name in names})
        rest = table.model_copy(
            update={"summaries": {name: history.rest(name, place) for name in names}}
        )
        faults = find_value_faults(
            rest, own, {}, settings, partial(_find_usual_among_others, history, place)
        )
        for finding in grade_findings(list(faults), settings).blocking:
            finding.check, finding.files = "odd_file", [table.sources[number].path]
            finding.expected += ", as in the other files"
            finding.next_step = "Check this file, which is unlike all the others."
            yield finding


def _find_usual_among_others(history: History, place: int, name: str) -> Usual:
    strayed = history.strayed(name)
    return Usual.at_most(strayed[:place] + strayed[place + 1 :])
