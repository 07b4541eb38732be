"""How people spell dates and times."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from ..settings.reading import EPOCHS

LAST_YEAR = 2068  # For two digits, as in strptime.
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_NAMES.split(), 1)
    for length in (3, 4, len(name))
} | {"q1": 1, "q2": 4, "q3": 7, "q4": 10}
_FLAGS = re.ASCII | re.IGNORECASE
_CLOCK = r"(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?([ap]m)?"
_TIME = re.compile(
    rf"(?:T|,? +|(?<=\d\d):){_CLOCK} ?(Z|UTC|GMT)?(?:([-+])(\d\d):?(\d\d)?)?"
    r" ?[(\[]?((?-i:[A-Z]{3,4})|[a-z]+/[-\w/]+)?[)\]]?$",
    _FLAGS,
)
_YEAR_LAST = re.compile(r"(\w{3} \w{3}) +(\d\d?) (\d\d:.+) (\d{4})")  # As Unix and Java print.
_ZONES = {
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3},
    **{"JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_ONE_ORDER = [
    re.compile(_WEEKDAY + pattern, _FLAGS)
    for pattern in (
        r"(?P<y>\d{4})([-/.])(?P<m>\d\d?|[a-z]{3})\2(?P<d>\d\d?)",
        r"(?P<d>\d\d?)\. ?(?P<m>\d\d?)\. ?(?P<y>\d{4})",
        r"(?P<d>\d\d)\.(?P<m>\d\d)\.(?P<y>\d\d)",
        rf"{_DAY}\.?[- /](?P<m>[a-z]{{3,9}})[.,]?[- /](?P<y>\d{{4}}|\d\d)",
        rf"(?P<m>[a-z]{{3,9}})\.?[- ]{_DAY},?[- ](?P<y>\d{{4}})",
        r"(?P<d>\d\d)(?P<m>[a-z]{3})(?P<y>\d{4}|\d\d)",
        r"(?P<y>(19|20)\d\d)(?:[-/]|-?M)(?P<m>\d\d)(?P<d>)",
        r"(?P<y>(19|20)\d\d)[- ]?(?P<m>Q[1-4])(?P<d>)",
        r"(?P<m>\d\d/|[a-z]{3,9}[- ]?)(?P<y>(19|20)\d\d)(?P<d>)",
    )
]
_EITHER_ORDER = re.compile(rf"{_WEEKDAY}(\d\d?)([-/])(\d\d?)\2(\d{{4}}|\d\d)", _FLAGS)
_LONGEST = 80

_ISO_DAY, _ISO_CLOCK = r"[1-9]\d{3}-\d\d-\d\d", r"[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
ISO_PLAIN, ISO_UTC = rf"{_ISO_DAY}({_ISO_CLOCK})?", rf"{_ISO_DAY}{_ISO_CLOCK}Z"
ISO = f"{ISO_PLAIN}|{ISO_UTC}"
"""The spellings that Arrow's cast reads as `read_date` does, once the Z is cut off."""
OFFSET = r"[-+](0[1-9]|1[0-4]):?[0-5]\d"
ISO_OFFSET = _ISO_DAY + _ISO_CLOCK + OFFSET
IN_UTC = re.compile(r"(?i)\d ?([ap]m ?)?(Z|UTC)$")
ROUGHLY = (
    r"(?i)([a-z]+,? )?(\d{1,4}(st|nd|rd|th)?[-/.: ]|\d\d[a-z]{3}\d\d|\d{4}[mq]\d"
    r"|[a-z]{3,9}(\.?[- ]+\d|(19|20)\d\d$)).*"
)
"""Matches at least everything that `read_date` reads without a format."""


def read_date(
    text: str,
    order: str,
    date_format: str | None = None,
    last_year: int = LAST_YEAR,
    *,
    local: bool = False,
) -> datetime | None:
    """Returns the time that `text` spells. `order` settles 03/04/2024.

    A time with a zone is converted to UTC or, if `local`, stays as the clock there shows it.
    """
    with suppress(OverflowError):
        if time := read_zoned_date(text, order, date_format, last_year):
            return (time.astimezone(UTC) if time.tzinfo and not local else time).replace(
                tzinfo=None
            )
    return None


