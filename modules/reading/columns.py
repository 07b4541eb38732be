"""A column's type, and the rules by which its cells are read."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ..errors import match_names, normalise_name
from ..settings.reading import DateOrder, Decimal, InputSettings, Kind
from .dates import LAST_YEAR
from .text import tidy

DECIMALS: tuple[Decimal, ...] = (".", ",")
DATE_ORDERS: tuple[DateOrder, ...] = ("day_first", "month_first", "year_first")
MYSQL_NULL = "\\N"
BY_COLUMN = ("types", "date_formats", "missing_values")
NOUNS = {"number": "a number", "datetime": "a date", "text": "text"}
NO_VALUES = [
    *["na", "n/a", "<na>", "#n/a", "nat", "null", "none", "\\n"],
    *["n.a.", "n.a", ".", "..", "...", ":", "0000-00-00", "0000-00-00 00:00:00"],
    *(sign + word for sign in ("", "+", "-") for word in ("nan", "inf", "infinity", "∞")),
    *["#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#error!"],
]
"""Missing in a number, date or boolean column, and values in other text."""
NO_VALUE = re.compile("(?i)" + "|".join(map(re.escape, NO_VALUES)))
BOOLEANS = [("false", "f", "true", "t"), ("no", "n", "yes", "y"), ("0", "0.0", "1", "1.0")]
TRUTH = {word: place > 1 for family in BOOLEANS for place, word in enumerate(family)}


def find_boolean_pair(values: Iterable[str]) -> str | None:
    """Returns a pair such as `no/yes`, if the values are spellings of false and true.

    Each family of spellings must show both, since `f`, `t` and `n` may well be three categories.
    """
    words = {value.lower() for value in values}
    families = [found for family in BOOLEANS if (found := [w for w in family if w in words])]
    if not words or words - TRUTH.keys() or any(TRUTH[f[0]] or not TRUTH[f[-1]] for f in families):
        return None
    return f"{families[0][0]}/{next(word for word in families[0] if TRUTH[word])}"


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    integer: bool = False
    decimal: Decimal = "."
    """Settles 1,234 and 1.234."""
    date_order: DateOrder | None = None
    """Settles 03/04/2024; None if the column never needed it."""
    date_format: str | None = None
    boolean: str | None = None
    """Such as `no/yes`: the two values that other spellings of false and true are read as."""
    last_year: int = LAST_YEAR
    """The latest year that two digits stand for."""
    unit: str | None = None
    """`clock` for numbers written as 14:30, which are read as seconds."""
    null: str | None = None
    """`mysql` for text in which a backslash and an N mean missing."""
    clock: str | None = None
    """`local` for times that are not converted to UTC. `local_or_utc` if some are given in UTC."""
    zones: tuple[str, ...] = field(default=(), compare=False)
    """What the cells of a date column had after their times, as `dates.name_zone` says it."""


@dataclass(frozen=True)
class Rules:
    """What the settings allow in one column."""

    missing: frozenset[str]
    decimals: tuple[Decimal, ...]
    thousands: str | None
    date_orders: tuple[DateOrder, ...]
    date_format: str | None

    def orders_for(self, text: str) -> tuple[DateOrder, ...]:
        """Unless it is asked for, a year comes first only with dashes: 25/04/24 is in 2024."""
        return self.date_orders if text[2:3] == "-" == text[5:6] else self.date_orders[:2]


def build_rules(
    name: str, settings: InputSettings, known: Column | None = None, *, typed: bool = False
) -> Rules:
    """Returns the rules by which one column is read.

    `typed` cells are numbers already, so the settings for spelled numbers do not apply.
    """
    listed = settings.missing_values
    if isinstance(listed, dict):
        listed = get_for_column(listed, name) or []
    markers = [tidy(marker) for marker in listed]
    if known and known.null:
        markers.append(MYSQL_NULL)
    for marker in markers.copy():  # -999 and -999.0 are the same marker
        if whole := re.fullmatch(r"(-?\d+)(\.0+)?", marker):
            markers += [whole[1] + zeros for zeros in ("", ".0", ".00", ",0", ",00")]
    decimals = tuple(mark for mark in DECIMALS if mark != settings.thousands)
    return Rules(
        frozenset(["", "?", *markers]),
        (".",) if typed else (settings.decimal,) if settings.decimal else decimals,
        settings.thousands,
        (settings.date_order,) if settings.date_order else DATE_ORDERS,
        get_for_column(settings.date_formats, name) or (known.date_format if known else None),
    )


def get_for_column[T](by_column: Mapping[str, T], name: str) -> T | None:
    if name in by_column:
        return by_column[name]
    return next(
        (by_column[key] for key in by_column if normalise_name(key) == normalise_name(name)), None
    )


def pin_settings(settings: InputSettings, names: Sequence[str]) -> InputSettings:
    """Where names differ only in case, a setting for one of them must not reach the others."""
    counts = Counter(map(normalise_name, names))
    twins = dict.fromkeys(name for name in names if counts[normalise_name(name)] > 1)
    given = {key: getattr(settings, key) for key in BY_COLUMN}
    return settings.model_copy(
        update={key: twins | own for key, own in given.items() if isinstance(own, dict)}
    )


def match_known_columns(names: Sequence[str], known: Sequence[Column]) -> dict[str, Column]:
    """The known column that each of a file's names stands for."""
    saved = {column.name: column for column in known}
    return {name: saved[own] for own, name in match_names(saved, names).items()}
