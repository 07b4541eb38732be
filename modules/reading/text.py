"""Cells as text: what is trimmed, and what a typed value looks like in a CSV file."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import from_numpy, from_strings, to_numpy
from .numbers import is_whole

SPACE = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\0\x1a\u200b\ufeff"
"""White space, and the invisible characters that exports leave around cells."""
ENCODED = pa.dictionary(pa.int32(), pa.string())


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip(SPACE))


def encode_distinct_cells(cells: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The distinct cells as tidy text, and each row's position among them (null for a null)."""
    encoded = cells if cells.type == ENCODED else pc.dictionary_encode(cells)
    texts = pc.utf8_trim(_spell(encoded.dictionary), SPACE)
    if pc.all(pc.string_is_ascii(texts)).as_py() is False:
        texts = from_strings([tidy(text) for text in texts.to_pylist()])
    return texts, encoded.indices


def is_number_type(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _spell(values: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp("us", values.type.tz), safe=False)
    texts = values.cast(pa.string())
    if not pa.types.is_floating(values.type):
        return texts
    # Arrow spells large whole floats with an exponent; as codes they have to match their integers.
    numbers = to_numpy(values)
    whole = is_whole(numbers)
    integers = from_numpy(np.where(whole, numbers, 0).astype(np.int64))
    return pc.if_else(from_numpy(whole), integers.cast(pa.string()), texts)
