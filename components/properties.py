"""Users' text in ML Metadata.

Its PostgreSQL backend breaks its own SQL on a backslash, and indexes each value, which must then
be under 2,700 bytes. So text is percent-encoded, and goes on in `name_2`, `name_3` and so on.
"""

import string
from collections.abc import Callable
from itertools import count, takewhile
from urllib.parse import quote, unquote

_SAFE = " " + string.punctuation.replace("%", "").replace("\\", "")
_LENGTH = 2000


def as_properties(name: str, text: str) -> dict[str, str]:
    text = quote(text, _SAFE)
    starts = enumerate(range(0, len(text) or 1, _LENGTH), 1)
    return {f"{name}_{n}" if n > 1 else name: text[start : start + _LENGTH] for n, start in starts}


def read_text_property(name: str, get: Callable[[str], object]) -> str:
    more = takewhile(lambda part: isinstance(part, str), (get(f"{name}_{n}") for n in count(2)))
    return unquote("".join(map(str, [get(name), *more])))
