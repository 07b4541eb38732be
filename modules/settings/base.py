"""What all settings share."""

from typing import Self

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Refuses unknown keys. A field's docstring is its description in the JSON Schema."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
        defer_build=True,
    )

    def overlaid(self, other: "Settings") -> Self:
        """A copy with the values that were given to `other`."""
        return self.model_copy(
            update={name: getattr(other, name) for name in other.model_fields_set}
        )
