"""The sizes that bound memory. Input past the `MAX_` ones is refused."""

MAX_COLUMNS = 5_000
MAX_CELL_BYTES = 1_000_000
MAX_WORKBOOK_BYTES = 1 << 30  # Unpacked. It is read whole.
MAX_SHEET_CELLS = 40_000_000  # From the first cell to the last row and column.
MAX_NUMBER = 1e60  # Its fourth power, which the error of a squared loss needs, is still finite.
BATCH_ROWS = 65_536
BATCH_BYTES = MAX_LINE_BYTES = 8 << 20
PIECE_BYTES = 32 << 20
