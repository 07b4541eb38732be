"""Input past these limits is refused."""

MAX_COLUMNS = 5_000
MAX_CELL_BYTES = 1_000_000
