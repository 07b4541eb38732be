"""Finds the files and lines of wild labels and rows of totals."""

from dataclasses import replace
from functools import partial

import numpy as np

from .. import reading
from ..reading import Chunk
from ..support.merging import add
from ..support.parallel import Beam
from .canonical import floats
from .odd_labels import total_in, wild_in
from .recipe import Recipe, canonical_rows, texts_of
from .sketches import QuantileSketch
from .table import OddLabel

MOST_ODD_LABELS = 5


def locate_odd_labels(
    chunks: list[Chunk], by_file: dict[int, QuantileSketch], recipe: Recipe, beam: Beam
) -> list[OddLabel]:
    """Reads the files again only if there are any, to name their lines."""
    totals = {file: total for file, labels in by_file.items() if (total := total_in(labels))}
    wild = wild_in(add(list(by_file.values())))
    if not (totals or wild):
        return []
    label = [column for column in recipe.columns if column.name == recipe.label]
    work = partial(_locate, recipe=replace(recipe, columns=label), totals=totals, wild=wild)
    found = sorted(
        beam.reduce("Locate", chunks, work, add), key=lambda item: (-abs(item.value), item.place)
    )
    return found[:MOST_ODD_LABELS]


def _locate(
    chunk: Chunk, recipe: Recipe, totals: dict[int, float], wild: list[float]
) -> list[OddLabel]:
    found: list[OddLabel] = []
    name = recipe.columns[0].name
    for piece in chunk.pieces:
        alone, total = replace(chunk, pieces=[piece]), totals.get(recipe.files[piece.path])
        for cells in reading.cells(alone):
            values = floats(canonical_rows(cells, recipe)[0])
            for row in np.flatnonzero(np.isin(values, [*wild, total or np.nan]))[
                : MOST_ODD_LABELS - len(found)
            ]:
                place = alone.place(name, texts_of(cells[row : row + 1], name)[0].as_py())
                found.append(
                    OddLabel(
                        value=values[row],
                        file=piece.path,
                        place=place,
                        is_total=values[row] == total,
                    )
                )
    return found
