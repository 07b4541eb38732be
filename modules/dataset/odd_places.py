"""Finds the files and lines of odd values. The files are read again only if there are any."""

from dataclasses import replace
from functools import partial

import numpy as np

from .. import reading
from ..reading import Chunk
from ..support.merging import add
from ..support.parallel import Beam
from .canonical import as_floats
from .odd_values import find_total, find_wild_dates, find_wild_labels
from .row_reading import Recipe, read_as_text, read_canonical_rows
from .sketches import QuantileSketch
from .table import OddCell

MOST_CELLS = 5


def locate_odd_labels(
    chunks: list[Chunk], by_file: dict[int, QuantileSketch], recipe: Recipe, beam: Beam
) -> list[OddCell]:
    totals = {file: total for file, labels in by_file.items() if (total := find_total(labels))}
    wild = find_wild_labels(add(list(by_file.values())))
    return _locate(chunks, recipe, recipe.label or "", wild, totals, beam)


def locate_wild_dates(
    chunks: list[Chunk], name: str, times: QuantileSketch, recipe: Recipe, beam: Beam
) -> list[OddCell]:
    return _locate(chunks, recipe, name, find_wild_dates(times), {}, beam)


def _locate(
    chunks: list[Chunk],
    recipe: Recipe,
    name: str,
    wild: list[float],
    totals: dict[int, float],
    beam: Beam,
) -> list[OddCell]:
    if not (totals or wild):
        return []
    alone = replace(recipe, columns=[column for column in recipe.columns if column.name == name])
    work = partial(_locate_in_chunk, recipe=alone, totals=totals, wild=wild)
    found = beam.reduce("Locate", chunks, work, add)
    return sorted(found, key=lambda item: (-abs(item.value), item.place))[:MOST_CELLS]


def _locate_in_chunk(
    chunk: Chunk, recipe: Recipe, totals: dict[int, float], wild: list[float]
) -> list[OddCell]:
    found: list[OddCell] = []
    name = recipe.columns[0].name
    for piece in chunk.pieces:
        alone, total = replace(chunk, pieces=[piece]), totals.get(recipe.files[piece.path])
        for cells in reading.read_cells(alone):
            values = as_floats(read_canonical_rows(cells, recipe)[0])
            rows = np.flatnonzero(np.isin(values, [*wild, total or np.nan]))
            for row in rows[: MOST_CELLS - len(found)]:
                place = alone.place(name, read_as_text(cells[row : row + 1], name)[0].as_py())
                value, is_total = values[row], values[row] == total
                found.append(OddCell(value=value, file=piece.path, place=place, is_total=is_total))
    return found
