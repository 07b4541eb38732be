"""How the files are read, for `tabrail inspect`."""

from collections.abc import Sequence
from datetime import datetime
from itertools import islice
from typing import Any

import pyarrow as pa

from ..errors import match_names
from ..settings.reading import InputSettings
from .chunks import plan, read_cells
from .columns import Column
from .conversion import convert
from .listing import find_files
from .type_inference import describe

_HEAD_ROWS = 5


def inspect(
    data: str, settings: InputSettings, known: Sequence[Column] = (), drop: Sequence[str] = ()
) -> dict[str, Any]:
    """An object for JSON. Conflicts with the `known` columns are among its notes."""
    listing = find_files(data, settings)
    chunks = plan(listing.files, settings)
    texts = dict.fromkeys(
        match_names(drop, chunks[0].names).values(), "text"
    )  # As a run reads them.
    settings = settings.model_copy(update={"types": texts | settings.types})
    reading = describe(chunks, settings, known)
    batches = (batch.slice(0, _HEAD_ROWS) for chunk in chunks for batch in read_cells(chunk))
    rows = (
        row for batch in batches for row in _list_rows(convert(batch, reading.columns, settings))
    )
    return {
        "rows": reading.rows,
        "columns": {
            column.name: {"type": column.kind, "missing": reading.missing[column.name]}
            for column in reading.columns
        },
        "head": list(islice(rows, _HEAD_ROWS)),
        "files": listing.files,
        "skipped": listing.skipped,
        "notes": reading.notes + [conflict.message for conflict in reading.conflicts],
    }


def _list_rows(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    return [
        {
            name: cell.isoformat() if isinstance(cell, datetime) else cell
            for name, cell in row.items()
        }
        for row in batch.to_pylist()
    ]
