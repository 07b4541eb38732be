"""How one column becomes features."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from .base import Settings
from .learning import Share

Slots = Annotated[int, Field(ge=2, le=1_000_000)]


class ColumnSettings(Settings):
    """Options for one column. Numbers pass through fill, clip, log, then scale or buckets."""

    fill: float | Literal["mean", "median"] | None = None
    """Numbers: what a missing cell becomes. By default it stays missing."""
    missing_flag: bool = False
    """Numbers: add a feature that is 1 where the cell is missing."""
    clip: tuple[float | None, float | None] | None = None
    """Numbers: lowest and highest value."""
    clip_quantiles: tuple[Share, Share] | None = None
    """Numbers: clip to these quantiles of `train`, such as [0.01, 0.99]."""
    log: bool = False
    """Numbers: take sign(x) * log(1 + |x|)."""
    scale: Literal["min_max", "z_score"] | None = None
    """Numbers: feed the scaled value instead of a position along quantile bins."""
    buckets: Annotated[int, Field(ge=2, le=1000)] | list[float] | None = None
    """Numbers: this many quantile buckets, or buckets that start at these boundaries."""
    encoding: Literal["embedding", "one_hot", "hash", "words"] | None = None
    """Text: `words` for prose and `embedding` for the rest, if left out."""
    top_k: Annotated[int, Field(ge=1, le=1_000_000)] = 100_000
    """Text: the most values in the vocabulary."""
    min_count: PositiveInt = 2
    """Text: rarer values count as unseen."""
    oov_buckets: Annotated[int, Field(ge=1, le=100_000)] = 1
    """Text: slots that unseen values are hashed into."""
    hash_buckets: Slots = 2048
    """Text: slots for `hash` and `words`."""
    words: Annotated[int, Field(ge=1, le=512)] = 32
    """Text: how many words of a cell are read."""
    levels: list[str] | None = None
    """Text: the values from lowest to highest. Others count as missing."""
    required: bool = False
    """A row without this cell gets no answer."""
    monotone: Literal["up", "down"] | None = None
    """Numbers and `levels`: the only way in which the answer may move as the column grows."""

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        for one, other in ("scale", "buckets"), ("clip", "clip_quantiles"), ("levels", "encoding"):
            if getattr(self, one) and getattr(self, other):
                raise ValueError(f"choose either `{one}` or `{other}`")
        for name in "clip", "clip_quantiles", "buckets":
            if isinstance(values := getattr(self, name), list | tuple):
                given = [value for value in values if value is not None]
                if not given or given != sorted(set(given)):
                    raise ValueError(f"`{name}` must rise from left to right")
        return self


OPTIONS = {
    "number": {
        *("fill", "missing_flag", "clip", "clip_quantiles", "log", "scale", "buckets", "monotone")
    },
    "datetime": set(),
    **dict.fromkeys(["embedding", "one_hot"], {"encoding", "top_k", "min_count", "oov_buckets"}),
    "hash": {"encoding", "hash_buckets"},
    "words": {"encoding", "hash_buckets", "words"},
    "levels": {"levels", "monotone"},
}
"""Those that apply, by a column's type or, for text, by its encoding."""


class Cross(Settings):
    """One hashed category for each combination of the columns' values, or of a number's buckets."""

    columns: Annotated[list[str], Field(min_length=2)]
    """The columns to combine."""
    hash_buckets: Slots = 2048
    """Slots that the combinations are hashed into."""
