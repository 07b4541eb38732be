"""What a cell could be, before its column has a type."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import dates
from .arrays import from_strings, mark_matches, pick, to_numpy
from .columns import MYSQL_NULL, NO_VALUE, Rules
from .numbers import CURRENCY, find_currency, is_whole, read_number

FEW = 24
"""Up to this many values, Python is quicker than setting up Arrow's kernels."""


class Shape(NamedTuple):
    kind: Literal[
        "blank",
        "no_value",
        "null",
        "infinite",
        "number",
        "datetime",
        "clock",
        "code",
        "amount",
        "word",
    ]
    """A null is MySQL's, a clock is like 14:30, a code like V57, and an amount like 12 kg."""
    fits: tuple[str, ...] = ()
    """The decimal marks or date orders that can read the cell; none if all read it the same."""
    fractional: tuple[str, ...] = ()
    """The decimal marks under which the cell is not an exact integer."""
    oddity: Literal["", "padded", "long"] = ""
    """Why a number is more likely an id: leading zeros, or more digits than float64 holds."""
    currency: str = ""
    short_year: int | None = None
    """The year of a date, if it is written with two digits."""
    other_year: int | None = None
    """The first two digits of such a date, if they could be the year instead."""
    zone: str = ""
    """Of a date, as `dates.name_zone` gives it."""


_SIX_DIGITS = re.compile(r"\d\d[/.]\d\d[/.]\d\d")
_CODE = r"[A-Za-z]+[-_]?\d[-\w.]*|\d+[A-Z]"
_AMOUNT = r"-?\d[\d.,]* ?[A-Za-zµ°][A-Za-z/²³]{0,7}"
_DECIMAL_FAMILIES = {
    family: mark
    for mark in ".,"
    for family in (
        rf"-?[1-9]\d{{0,2}}[{mark}]\d{{3}}",
        rf"-?(0|[1-9]\d{{0,99}})[{mark}]\d+([eE][-+]?\d\d?)?",
    )
}
_ISO_FAMILIES = [dates.ISO_PLAIN, dates.ISO_UTC, dates.ISO_OFFSET]
_UNUSUAL = rf"[^A-DF-Za-df-z]*|(?:{NO_VALUE.pattern})|(?:{dates.ROUGHLY})"
_UNUSUAL += rf"|[^A-Za-z]*(?:{CURRENCY})[^A-DF-Za-df-z]*"
"""Whatever else might be a number, a date or missing. These cells are read one by one."""
# Tried in order. Of the cells that are left, those that match a pattern all have one shape;
# in a decimal family there is one for whole numbers and one for fractions.
_FAMILIES = [
    r"-?(0|[1-9]\d{0,14})",
    *_DECIMAL_FAMILIES,
    r"0\d{1,14}",
    *_ISO_FAMILIES,
    _UNUSUAL,
    _CODE,
    _AMOUNT,
    "(?s).*",
]


@lru_cache(maxsize=1 << 12)
def _find_cached_shape(text: str, rules: Rules) -> Shape:
    return find_shape(text, rules)


def find_shape(text: str, rules: Rules) -> Shape:
    if text in rules.missing:
        return Shape("blank")
    if text == MYSQL_NULL:
        return Shape("null")
    if NO_VALUE.fullmatch(text):
        return Shape("infinite" if re.search("(?i)inf|∞", text) else "no_value")
    if not rules.date_format:
        numbers = {mark: read_number(text, mark, rules.thousands) for mark in rules.decimals}
        if read := {mark: number for mark, number in numbers.items() if number is not None}:
            inexact = tuple(mark for mark, x in read.items() if not is_whole(x))
            digits = text.lstrip("+-")
            padded = digits[0] == "0" and digits[1:2].isdigit()
            long = inexact and digits.isdigit()
            return Shape(
                "number",
                _list_fitting_spellings(numbers),
                inexact,
                "long" if long else "padded" if padded else "",
                find_currency(text),
            )
    times = {
        order: dates.read_date(text, order, rules.date_format) for order in rules.orders_for(text)
    }
    if found := [(order, time) for order, time in times.items() if time]:
        order, time = found[0]
        short = f"{time.year:04}" not in text and not rules.date_format
        short = short and dates.read_date(text, order, None, 1799) != time
        turned = dates.read_date(text.replace(".", "/", 2), "year_first") if short else None
        return Shape(
            "datetime",
            _list_fitting_spellings(times),
            short_year=time.year % 100 if short else None,
            other_year=int(text[:2]) if turned and _SIX_DIGITS.match(text) else None,
            zone=dates.name_zone(dates.read_zoned_date(text, order, rules.date_format)),
        )
    if (seconds := dates.read_clock(text)) is not None:
        has_seconds = text.count(":") == 2
        return Shape("clock", ("h:mm:ss",) * has_seconds or ("mm:ss",) * (seconds >= 86_400))
    if re.fullmatch(_CODE, text, re.ASCII):
        return Shape("code")
    return Shape("amount" if re.fullmatch(_AMOUNT, text, re.ASCII) else "word")


