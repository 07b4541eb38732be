"""Canonical values: numbers as they are, times as seconds since 1970 (UTC), text folded."""

from collections.abc import Mapping
from datetime import UTC, datetime

import farmhash
import numpy as np
import pyarrow as pa

from ..errors import InputError
from ..reading.text import tidy
from .spelling import Spelling


def make_canonical(batch: pa.RecordBatch, spellings: Mapping[str, Spelling]) -> pa.RecordBatch:
    """The reader's typed batch in canonical values."""
    names, plain = batch.schema.names, Spelling()
    return pa.record_batch([spellings.get(n, plain)(batch[n]) for n in names], names=names)


def read_config_value(
    value: object, kind: str, setting: str, spelling: Spelling | None = None
) -> float | str:
    """A value from the config, for a column of the given kind."""
    if kind == "text":
        return (spelling or Spelling())(pa.array([tidy(str(value))]))[0].as_py() or ""
    try:
        if kind == "number":
            return float(str(value))
        time = datetime.fromisoformat(str(value))
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    except ValueError:
        expected = "a number" if kind == "number" else "an ISO 8601 date"
        raise InputError(f'{setting}: "{value}" is not {expected}.') from None


def format_value(value: float | str | None, kind: str) -> str:
    """A canonical value for people to read."""
    if value is None or isinstance(value, str):
        return "(missing)" if value is None else value
    if kind == "datetime":
        return str(np.datetime64(int(value), "s")).replace("T", " ").removesuffix(" 00:00:00")
    return f"{value:.15g}"


def format_iso_time(value: float, kind: str) -> str:
    """Spells a time in ISO 8601. A number that stands for a time stays a number."""
    return format_value(value, kind).replace(" ", "T")


def as_floats(column: pa.Array) -> np.ndarray:
    """Returns a column as float64, with NaN for missing."""
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def number_days(times: pa.Array) -> np.ndarray:
    """Counts days since 1970. A missing time counts as its first day."""
    return (np.nan_to_num(as_floats(times)) // 86_400).astype(np.int64)


def mix_bits(bits: np.ndarray) -> np.ndarray:
    """Scrambles bits as SplitMix64 does.

    Stored splits rest on this function and on the cells' hashes, so neither may change.
    """
    bits = bits ^ (bits >> np.uint64(30))
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> np.uint64(27)
    bits *= np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return bits


def hash_cells(column: pa.Array) -> np.ndarray:
    """A uint64 for each cell, the same for 3 and 3.0."""
    if pa.types.is_string(column.type):
        coded = column.fill_null("").dictionary_encode()
        return hash_texts(coded.dictionary)[coded.indices.to_numpy()]
    return hash_numbers(as_floats(column.cast(pa.float64(), safe=False).fill_null(np.inf)) + 0.0)


def hash_texts(texts: pa.Array) -> np.ndarray:
    found = map(farmhash.fingerprint64, texts.to_numpy(zero_copy_only=False))
    return np.fromiter(found, np.uint64, len(texts))


def hash_numbers(numbers: np.ndarray) -> np.ndarray:
    return mix_bits(numbers.view(np.uint64))


def hash_rows(batch: pa.RecordBatch, names: list[str]) -> np.ndarray:
    """A uint64 for each row, from the named columns in the given order."""
    total = np.zeros(batch.num_rows, np.uint64)
    for name in names:
        total = mix_bits(total + hash_cells(batch[name]) + np.uint64(0x9E3779B97F4A7C15))
    return total
