"""Encoded rows on disk, in buckets that each fit in memory."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from ..errors import InputError
from . import recipe


class Block(NamedTuple):
    x: np.ndarray  # float32 [n, width]
    y: np.ndarray  # float32 [n]: a class index, or a standardised value
    weight: np.ndarray  # float32 [n]
    # float32 [n], from 0 to 1: where the row lies in time, or its group's hash. Else it is 0.
    place: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Block":
        return Block(*(part[rows] for part in self))


def cut_into_folds(rows: Block, count: int) -> np.ndarray:
    """Numbers the rows so that a period, a group or the copies of a row stay in one fold."""
    if not np.ptp(rows.place):
        return (hash_matrix_rows(np.c_[rows.x, rows.y]) % np.uint64(count)).astype(int)
    return np.searchsorted(np.quantile(rows.place, np.arange(1, count) / count), rows.place)


def measure_design_effect(rows: Block) -> float:
    """Returns how many rows of a group split say as much as one that stands alone."""
    centred, groups = rows.y - rows.y.mean(), np.unique(rows.place, return_inverse=True)[1]
    effect = np.square(np.bincount(groups, centred)).sum() / (centred @ centred or 1)
    return float(np.clip(effect, 1, recipe.MOST_DESIGN_EFFECT))


def join_blocks(blocks: Iterable[Block]) -> Block:
    return Block(*map(np.concatenate, zip(*blocks, strict=True)))


@dataclass(frozen=True)
class Rows:
    """Each bucket is a random share of the rows, so reading one at a time is a fair shuffle."""

    buckets: tuple[Path, ...]
    count: int
    width: int

    @classmethod
    def spool(
        cls, blocks: Iterable[Block], count: int, folder: str | Path, memory_mb: float = 1024
    ) -> Self:
        """Writes about `count` rows to a new folder inside `folder`, which must outlive them."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        home = Path(tempfile.mkdtemp(prefix="rows-", dir=folder)).resolve()
        rng = np.random.default_rng(0)
        written = columns = 0
        for block in blocks:
            table = np.column_stack(block).astype(np.float32, copy=False)
            written, columns = written + len(table), table.shape[1]
            buckets = max(1, math.ceil(count * columns * table.itemsize / (memory_mb * 2**20)))
            dealt = rng.integers(buckets, size=len(table))
            for bucket in np.unique(dealt):
                with open(home / f"{bucket}.f32", "ab") as file:
                    table[dealt == bucket].tofile(file)
        if not written:
            raise InputError("There are no rows to learn from.")
        rows = cls(tuple(sorted(home.iterdir())), written, columns - 3)
        for path in rows.buckets:
            table = rows._read(path)
            table[np.lexsort([table[:, -1], hash_matrix_rows(table[:, :-1])])].tofile(path)
        return rows

    def blocks(self, size: int, rng: np.random.Generator | None = None) -> Iterator[Block]:
        """Every row once, at most `size` at a time, and shuffled if `rng` is given."""
        arrange = rng.permutation if rng else np.arange
        for bucket in arrange(len(self.buckets)):
            table = self._read(self.buckets[bucket])
            for part in np.array_split(arrange(len(table)), math.ceil(len(table) / size)):
                rows = table[part]
                yield Block(rows[:, :-3], *rows[:, -3:].T)

    def sample(self, most: int) -> Block:
        """All rows, or a random `most` of them: always the same ones."""
        parts: list[Block] = []
        for block in self.blocks(most, np.random.default_rng(0)):
            parts.append(block)
            if sum(len(part.y) for part in parts) >= most:
                break
        return join_blocks(parts).take(slice(most))

    def _read(self, path: Path) -> np.ndarray:
        return np.fromfile(path, np.float32).reshape(-1, self.width + 3)


def hash_matrix_rows(table: np.ndarray) -> np.ndarray:
    """Hashes each row. Sorting by the hashes gives the same order, however the rows came."""
    total = np.zeros(len(table), np.uint64)
    for column in table.view(np.uint32).T:
        total = (total ^ column) * np.uint64(0x9E3779B97F4A7C15)
        total ^= total >> np.uint64(32)
    return total
