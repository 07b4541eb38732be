"""How people spell dates and times."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_NAMES.split(), 1)
    for length in (3, 4, len(name))
}
_FLAGS = re.ASCII | re.IGNORECASE
_TIME = re.compile(
    r"(?:T|,? +)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?([ap]m)?"
    r" ?(?:Z|UTC|GMT)?(?:([-+])(\d\d):?(\d\d)?)?$",
    _FLAGS,
)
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
    )
]
_EITHER_ORDER = re.compile(rf"{_WEEKDAY}(\d\d?)([-/])(\d\d?)\2(\d{{4}}|\d\d)", _FLAGS)
_LONGEST = 80

ISO = r"[1-9]\d{3}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?Z?)?"
"""The spellings that Arrow's cast reads as `read_date` does, once the Z is cut off."""
ROUGHLY = r"(?i)([a-z]+,? )?(\d{1,4}(st|nd|rd|th)?[-/. ]|[a-z]{3,9}\.?[- ]\d).*"
"""Matches at least everything that `read_date` reads without a format."""


def read_date(text: str, order: str, date_format: str | None = None) -> datetime | None:
    """The time that `text` spells, in UTC if it has an offset. `order` settles 03/04/2024."""
    if date_format:
        with suppress(ValueError, OverflowError):
            time = datetime.strptime(text, date_format)
            return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
        if not re.fullmatch(ISO, text):
            return None
    if len(text) > _LONGEST:
        return None
    clock = _TIME.search(text := text.replace("\u202f", " "))
    day = _read_day(text[: clock.start()] if clock else text, order)
    if not (day and clock):
        return day
    hour, minute, second, fraction, half, sign, hours, minutes = clock.groups("")
    if half and int(hour) > 12:
        return None
    try:
        time = day.replace(
            hour=int(hour) % 12 + 12 * (half[0] in "pP") if half else int(hour),
            minute=int(minute),
            second=int(second or 0),
            microsecond=int(fraction[:6].ljust(6, "0")),
        )
        if sign:
            time -= timedelta(hours=int(sign + hours), minutes=int(sign + (minutes or "0")))
    except (ValueError, OverflowError):
        return None
    return time


@lru_cache(maxsize=1 << 15)
def _read_day(text: str, order: str) -> datetime | None:
    if match := _EITHER_ORDER.fullmatch(text):
        first, _, second, year = match.groups()
        day, month = (first, second) if order == "day_first" else (second, first)
    elif match := next(filter(None, (pattern.fullmatch(text) for pattern in _ONE_ORDER)), None):
        year, month, day = match.group("y", "m", "d")
    else:
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # as strptime does
    try:
        return datetime(century + int(year), _MONTHS.get(month.lower()) or int(month), int(day))
    except ValueError:
        return None
