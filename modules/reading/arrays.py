"""Between Python, NumPy and Arrow.

`pa.array`, `pa.scalar` and `to_numpy` all import pandas, which takes longer than reading a small
file. These go through buffers instead.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def to_numpy(array: pa.Array) -> np.ndarray:
    """A read-only view of numbers or booleans without nulls."""
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8())).view(bool)
    return np.from_dlpack(array)


def from_numpy(values: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    buffers = [
        None if valid is None else _pack_bits(valid),
        _pack_bits(values) if values.dtype == bool else pa.py_buffer(values.view(np.uint8)),
    ]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_strings(values: Sequence[str]) -> pa.Array:
    encoded = [value.encode() for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(values), buffers)


def pick(array: pa.Array, positions: np.ndarray) -> pa.Array:
    return array.take(from_numpy(positions))


def mark_matches(texts: pa.Array, pattern: str) -> np.ndarray:
    """Which texts match an RE2 pattern from end to end."""
    return to_numpy(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def _pack_bits(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))
