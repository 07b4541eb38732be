"""Which columns the model takes, and how each is encoded."""

from collections.abc import Iterator

import numpy as np
from pydantic import BaseModel

from ..dataset.roles import DROPPED, ID_LIKE, is_prose
from ..dataset.table import Summary, Table
from ..errors import InputError, find_column
from ..settings.config import Config
from ..settings.preprocessing import OPTIONS, ColumnSettings, Cross
from .numbers import DAY, PERIODS

MOST_ONE_HOT = 1000
MANY_VALUES = 100
ROWS_IN_PERIOD = 20
ROWS_FOR_TIMETABLE = 50_000
FEW_ROWS = 200  # With so few, new numbers often lie beyond the bins, or between distant edges.
# The last bucket stands for all later rows. A narrow one would carry a holiday into the future.
TIME_BUCKETS = 32
# Until a cycle has come round again, its parts only name the days that the data happens to hold.
LEAST_DAYS = {"day": 730, "month": 730, "day_of_year": 450}


class Plan(BaseModel):
    """How each column is encoded. Columns in `carry` pass through unchanged.

    As a dict, it is the `custom_config` of `preprocessing_fn`.
    """

    kinds: dict[str, str]
    options: dict[str, ColumnSettings] = {}
    crosses: list[Cross] = []
    carry: list[str] = []
    weight: str | None = None
    time: str | None = None  # The column that the rows were split by in time.
    group: str | None = None  # The column whose groups the split keeps together.
    required: list[str] = []  # The columns without which a row gets no answer.
    codes: list[str] = []  # The number columns that are categories as well.
    keyed: list[str] = []  # The categories with so many values that they get keys as well.
    periods: list[tuple[str, str]] = []  # Dates that get keys, each with one of `PERIODS`.
    screened_out: list[str] = []  # The columns that are taken, but get no features.
    wordy: list[str] = []  # The columns that a word model reads: prose, and long category names.
    lines: bool = False  # Whether each number is also given as it is, for a straight line.
    unlearnable_parts: list[str] = []  # Of that column: cycles that the data has too little of.

    def of(self, name: str) -> ColumnSettings:
        return self.options.get(name, _DEFAULTS)

    @property
    def encoded(self) -> list[str]:
        """The columns that get features."""
        unused = set(self.screened_out)
        return [name for name in self.kinds if name not in unused]

    def names(self, kind: str) -> list[str]:
        return [name for name in self.encoded if self.kinds[name] == kind]


_DEFAULTS = ColumnSettings()


def make_plan(table: Table, config: Config) -> Plan:
    weight = config.weight and table.find(config.weight, "weight")
    if weight and table.kinds[weight] != "number":
        raise InputError(f'weight: "{weight}" must hold numbers.')
    aside = {weight, *(table.find(name, "protected") for name in config.protected)}
    options = {table.find(name, "columns"): given for name, given in config.columns.items()}
    for name in options:
        if name in {*aside, table.target.name} or table.left_out.get(name) == DROPPED:
            raise InputError(f"columns.{name} has no effect: the model does not take this column.")
    # Options of its own bring back a column that only looked like an id.
    wanted = {*table.usable, *(n for n in options if table.left_out.get(n) == ID_LIKE)} - aside
    kinds = {name: table.kinds[name] for name in sorted(wanted)}
    if not kinds:
        raise InputError("No column is left to learn from, once protected ones are kept out.")
    required = [name for name in kinds if options.get(name, _DEFAULTS).required]
    options = {name: own.model_copy(update={"required": False}) for name, own in options.items()}
    options = {name: _fit_options(name, options.get(name, _DEFAULTS), table) for name in kinds}
    crosses = [
        cross.model_copy(
            update={"columns": [find_model_column(n, kinds, "crosses") for n in cross.columns]}
        )
        for cross in config.crosses
    ]
    _check_monotone(options, crosses, table)
    plan = Plan(kinds=kinds, options=options, crosses=crosses, weight=weight, required=required)
    if not config.preprocessing_fn:
        plan.wordy = [name for name in kinds if _is_wordy(options[name], table.summaries[name])]
        plain = [name for name in plan.names("text") if options[name] == _DEFAULTS]
        plan.keyed = [name for name in plain if table.summaries[name].distinct >= MANY_VALUES]
        plan.periods = [
            own for name in plan.names("datetime") for own in _find_periods(name, table)
        ]
    # A line is also what carries over best to a later period.
    plan.lines = table.rows["train"] <= FEW_ROWS or bool(table.time_axis)
    if (rule := table.split) and rule.by == "time" and rule.column:
        first, *_, last = table.summaries[rule.column].percentiles
        days, plan.time = (last - first) / 86_400, rule.column
        plan.unlearnable_parts = [part for part, least in LEAST_DAYS.items() if days < least]
        if options.get(rule.column) == _DEFAULTS:
            plan.options[rule.column] = ColumnSettings(buckets=TIME_BUCKETS)
    elif rule:
        plan.group = rule.column
        if plan.group in plan.keyed and len(kinds) > 1:  # Every group that is judged is a new one.
            plan.screened_out = [plan.group]
            plan.wordy = [name for name in plan.wordy if name != plan.group]
    plan.carry = [table.target.name, *filter(None, [weight, plan.time, plan.group])]
    return plan


