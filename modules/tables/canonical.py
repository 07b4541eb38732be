"""Canonical values: numbers as they are, times as seconds since 1970 (UTC), text folded."""

from collections.abc import Mapping
from datetime import UTC, datetime

import farmhash
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError

# RE2 rewrites that follow lower-casing, here and in the transform graph. The second evens out the
# two letters that Arrow and TensorFlow lower differently.
FOLDS = [(r"[\s\p{Z}]+", " "), ("ς", "σ"), ("i\u0307", "i"), (r"^ | $", "")]

Replacements = Mapping[str, Mapping[str, str | None]]


def fold(text: pa.Array) -> pa.Array:
    """Unifies case and spacing."""
    text = pc.utf8_lower(text)
    for pattern, rewrite in FOLDS:
        text = pc.replace_substring_regex(text, pattern, rewrite)
    return text


def fold_one(text: str) -> str:
    return fold(pa.array([text], pa.string()))[0].as_py()


def canonical(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The reader's typed batch in canonical values."""
    return pa.record_batch([_canonical(column) for column in batch], names=batch.schema.names)


def _canonical(column: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(column.type):
        return pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), 1e6)
    if pa.types.is_string(column.type):
        coded = column.dictionary_encode()
        folded = fold(coded.dictionary)
        return column if folded.equals(coded.dictionary) else folded.take(coded.indices)
    return column


def canonical_value(value: object, kind: str, setting: str) -> float | str:
    """A value from the config, for a column of the given kind."""
    if kind == "text":
        return fold_one(str(value))
    try:
        if kind == "number":
            return float(str(value))
        time = datetime.fromisoformat(str(value))
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    except ValueError:
        expected = "a number" if kind == "number" else "an ISO 8601 date"
        raise InputError(f'{setting}: "{value}" is not {expected}.') from None


def shown(value: float | str | None, kind: str) -> str:
    """A canonical value for people to read."""
    if value is None or isinstance(value, str):
        return "(missing)" if value is None else value
    if kind == "datetime":
        return str(np.datetime64(int(value), "s")).replace("T", " ").removesuffix(" 00:00:00")
    return f"{value:.15g}"


def replaced(batch: pa.RecordBatch, replace: Replacements, folded: bool = True) -> pa.RecordBatch:
    """Applies the `replace` maps to the batch's columns, which are `folded` or as spelled."""
    for name, pairs in replace.items():
        if (place := batch.schema.get_field_index(name)) >= 0:
            old = batch[name]
            found = pc.index_in(old if folded else fold(old), fold(pa.array(pairs, pa.string())))
            new = pa.array([value or None for value in pairs.values()], pa.string())
            column = pc.if_else(found.is_valid(), (fold(new) if folded else new).take(found), old)
            batch = batch.set_column(place, name, column)
    return batch


def floats(column: pa.Array) -> np.ndarray:
    """float64, with NaN for missing."""
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def mix(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser. Stored splits rest on it and on `hashes`: neither may change."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def hashes(column: pa.Array) -> np.ndarray:
    """A uint64 for each cell, the same for 3 and 3.0."""
    if pa.types.is_string(column.type):
        coded = column.fill_null("").dictionary_encode()
        texts = coded.dictionary.to_numpy(zero_copy_only=False)
        known = np.fromiter(map(farmhash.fingerprint64, texts), np.uint64, len(texts))
        return known[coded.indices.to_numpy()]
    numbers = floats(column.cast(pa.float64(), safe=False).fill_null(np.inf)) + 0.0
    return mix(numbers.view(np.uint64))


def row_hashes(batch: pa.RecordBatch, names: list[str]) -> np.ndarray:
    """A uint64 for each row, from the named columns in the given order."""
    total = np.zeros(batch.num_rows, np.uint64)
    for name in names:
        total = mix(total + hashes(batch[name]) + np.uint64(0x9E3779B97F4A7C15))
    return total
