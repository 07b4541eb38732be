"""Which rows are kept, and which side of the split they land on."""

from typing import Literal, Self

from pydantic import PositiveFloat, model_validator

from .base import Settings


class SplitSettings(Settings):
    """How rows are divided. The three shares are weights, so 8, 1, 1 is the same as the default."""

    by: Literal["auto", "hash", "group", "time"] = "auto"
    """`hash` the row's values, keep each `group` of `column` together, or cut by `time`.

    `auto` keeps the workspace's rule or, in a new one, measures which of them the data needs.
    """
    column: str | None = None
    """The group or time column."""
    train: PositiveFloat = 0.8
    """Share of the rows that the model learns from."""
    eval: PositiveFloat = 0.1
    """Share for picking the best epoch, calibration and tuning."""
    test: PositiveFloat = 0.1
    """Share for the model gate."""
    learn_test: bool = False
    """Whether a model learns `test` too, once it has been judged on it. It always does so under a
    time split, and with `model.effort: best`."""

    @model_validator(mode="after")
    def _column_fits(self) -> Self:
        if (self.by in ("auto", "hash")) != (self.column is None):
            raise ValueError("`by: group` and `by: time` need a `column`, and the others take none")
        return self


class Condition(Settings):
    """What a cell must meet for its row to be kept. A missing cell meets only `none_of`."""

    min: float | str | None = None
    """Lowest number, or earliest ISO 8601 date."""
    max: float | str | None = None
    """Highest number, or latest ISO 8601 date."""
    one_of: list[str] | None = None
    """The values to keep."""
    none_of: list[str] = []
    """The values to leave out."""
    present: bool = False
    """Keep only rows where the cell is not missing."""


class CleaningSettings(Settings):
    """Row cleaning. Nothing is cleaned unless it is asked for."""

    drop_duplicates: bool = False
    """Keep one of each set of rows that are equal in every column that is not dropped."""
    keep_if: dict[str, Condition] = {}
    """Conditions by column. A row is kept if it meets them all."""
    drop_outliers: dict[str, PositiveFloat] = {}
    """By column: drop `train` rows more than this many interquartile ranges past a quartile."""
    interpolate: dict[str, str] = {}
    """By column: fill its gaps in `train` linearly along this other column."""
