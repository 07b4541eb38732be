"""How people spell numbers."""

import math
import re
import unicodedata
from functools import cache
from typing import Any

import numpy as np

_CODES = (
    "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|HKD|SGD|INR|KRW|BRL|MXN|ARS|CLP|COP|ZAR|SEK|NOK|DKK|PLN"
    "|CZK|HUF|RON|RUB|UAH|ILS|AED|SAR|THB|IDR|MYR|PHP|NGN|KES|TRY"
)
CURRENCY = rf"[A-Z]{{0,2}}\$|[€£¥₹₩₽₺₪₴]|(?:{_CODES}|kr\.?|zł|Kč|Ft|Rs\.?|Rp|руб\.?)"
_SAME_CURRENCY = {"US$": "$", "USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}

# Letters need a space before the digits, since PHP7 and COP26 are not amounts.
_DRESSED = re.compile(
    rf"([-+]?)(?:(?:{CURRENCY})(?: |(?<![A-Z])))? ?([-+]?)"
    rf"([\d.,](?:[\d.,' ]*[\d.])?(?:[eE][-+]?\d+)?) ?(%|{CURRENCY}|)(-?)",
    re.ASCII,
)
_TYPOGRAPHY = str.maketrans("−–’", "--'")


def is_whole(numbers: Any) -> Any:
    """Whether a float, or each in an array, is an integer small enough to be exact in float64."""
    return (abs(numbers) < 2**53) & (numbers == np.trunc(numbers))


def find_currency(number: str) -> str:
    found = re.search(CURRENCY, number)
    return _SAME_CURRENCY.get(found[0], found[0].rstrip(".")) if found else ""


def read_number(text: str, decimal: str, thousands: str | None = None) -> float | None:
    """The finite number that `text` spells with this decimal mark, if any.

    Takes grouped digits, a currency sign, `12%` (0.12), and `(12)` or `12-` for a negative.
    """
    if not text.isascii():
        if any(unicodedata.category(char) == "No" for char in text):  # 10² is not 102
            return None
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    if text[:1] == "(" and text[-1:] == ")":
        text = f"-{text[1:-1]}"
    if not (dressed := _DRESSED.fullmatch(text)):
        return None
    before, inside, digits, unit, after = dressed.groups()
    sign = before + inside + after
    if len(sign) > 1 or not (bare := _compile_digits(decimal, thousands).fullmatch(digits)):
        return None
    if bare["group"]:
        digits = digits.replace(bare["group"], "")
    number = float(sign + digits.replace(decimal, "."))
    if unit == "%":
        number = float(f"{number / 100:.15g}")  # without the division's rounding error
    return number if math.isfinite(number) else None


@cache
def _compile_digits(decimal: str, thousands: str | None) -> re.Pattern[str]:
    marks = set(".,' " if thousands is None else thousands) - {decimal}
    group = "|".join(map(re.escape, marks)) or "(?!)"
    point = re.escape(decimal)
    western, indian = r"(?:\d{3}(?P=group))*", r"(?:(?<=,)\d\d,)+"
    grouped = rf"[1-9]\d{{0,2}}(?P<group>{group})(?:{western}|{indian})\d{{3}}"
    scientific = rf"(?:\d+(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"
    return re.compile(rf"{scientific}|{grouped}(?:{point}\d*)?")
