"""Which random-cell transforms the training rows go through."""

from typing import Annotated, Any

from pydantic import Field

from .base import Settings
from .learning import NoiseRates


class TransformSettings(Settings):
    """One transform, with the arguments of its class."""

    kind: str
    """`FeatureDropout`, `ShuffleNoise`, or the import path of your own subclass."""
    n_probs: list[float]
    """The chance that a row has 0, 1, 2, ... cells hit."""
    cols: list[str] | None = None
    """The columns that may be hit. All of the model's columns, if left out."""
    col_probs: list[float] | None = None
    """One weight for each of `cols`."""
    drop_values: Any = None
    """FeatureDropout: one value, or a list with one per column. Missing, if left out."""
    options: dict[str, Any] = {}
    """More keyword arguments, for your own class."""

    @property
    def built_in(self) -> bool:
        return self.kind in ("FeatureDropout", "ShuffleNoise")


class AugmentationSettings(NoiseRates):
    """Random-cell augmentation of `train`."""

    enabled: bool = True
    """Turn it off with `false`."""
    copies: Annotated[int, Field(ge=1, le=100)] | None = None
    """Write this many augmented copies of `train`, instead of fresh noise for every batch."""
    transforms: list[TransformSettings] = []
    """Transforms to apply in order, in place of `rows`, `dropout` and `swap`."""
