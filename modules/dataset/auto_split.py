"""Measures, on a sample, whether a date or a repeating id would make a random split optimistic.

Optimism is the share of a small boosted model's squared error that a random split would hide.
A column's name only breaks a tie.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import match_names
from .canonical import as_floats, hash_cells, hash_rows
from .file_sample import OF_FILE, OF_NEW, FileSample
from .labels import encode_targets
from .roles import DROPPED, could_be_times, is_prose
from .table import Table

CLEAR = 0.1
LEAST_ROWS = 200
LEAST_FILES = 3
CELLS = 400_000
ORIGINS = (0.6, 0.8, 1.0)  # Each two bound a period, which is forecast from the rows before it.
YEAR = 365.25 * 86_400
LIFETIME = 25 * YEAR
TREES = {"num_leaves": 24, "learning_rate": 0.2, "min_data_in_leaf": 30, "max_bin": 127}
QUIET = {"verbose": -1, "deterministic": True, "force_col_wise": True, "num_threads": 1}
_WORD = "(?i)(?:^|[^a-z])(?:{})s?(?:$|[^a-z])"
NAMES_AN_ID = re.compile(
    _WORD.format("id|key|nbr|no|patient|subject|customer|user|account") + "|(?-i:[a-z]I[dD]$)"
)
NAMES_A_PLACE = re.compile(
    _WORD.format("zip.*|post.*|region|state|city|country|county|area|district|tract")
)
NAMES_A_BIRTH = re.compile("(?i)birth|born|^dob$")


class Choice(NamedTuple):
    optimism: float
    by: str
    column: str
    evidence: str = ""

    @property
    def reason(self) -> str:
        hidden = f"a random split would hide about {self.optimism:.0%} of the error on new data"
        return self.evidence or hidden


def choose_split(table: Table, samples: FileSample, weight: str | None) -> Choice | None:
    """Returns the date that orders the files, or the column that flatters a random split most."""
    if not table.label or table.kinds[table.label.name] == "datetime":
        return None
    dates = [name for name in table.usable if holds_dates(name, table)]
    files = [rows for _, rows in samples.by_file(OF_FILE)]
    for name in dates:
        if _orders_files(name, files):
            return Choice(1, "time", name, "each file holds a later period than the one before")
    sample = samples.part(OF_NEW)
    times = [name for name in dates if _dates_the_rows(name, dates, table, sample)][:3]
    ids = [name for name in table.kinds if name not in dates and _may_be_an_id(name, table)]
    if not (times or ids):
        return None
    unused = set(match_names(filter(None, [weight]), table.kinds).values())
    # A hash split keeps copies of a row together. This also puts the rows in hash order.
    rows = sample.take(np.unique(hash_rows(sample, table.usable), return_index=True)[1])
    rows = rows[: max(CELLS // len(table.kinds), 2000)]
    y = encode_targets(rows[table.label.name], table.label)
    if table.label.classes:  # The commonest class against the others.
        y = (y == np.bincount(y + 1).argmax() - 1).astype(float)
    if len(rows) < LEAST_ROWS or not y.std():
        return None
    y = np.clip(y, *np.quantile(y, [0.001, 0.999])) if not table.label.classes else y
    y = (y - y.mean()) / (y.std() or 1)
    ids = [name for name in ids if _acts_as_an_id(name, table, rows[name], y)]
    unused.update(ids)
    names = [n for n in table.usable if n not in unused and not is_prose(table.summaries[n])]
    if not names or not (times or ids):
        return None
    x = np.column_stack(
        [part for name in names for part in _make_features(rows[name], name in times, y)]
    )
    found = [
        Choice(_measure_time_optimism(as_floats(rows[name]), x, y), "time", name) for name in times
    ]
    if ids:
        residuals = y - _fit(x, y, min_data_in_leaf=max(30, len(y) // 25)).predict(x)
        found += [
            Choice(
                _measure_group_optimism(rows[n], residuals, _measure_group_size(n, table)),
                "group",
                n,
            )
            for n in ids
        ]
    return max(found) if max(found).optimism >= CLEAR else None


def holds_dates(name: str, table: Table) -> bool:
    summary = table.summaries[name]
    dated = table.kinds[name] == "datetime" or (
        summary.percentiles and could_be_times(summary.percentiles[1:-1])
    )
    return bool(dated and summary.distinct >= 5 and summary.missing_share < 0.2)


def _orders_files(name: str, files: list[pa.RecordBatch]) -> bool:
    """Whether the files cover one period after another. Several may share a period."""
    known = (as_floats(rows[name].drop_null()) for rows in files)
    spans = sorted(tuple(np.quantile(t, [0.05, 0.95], method="nearest")) for t in known if len(t))
    ends = np.maximum.accumulate([end for _, end in spans])
    starts = [place for place in range(1, len(spans)) if spans[place][0] > ends[place - 1]]
    sizes = [end - start for start, end in pairwise([0, *starts, len(spans)])]
    return len(sizes) >= LEAST_FILES and max(sizes) <= len(spans) / 2


def _dates_the_rows(name: str, dates: list[str], table: Table, sample: pa.RecordBatch) -> bool:
    """Whether a date says when the row happened, rather than when its subject was born or built.

    New rows would repeat a date of the second kind, not come after it. Such a date lies years
    before another in its row, or is scattered over decades and keeps to no schedule.
    """
    summary, times = table.summaries[name], as_floats(sample[name])
    if summary.distinct < 10 or summary.top_share >= 0.15:
        return False
    values, counts = np.unique(times[np.isfinite(times)], return_counts=True)
    if table.kinds[name] != "datetime" or len(values) < 10:
        return not NAMES_A_BIRTH.search(name)
    for other in (other for other in dates if table.kinds[other] == "datetime"):
        if np.mean(as_floats(sample[other]) - times > 2 * YEAR) > 0.75:
            return False
    gaps = np.diff(values)
    evenly_spaced = np.mean(gaps < 1.2 * np.median(gaps)) > 0.75
    evenly_filled = np.mean(np.abs(np.diff(counts))) < 0.25 * np.sqrt(counts.mean())
    if evenly_spaced and evenly_filled:
        return True
    span = summary.percentiles[95] - summary.percentiles[5]
    return span < LIFETIME and not NAMES_A_BIRTH.search(name)


def _measure_group_size(name: str, table: Table) -> float:
    return table.summaries[name].present / max(table.summaries[name].distinct, 1)


def _may_be_an_id(name: str, table: Table) -> bool:
    column, summary = next(c for c in table.columns if c.name == name), table.summaries[name]
    whole = column.kind == "text" and not is_prose(summary) or column.integer
    repeating = (
        summary.distinct >= 30
        and _measure_group_size(name, table) > 1.2
        and summary.missing_share < 0.05
    )
    is_label = table.label and name == table.label.name
    return whole and repeating and not is_label and not NAMES_A_PLACE.search(name)


def _acts_as_an_id(name: str, table: Table, cells: pa.Array, y: np.ndarray) -> bool:
    """An id has many values with few rows each. Unlike a measurement, near values are not alike."""
    if table.left_out.get(name) == DROPPED:  # It was read as text, whatever it holds.
        with suppress(pa.ArrowInvalid):
            cells = cells.cast(pa.float64())
    groups, distinct, is_text = (
        _number_groups(cells),
        table.summaries[name].distinct,
        cells.type == pa.string(),
    )
    alike, named = _measure_correlation(groups, y), bool(NAMES_AN_ID.search(name))
    if not is_text:
        means = np.bincount(groups, y) / np.bincount(groups)
        neighbours_alike = np.mean(means[1:] * means[:-1]) / max(alike, 1e-9)
        if neighbours_alike > (0.6 if named else 0.3) or (as_floats(cells) % 1 > 0).any():
            return False
    coded = (
        not is_text or pc.mean(pc.match_substring_regex(cells, r"\d").cast(pa.int8())).as_py() > 0.9
    )
    fixes_label = alike > 0.95 and (coded or distinct >= 100)
    signs = [coded, distinct >= 100, _measure_group_size(name, table) <= 50]
    return alike > 0.05 and bool(fixes_label or sum(signs) + named >= len(signs))


def _number_groups(cells: pa.Array) -> np.ndarray:
    """Numbers the distinct cells from 0. Numbers keep their order."""
    return np.unique(
        hash_cells(cells) if cells.type == pa.string() else as_floats(cells), return_inverse=True
    )[1]


def _measure_correlation(groups: np.ndarray, values: np.ndarray) -> float:
    """Returns the correlation between two rows of one group, less three standard errors."""
    others = np.bincount(groups)[groups] - 1
    mean_of_others = (np.bincount(groups, values)[groups] - values) / np.maximum(others, 1)
    if (paired := others > 0).sum() < 30:
        return 0.0
    products, squares = (values * mean_of_others)[paired], values[paired] ** 2
    found = products.mean() / (squares.mean() or 1)
    return found - 3 * max(1 - found**2, 0) * np.sqrt(2 / paired.sum())


def _make_features(cells: pa.Array, is_time: bool, y: np.ndarray) -> Iterator[np.ndarray]:
    if cells.type == pa.string():  # A category counts as its mean label, shrunk if it is rare.
        groups = _number_groups(cells)
        counts = np.bincount(groups)
        yield np.where(counts >= 30, np.bincount(groups, y) / counts, 0)[groups]
        return
    yield (values := as_floats(cells))
    if is_time:
        yield from (values % 86_400, (values // 86_400 + 3) % 7, values // 86_400 % 365.25)


def _fit(x: np.ndarray, y: np.ndarray, **settings: Any) -> Any:
    import lightgbm

    return lightgbm.train(TREES | QUIET | settings, lightgbm.Dataset(x, y), 60)


def _measure_time_optimism(times: np.ndarray, x: np.ndarray, y: np.ndarray) -> float:
    """Returns the larger optimism of the last two periods, as one of them may have been calm."""
    periods = pairwise(np.nanquantile(times, ORIGINS))
    known = ((start, ~(times > end)) for start, end in periods)
    return max(_measure_period_optimism(times[own], x[own], y[own], start) for start, own in known)


def _measure_period_optimism(
    times: np.ndarray, x: np.ndarray, y: np.ndarray, start: float
) -> float:
    """Returns the optimism of a random split for the rows after `start`.

    Half of the latest rows are scored by a model of the past, and by one that has the others.
    """
    late = times > start
    scored = late & (np.arange(len(y)) % 2 == 0)
    if scored.sum() < 20:
        return 0.0
    past, mixed = (y - _fit(x[fitted], y[fitted]).predict(x) for fitted in (~late, ~scored))
    gains = past[scored] ** 2 - mixed[scored] ** 2
    gain = max(gains.mean() - 3 * gains.std() / np.sqrt(len(gains)), 0) / (
        np.mean(past[scored] ** 2) or 1
    )
    # A larger model would also learn each row's error from its two neighbours in time.
    near = max(
        _measure_correlation(np.arange(len(y)) // 2, mixed[np.argsort(times, kind="stable")]), 0
    )
    return 1 - (1 - gain) * (1 - 2 * near**2 / (1 + near**2))


def _measure_group_optimism(cells: pa.Array, residuals: np.ndarray, size: float) -> float:
    """The share of a row's error that the other rows of its group in `train` would explain."""
    alike, others = max(_measure_correlation(_number_groups(cells), residuals), 0), 0.8 * (size - 1)
    return alike**2 * others / (1 + max(others - 1, 0) * alike)
