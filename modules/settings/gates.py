"""The data gate and the model gate."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from .base import Settings
from .learning import Share

Severity = Literal["stop", "report", "ignore"]
Check = Literal[
    "lost_column",
    "changed_type",
    "new_class",
    "lost_class",
    "missing_jump",
    "changed_unit",
    "swapped_columns",
    "changed_zone",
    "gone_constant",
    "unknown_categories",
    "row_of_totals",
    "wild_label",
    "wild_date",
    "zero_days",
    "collapse",
    "schema",
    "new_column",
    "new_categories",
    "drift",
    "odd_file",
    "lost_file",
    "beyond_range",
    "label_leak",
    "likely_typo",
]
Metric = Literal[
    "accuracy",
    "precision",
    "recall",
    "f1",
    "auc",
    "pr_auc",
    "log_loss",
    "calibration_error",
    "precision_top_1",
    "precision_top_5",
    "precision_top_10",
    "lift_top_1",
    "lift_top_5",
    "lift_top_10",
    "interval_coverage",
    "mse",
    "rmse",
    "mae",
    "r2",
    "poisson_deviance",
    "pinball_loss",
    "share_under",
]
Gap = Literal["positive_rate", "false_positive_rate", "false_negative_rate", "error", "calibration"]
Slice = str | list[str] | dict[str, str | list[str] | None]
"""A column, a cross of columns, or columns with chosen values."""


def slice_columns(spec: Slice | None) -> list[str]:
    return [spec] if isinstance(spec, str) else list(spec or [])


class CheckSettings(Settings):
    """Severities and thresholds. An allowance for sample size is added to the thresholds."""

    severity: dict[Check, Severity] = {}
    """What a finding of each kind does to the run."""
    missing_jump: Share = 0.25
    """Rise in the share of missing cells."""
    changed_unit: Annotated[float, Field(gt=1)] = 1.5
    """Factor by which all of a number's quartiles have moved."""
    swapped_columns: Share = 0.02
    """Distance that two columns have each moved towards the other."""
    gone_constant: Share = 0.98
    """A column was varied if its commonest value had less than this share."""
    unknown_categories: Share = 0.5
    """Share of cells with a category that was never seen."""
    rare_class: Share = 0.01
    """A new or lost class with a smaller share is only reported."""
    drift: Share = 0.1
    """L-infinity distance for categories, Jensen-Shannon divergence for numbers."""
    label_leak: Share = 0.7
    """Share of a constant guess's error (Brier score, or RMSE) that one column removes.

    From there on it is reported. Only a column that gives the label away stops the run.
    """


class ValidationSettings(CheckSettings):
    """The data gate."""

    min_rows: PositiveInt = 50
    """Fewer labelled rows than this are refused."""
    columns: dict[str, CheckSettings] = {}
    """Severities and thresholds for single columns."""


class Threshold(Settings):
    """A bound on one metric, overall or in each slice."""

    metric: Metric
    """The metric's name."""
    min: float | None = None
    """Lowest value that passes."""
    max: float | None = None
    """Highest value that passes."""
    slice: Slice | None = None
    """Apply it to each slice of a column or cross, or to chosen values. Overall, if left out."""

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("a threshold needs `min` or `max`")
        return self


class EvaluationSettings(Settings):
    """The model gate."""

    thresholds: list[Threshold] = []
    """Bounds that a model must meet, on top of the default rules."""
    max_gaps: dict[Gap, NonNegativeFloat] = {}
    """Largest difference between the groups of a protected column."""
    min_slice_rows: PositiveInt = 30
    """A slice or group with fewer `test` rows never blocks."""
    tolerance: NonNegativeFloat = 0.005
    """Share by which the loss may exceed an earlier release's, even if that is beyond noise."""


class Costs(Settings):
    """What each kind of mistake costs, in any one unit."""

    false_positive: PositiveFloat = 1
    """Predicting the positive class for a row that does not have it."""
    false_negative: PositiveFloat = 1
    """Missing a row that has it."""


class DecisionSettings(Settings):
    """The probability from which a binary model predicts the positive class. Set one of these."""

    threshold: Share | None = None
    """That probability itself."""
    min_precision: Share | None = None
    """The cut with the best recall, of those that surely have this precision."""
    min_recall: Share | None = None
    """The cut with the best precision, of those that surely have this recall."""
    costs: Costs | None = None
    """The cut with the lowest expected cost."""

    @model_validator(mode="after")
    def _has_one_goal(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("set one of `threshold`, `min_precision`, `min_recall` or `costs`")
        return self


class ReleaseSettings(Settings):
    """What happens to a blessed model."""

    approval: Literal["auto", "manual"] = "auto"
    """With `manual`, it is held until `tabrail promote`."""