def _check_monotone(options: dict[str, ColumnSettings], crosses: list[Cross], table: Table) -> None:
    for name in (name for name in options if options[name].monotone):
        if table.target.task == "multiclass":
            raise InputError(f"columns.{name}.monotone needs a number or two classes to predict.")
        if any(name in cross.columns for cross in crosses):
            raise InputError(f'crosses: "{name}" is monotone, which a cross of it would break.')


def _find_periods(name: str, table: Table) -> Iterator[tuple[str, str]]:
    """Yields the days and hours that many rows share, and the time of day in a long table."""
    times, rows = np.array(table.summaries[name].percentiles), table.summaries[name].present
    if not rows:
        return
    if (times % 3600).any() and rows >= ROWS_FOR_TIMETABLE:
        yield name, "quarter_hour"
    for part in ["day", "hour"] if (times % DAY).any() else ["day"]:
        is_shared = MANY_VALUES <= np.ptp(times) / PERIODS[part][0] <= rows / ROWS_IN_PERIOD
        if is_shared and not table.time_axis:  # There, every day to be answered is a new one.
            yield name, part


def _is_wordy(options: ColumnSettings, summary: Summary) -> bool:
    has_parts = summary.words >= 2 or summary.repeats < 0.1  # The parts of a code count as well.
    many_names = has_parts and summary.distinct >= MANY_VALUES and options == _DEFAULTS
    return bool(summary.words) and (options.encoding == "words" or many_names)


def _fit_options(name: str, given: ColumnSettings, table: Table) -> ColumnSettings:
    """A column's options with what the data settles, once all of them are known to apply."""
    kind, summary = table.kinds[name], table.summaries[name]
    asked = set(given.model_dump(exclude_defaults=True))
    if not asked - OPTIONS["words"] and not given.encoding and is_prose(summary):
        given = given.model_copy(update={"encoding": "words"})
    encoding = "levels" if given.levels else given.encoding or "embedding"
    if wrong := asked - OPTIONS[encoding if kind == "text" else kind]:
        what = f"a text column encoded as {encoding}" if kind == "text" else f"a {kind} column"
        raise InputError(f"columns.{name}: `{min(wrong)}` does not apply to {what}.")
    if encoding == "one_hot":
        return given.model_copy(update={"top_k": min(given.top_k, summary.distinct, MOST_ONE_HOT)})
    levels = given.levels and [str(table.value(name, level, "levels")) for level in given.levels]
    return given.model_copy(update={"levels": levels})


def find_model_column(name: str, kinds: dict[str, str], setting: str) -> str:
    try:
        return find_column(name, kinds, setting)
    except InputError:
        raise InputError(
            f'{setting}: "{name}" is not among the columns that the model uses.'
        ) from None
