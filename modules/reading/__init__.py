"""The one reader: from files or tables to typed Arrow batches.

    chunks = plan(find_files("data/", settings).files, settings)
    columns = describe(chunks, settings).columns        # survey, merge and decide
    batches = (convert(batch, columns, settings) for chunk in chunks for batch in cells(chunk))

Nothing here imports TensorFlow, Beam or pandas.
"""

from ..settings.reading import InputSettings
from .chunks import Chunk, cells, plan, plan_table
from .columns import Column
from .conversion import convert, convert_values
from .decision import Reading, decide, describe
from .evidence import Evidence, merge, survey
from .files import Listing, find_files
from .inspection import inspect
from .judge import Conflict

__all__ = [
    "Chunk",
    "Column",
    "Conflict",
    "Evidence",
    "InputSettings",
    "Listing",
    "Reading",
    "cells",
    "convert",
    "convert_values",
    "decide",
    "describe",
    "find_files",
    "inspect",
    "merge",
    "plan",
    "plan_table",
    "survey",
]
