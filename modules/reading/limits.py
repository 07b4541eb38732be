"""The sizes that bound memory. Input past the `MAX_` ones is refused."""

MAX_COLUMNS = 5_000
MAX_CELL_BYTES = 1_000_000
BATCH_ROWS = 65_536
BATCH_BYTES = 8 << 20
PIECE_BYTES = 32 << 20