def read_zoned_date(
    text: str, order: str, date_format: str | None = None, last_year: int = LAST_YEAR
) -> datetime | None:
    """Returns the time that `text` spells, with any zone that it has."""
    if date_format:
        with suppress(ValueError, OverflowError):
            if date_format in EPOCHS:
                start, unit = EPOCHS[date_format]
                return start + timedelta(seconds=round(float(text.replace(",", ".")) * unit, 3))
            return datetime.strptime(text, date_format)
        if not re.fullmatch(f"{ISO}|{ISO_OFFSET}", text):
            return None
    if len(text) > _LONGEST:
        return None
    if moved := _YEAR_LAST.fullmatch(text):
        text = moved.expand(r"\1 \2 \4 \3")
    clock = _TIME.search(text := text.replace("\u202f", " "))
    day = _read_day(text[: clock.start()] if clock else text, order, last_year)
    if not (day and clock):
        return day
    hour, minute, second, fraction, half, utc, sign, hours, minutes, zone = clock.groups("")
    if half and int(hour) > 12:
        return None
    try:
        return day.replace(
            hour=_convert_hour(hour, half),
            minute=int(minute),
            second=int(second or 0),
            microsecond=int(fraction[:6].ljust(6, "0")),
            tzinfo=_read_offset(sign, hours, minutes) or _read_zone(zone) or (UTC if utc else None),
        )
    except (ValueError, OverflowError, KeyError, OSError):
        return None


def _read_offset(sign: str, hours: str, minutes: str) -> tzinfo | None:
    if not sign:
        return None
    return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + (minutes or "0"))))


def _read_zone(name: str) -> tzinfo | None:
    if "/" in name:
        return ZoneInfo(name)
    return timezone(timedelta(hours=_ZONES[name])) if name in _ZONES else None


def name_zone(time: datetime | None) -> str:
    """Returns "offset", "utc" if the offset is zero, or "none"."""
    offset = time.utcoffset() if time else None
    return "none" if offset is None else "offset" if offset else "utc"


def read_clock(text: str) -> float | None:
    """The seconds in a time of day or a duration, such as 2:30 PM or 26:05:00."""
    if not (clock := re.fullmatch(_CLOCK, text.replace("\u202f", " "), _FLAGS)):
        return None
    hour, minute, second, fraction, half = clock.groups("")
    if half and int(hour) > 12:
        return None
    hours, seconds = _convert_hour(hour, half), float(f"{second or 0}.{fraction}0")
    return 3600 * hours + 60 * int(minute) + seconds if int(minute) < 60 > seconds else None


def _convert_hour(hour: str, half: str) -> int:
    return int(hour) % 12 + 12 * (half[0] in "pP") if half else int(hour)


def infer_number_format(name: str, values: Collection[str]) -> str | None:
    """The format under which numbers would be dates. Counts need a name that hints at it."""
    if all(len(value) == 8 and _is_recent(read_date(value, "", "%Y%m%d")) for value in values):
        return "%Y%m%d"
    for unit in EPOCHS if re.search(r"(?i)date|time|day|epoch|_(at|on|ts|dt)$", name) else []:
        times = [read_date(value, "", unit) for value in values]
        if all(time and 1980 < time.year < 2050 for time in times):
            return unit
    return None


def _is_recent(time: datetime | None) -> bool:
    return bool(time and 1900 < time.year < 2100)


def infer_last_year(years: Collection[int], now: int) -> int:
    """Returns the last year of the century that some two-digit years lie in.

    They are taken for one run without a wide gap, which starts by about now.

    So 55 to 88 are 1955 to 1988, and 25 to 55 are 2025 to 2055. Gives that century's last year.
    """
    ordered = sorted(years)
    gaps = {b: (b - a - 1) % 100 for a, b in zip(ordered, ordered[1:] + ordered[:1], strict=True)}
    start = max(gaps, key=lambda year: (gaps[year], -((year - now - 1) % 100)))
    span = 99 - gaps[start]
    latest = min(now + 5, now + 50 - span)
    first = latest - (latest - start) % 100
    usual = first > LAST_YEAR - 100 and first + span <= LAST_YEAR
    return LAST_YEAR if usual else first + 99 - gaps[start] // 3


@lru_cache(maxsize=1 << 15)
def _read_day(text: str, order: str, last_year: int) -> datetime | None:
    if match := _EITHER_ORDER.fullmatch(text):
        first, _, second, year = match.groups()
        day, month = (first, second) if order == "day_first" else (second, first)
        if order == "year_first":
            if not len(first) == len(second) == len(year) == 2:
                return None
            year, month, day = first, second, year
    elif match := next(filter(None, (pattern.fullmatch(text) for pattern in _ONE_ORDER)), None):
        year, month, day = match.group("y", "m", "d")
    else:
        return None
    full = int(year) if len(year) == 4 else last_year - (last_year - int(year)) % 100
    try:
        month = month.strip("-/ ").lower()
        return datetime(full, _MONTHS.get(month) or int(month), int(day or 1))
    except ValueError:
        return None