def group_by_shape(texts: pa.Array, rules: Rules) -> dict[Shape, np.ndarray]:
    """The positions of the texts of each shape. Common spellings are sorted out in bulk."""
    groups: dict[Shape, np.ndarray] = {}
    left = np.arange(len(texts))
    if len(texts) > FEW:
        listed = to_numpy(pc.is_in(texts, from_strings(list(rules.missing))))
        aside = [left[listed]]
        left = left[~listed]
        for pattern in () if rules.date_format else _FAMILIES:
            if len(left) <= FEW:
                break
            rest = texts if len(left) == len(texts) else pick(texts, left)
            if not (found := mark_matches(rest, pattern)).any():
                continue
            members, left = left[found], left[~found]
            if pattern is _UNUSUAL or (
                pattern in _ISO_FAMILIES and cast_iso(texts, members) is None
            ):
                aside.append(members)
                continue
            mark = _DECIMAL_FAMILIES.get(pattern)
            for alike in _split_by_wholeness(texts, members, mark) if mark else [members]:
                shape = find_shape(texts[alike[0]].as_py(), rules)
                groups[shape] = np.append(alike, groups.get(shape, alike[:0]))
        left = np.concatenate([left, *aside])
    single: dict[Shape, list[int]] = {}
    for position, text in zip(left.tolist(), pick(texts, left).to_pylist(), strict=True):
        shape = (_find_cached_shape if len(text) < 100 else find_shape)(text, rules)
        single.setdefault(shape, []).append(position)
    return {
        shape: np.sort(np.append(groups.get(shape, left[:0]), np.array(single.get(shape, []), int)))
        for shape in groups | single
    }


def cast_iso(texts: pa.Array, positions: np.ndarray) -> np.ndarray | None:
    """Returns the clock times of ISO 8601 texts, or None if one of them does not exist."""
    clocks = pc.ascii_rtrim(pick(texts, positions), "Z")
    try:
        if len(clocks) and re.fullmatch(dates.ISO_OFFSET, clocks[0].as_py()):
            clocks = pc.replace_substring_regex(clocks, f"{dates.OFFSET}$", "")
        times = clocks.cast(pa.timestamp("us"))
    except pa.ArrowInvalid:
        return None
    return to_numpy(times.view(pa.int64())).view("datetime64[us]")


def cast_floats(texts: pa.Array, positions: np.ndarray, mark: str) -> np.ndarray:
    """The values of plain numbers, whose only mark is the given decimal one."""
    plain = pick(texts, positions)
    plain = plain if mark == "." else pc.replace_substring(plain, mark, ".")
    return to_numpy(plain.cast(pa.float64()))


def _split_by_wholeness(texts: pa.Array, positions: np.ndarray, mark: str) -> list[np.ndarray]:
    whole = is_whole(cast_floats(texts, positions, mark))
    return [part for part in (positions[whole], positions[~whole]) if len(part)]


def _list_fitting_spellings(readings: dict) -> tuple[str, ...]:
    if len(readings) > 1 and len(set(readings.values())) == 1:
        return ()
    return tuple(spelling for spelling, value in readings.items() if value is not None)
