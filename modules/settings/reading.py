"""The `input:` section: how files are read. What is left out is detected."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Literal

from pydantic import Field, field_validator, model_validator

from .base import Settings

Kind = Literal["number", "text", "datetime"]
Decimal = Literal[".", ","]
DateOrder = Literal["day_first", "month_first", "year_first"]
EPOCHS = {
    "epoch_seconds": (datetime(1970, 1, 1), 1),
    "epoch_milliseconds": (datetime(1970, 1, 1), 1e-3),
    "spreadsheet_days": (datetime(1899, 12, 30), 86_400),
}
"""Times that are written as a count: from when, and in units of how many seconds."""


class InputSettings(Settings):
    """How files are read. What is left out is detected."""

    separator: str | None = Field(None, pattern=r"^[\t -/:-@\\^|~\x01\x1f]$")
    """The character between cells; `tab` for a tab."""
    quote: Literal['"', "'", ""] | None = None
    """The character around cells that hold a separator; empty if cells are never quoted."""
    escape: Literal["\\", ""] | None = None
    """A backslash if it escapes quotes inside a cell; empty if they are doubled."""
    sheet: str | None = None
    """The sheet to read, in a workbook that has several."""
    encoding: str | None = None
    """A Python codec name, such as `cp1251` or `shift_jis`."""
    code_page: str | None = None
    """The encoding of those files that are not Unicode, in place of a guess."""
    header_row: int | None = Field(None, ge=1)
    """The line that holds the column names, counted from 1."""
    column_names: list[str] | None = Field(None, min_length=1)
    """The names for files without a header. With `header_row`, they replace that line."""
    decimal: Decimal | None = None
    """The decimal mark of every number column."""
    thousands: Literal[",", ".", " ", "'", ""] | None = None
    """The mark between groups of digits; empty if there is none."""
    date_order: DateOrder | None = None
    """How to read 03/04/2024, in every date column."""
    date_formats: dict[str, str] = {}
    """A `strptime` format by column, such as `%Y%m%d`. It makes the column a date.

    Also `epoch_seconds`, `epoch_milliseconds` or `spreadsheet_days`.
    """
    types: dict[str, Kind] = {}
    """The type by column, in place of the inferred one."""
    missing_values: list[str] | dict[str, list[str]] = []
    """More cells that mean missing: one list for all columns, or a list by column."""
    spans: int = Field(1, ge=1)
    """How many of the latest spans a `{SPAN}` pattern selects."""

    def with_defaults(self, values: Mapping[str, str]) -> "InputSettings":
        return self.model_copy(update={k: v for k, v in values.items() if getattr(self, k) is None})

    @field_validator("separator", mode="before")
    @classmethod
    def _spell_tab(cls, value: object) -> object:
        return "\t" if value in ("tab", "\\t") else value

    @field_validator("encoding", "code_page")
    @classmethod
    def _check_encoding(cls, value: str | None) -> str | None:
        try:
            "a".encode(value or "utf-8")
        except LookupError:
            raise ValueError(f'"{value}" is not an encoding; try utf-8 or cp1252') from None
        return value

    @field_validator("date_formats")
    @classmethod
    def _check_formats(cls, formats: dict[str, str]) -> dict[str, str]:
        for text in set(formats.values()) - EPOCHS.keys():
            try:
                example = datetime(2024, 1, 31, tzinfo=UTC).strftime(text)
                year = datetime.strptime(example, text).year
            except (ValueError, re.error):
                year = None
            if year != 2024:
                raise ValueError(f'"{text}" is not a strptime format with a year, like %d/%m/%Y')
        return formats

    @model_validator(mode="after")
    def _check_marks(self) -> "InputSettings":
        if self.decimal and self.decimal == self.thousands:
            raise ValueError("decimal and thousands must be different marks")
        if self.separator and self.separator == self.quote:
            raise ValueError("separator and quote must be different characters")
        return self
