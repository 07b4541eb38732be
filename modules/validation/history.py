"""What earlier files were like, so that the gate allows for seasons, regions and small files."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from ..dataset.canonical import as_floats
from ..dataset.file_sample import OF_FILE
from ..dataset.labels import index_classes
from ..dataset.profile import Profile
from ..dataset.table import Summary, Table
from . import measures
from .described import Described

MOST_FILES = 60
MOST_PERIODS = 36
ENOUGH_FILES = 12


class Usual(NamedTuple):
    """How far one column has strayed from the whole in a part of the data, or at most in any."""

    missing: float = 0.0
    emptied: float = 0.0
    constant: float = 0.0
    factor: float = 1.0
    flipped: float = 0.0
    unknown: float = 0.0
    distance: float = 0.0
    lost_class: float = 0.0

    @classmethod
    def at_most(cls, parts: Sequence["Usual"]) -> Self:
        return cls(*np.array([cls(), *parts], float).max(axis=0))


class History:
    def __init__(
        self,
        table: Table | None = None,
        files: Sequence[pa.RecordBatch] = (),
        periods: Sequence[pa.RecordBatch] = (),
    ) -> None:
        self.table, self.parts, self.file_count = table, [*files, *periods], len(files)
        self.summaries, self.strayed = cache(self._summarise_parts), cache(self._measure_strays)
        self._parts_with = cache(self._count_parts)

    @classmethod
    def like(cls, reference: Described | None, new: Mapping[str, Summary]) -> Self:
        """The reference's files and, if they are few, its periods as long as the `new` rows'."""
        if not (reference and reference.sample):
            return cls()
        table, files = reference.table, [rows for _, rows in reference.sample.by_file(OF_FILE)]
        periods = []
        for name in [n for n in table.usable if table.kinds[n] == "datetime" and n in new][:1]:
            if len(files) < ENOUGH_FILES and new[name].percentiles:
                length = np.ptp(new[name].percentiles)
                periods = _cut_into_periods(reference.sample.part(OF_FILE), name, length)
        chosen = files[:: -(1 + len(files) // MOST_FILES)] if len(files) > 1 else []
        return cls(table, chosen, periods)

    def usual_for(self, rows: int, name: str) -> Usual:
        """Returns how far this many rows may stray from the whole.

        As many rows as the whole had should be like the whole, but for the values they add.
        """
        whole = max(item.rows for item in self.table.summaries.values()) if self.table else 0
        if self.file_count > 2 and rows > 0.9 * whole:
            return Usual(unknown=self.usual(name).unknown)
        return self.usual(name)

    def usual(self, name: str) -> Usual:
        return Usual.at_most(self.strayed(name))

    def rest(self, name: str, part: int) -> Summary:
        """The whole but one part. For numbers, the whole will do unless the part has moved."""
        assert self.table
        whole, own = self.table.summaries[name], self.summaries(name)[part]
        if whole.percentiles and measures.measure_unit_factor(whole, own, 1) > 1.25:
            most = 1 + 5000 // len(self.parts)
            others = [rows[name][:most] for n, rows in enumerate(self.parts) if n != part]
            return Profile.of(pa.concat_arrays(others)).summary()
        if not whole.values:
            return whole
        parts_with = self._parts_with(name, part < self.file_count)
        only = {v for v in own.values if parts_with[v] == 1 and whole.values.get(v, 0) > 1}
        # A value that is common in one part and in no other was new when that part came.
        values = {v: n for v, n in whole.values.items() if v not in only or own.values[v] < 3}
        present = whole.present - sum(whole.values.values()) + sum(values.values())
        return whole.model_copy(update={"values": values, "present": present})

    def _count_parts(self, name: str, files: bool) -> Counter[str]:
        """Counts the files, or else the periods, that hold each value."""
        found, cut = self.summaries(name), self.file_count
        return Counter(v for part in (found[:cut] if files else found[cut:]) for v in part.values)

    def _summarise_parts(self, name: str) -> list[Summary]:
        return [Profile.of(part[name]).summary() for part in self.parts]

    def _measure_strays(self, name: str) -> list[Usual]:
        if not (self.table and self.parts and name in self.table.kinds):
            return []
        whole, label, result = self.table.summaries[name], self.table.target, []
        for place, own in enumerate(self.summaries(name)):
            lost = 0.0
            if name == label.name and label.classes:
                counts = np.bincount(
                    index_classes(self.parts[place][name], label) + 1,
                    minlength=len(label.classes) + 1,
                )
                lost = any(
                    not n and item.rows * own.rows > 5 * whole.rows
                    for item, n in zip(label.classes, counts[1:], strict=True)
                )
            result.append(
                Usual(
                    missing=own.missing_share
                    - whole.missing_share
                    - measures.estimate_missing_noise(whole, own) / 2,
                    emptied=not own.present and whole.missing_share**own.rows < 1e-3,
                    constant=own.top_share >= 0.98 and whole.top_share ** (own.present - 1) < 1e-2,
                    factor=measures.measure_unit_factor(whole, own, 1),
                    flipped=measures.is_flipped(whole, own),
                    unknown=measures.measure_unknown_excess(self.rest(name, place), own)
                    if whole.values
                    else 0,
                    distance=measures.measure_excess_distance(whole, own),
                    lost_class=lost,
                )
            )
        return result


def _cut_into_periods(rows: pa.RecordBatch, name: str, length: float) -> list[pa.RecordBatch]:
    """Cuts rows into periods of at least a day, and picks some, if there are three or more."""
    times, length = as_floats(rows[name]), max(length, 86_400)
    periods = np.floor((times - np.nanmin(times, initial=np.inf) // 86_400 * 86_400) / length)
    found = np.unique(periods[np.isfinite(periods)])
    chosen = found[:: 1 + len(found) // MOST_PERIODS]
    return [rows.filter(periods == period) for period in chosen if len(found) > 2]
