"""Users' text in ML Metadata, whose PostgreSQL backend breaks its own SQL on a backslash."""

import string
from urllib.parse import quote, unquote

_SAFE = " " + string.punctuation.replace("%", "").replace("\\", "")


def escaped(text: str) -> str:
    return quote(text, _SAFE)


unescaped = unquote
