"""Finds the files that hold the very rows of another, however they are named, packed or sorted."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from ..errors import quote_values
from ..reading.partitions import find_root
from .canonical import hash_rows
from .row_reading import Recipe

LEAST_ROWS = 10  # Shorter files can be equal by chance.


def sum_files(rows: pa.RecordBatch, files: np.ndarray) -> dict[int, np.ndarray]:
    """Counts each file's rows, and sums their hashes. The rows lie file by file."""
    starts = np.r_[0, np.flatnonzero(np.diff(files)) + 1]
    terms = np.c_[np.ones(len(rows), np.uint64), hash_rows(rows, rows.schema.names)]
    return dict(zip(files[starts].tolist(), np.add.reduceat(terms, starts), strict=True))


def find_repeats(sums: Mapping[int, np.ndarray], recipe: Recipe) -> dict[str, str]:
    """Maps each repeat to its original: the file that is in service, or has the shorter name."""
    origins, firsts, repeats = recipe.origins, dict[tuple, str](), {}
    for path in sorted(recipe.files, key=lambda path: (path not in origins.unchanged, len(path))):
        rows, total = sums.get(recipe.files[path], (0, 0))
        first = firsts.setdefault((rows, total, path in origins.test), path)
        if first != path and rows >= LEAST_ROWS:
            repeats[path] = first
    return repeats


def describe_repeats(repeats: Mapping[str, str], paths: list[str]) -> Iterator[str]:
    folder = find_root(paths)
    for pair in repeats.items():
        copy, original = (quote_values([path.removeprefix(folder)]) for path in pair)
        yield f"{copy} holds the same rows as {original}. They count once."
