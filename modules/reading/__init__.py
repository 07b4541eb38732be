"""The one reader: from files or tables to typed Arrow batches.

    chunks = plan_data("data/", settings)
    columns = describe(chunks, settings).columns        # survey, merge and infer_types
    batches = (convert(batch, columns, settings) for chunk in chunks for batch in cells(chunk))

Nothing here imports TensorFlow, Beam or pandas.
"""

from ..settings.reading import InputSettings
from .chunks import Chunk, plan, plan_data, plan_table, read_cells, read_cells_and_pieces
from .column_type import Conflict
from .columns import Column
from .conversion import convert, convert_values
from .inspection import inspect
from .listing import find_files
from .surveying import merge, survey
from .type_inference import InferredTypes, describe, infer_types, refuse_nested_columns
