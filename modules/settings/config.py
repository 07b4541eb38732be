"""The whole config: the one source of defaults for YAML, flags and Python."""

import json
import os
import re
from collections.abc import Iterable
from typing import Annotated, Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import ConfigDict, Field, field_validator, model_validator

from ..errors import normalise_name
from .augmentation import AugmentationSettings
from .base import Settings
from .gates import (
    DecisionSettings,
    EvaluationSettings,
    ReleaseSettings,
    Slice,
    ValidationSettings,
    slice_columns,
)
from .kubeflow import KubeflowSettings
from .learning import ModelSettings, Quantile, TrainingSettings, TuningSettings
from .preprocessing import ColumnSettings, Cross
from .reading import InputSettings
from .rows import CleaningSettings, SplitSettings

PASSWORD_VARIABLE = "TABRAIL_METADATA_PASSWORD"
NOTIFY_VARIABLE = "TABRAIL_NOTIFY"
Status = Literal[
    "pushed",
    "held",
    "up_to_date",
    "invalid_data",
    "not_blessed",
    "error",
    "collapsed",
    "out_of_bounds",
]
PATHS = ("data", "test_data", "workspace", "schema_file")


class BeamSettings(Settings):
    """Where the steps that touch all rows run."""

    args: list[str] = []
    """Beam pipeline options for every such step, such as `--runner=FlinkRunner`."""


class Config(Settings):
    """Everything that a run can be told. It cannot be changed once it is made.

    Args:
        **settings: Any keys of `tabrail.yaml`. A section is given as a dict.

    Raises:
        ValueError: A key is unknown, or a value does not suit its key.

    Example:
        >>> config = tabrail.Config(label="income", model={"effort": "quick"})
        >>> config.model.effort
        'quick'
    """

    model_config = ConfigDict(json_schema_extra={"description": "The settings of tabrail."})

    data: str | None = None
    """A file, a folder or a glob. `{SPAN}` in a path picks the latest spans."""
    test_data: str | None = None
    """Your own test rows, in place of a share of `data`."""
    label: str | None = None
    """The column to predict."""
    task: Literal["binary", "multiclass", "regression"] | None = None
    """Inferred from the label, if left out."""
    loss: Literal["squared", "absolute", "poisson"] | Quantile = "squared"
    """What a regression minimises, and is judged by. Also `{quantile: 0.9}`."""
    positive_class: str | None = None
    """The class that binary precision and recall are about: yes, true, 1, or else the rarer."""
    drop: list[str] = []
    """Columns to leave out of the model and of the checks."""
    protected: list[str] = []
    """Columns that are kept out of the model, and sliced on to measure fairness."""
    weight: str | None = None
    """A number column that weighs each row, in training and in the metrics."""
    key: list[str] = []
    """The column or columns that identify a row. By default, an id that is unique in each file."""
    slices: list[Slice] = []
    """Slices for statistics and metrics: a column, a list to cross, or `{column: values}`."""
    replace: dict[str, dict[str, str | None]] = {}
    """By text column, the label included: spellings and what they become. Null is missing."""
    workspace: str = "workspace"
    """The folder for the schema, the artifacts, the reports and the served versions."""
    schema_file: str | None = None
    """Where the schema is kept, if not in the workspace: in your repository, say."""
    metadata: str | None = None
    """A `mysql://` or `postgresql://user@host:port/database` URL, in place of SQLite."""
    notify: list[Status] = [
        "held",
        "invalid_data",
        "not_blessed",
        "error",
        "collapsed",
        "out_of_bounds",
    ]
    """The statuses that are sent to the Apprise URLs in the variable TABRAIL_NOTIFY."""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """Makes a run repeatable on CPU."""
    examples_format: Literal["parquet", "tfrecord"] = "parquet"
    """`tfrecord` also writes gzipped tf.Example files, for stock TFX components."""
    predictions_format: Literal["csv", "parquet"] = "csv"
    """What the BulkInferrer component writes. `tabrail predict` goes by the file's name."""
    input: InputSettings = Field(default_factory=InputSettings)
    cleaning: CleaningSettings = Field(default_factory=CleaningSettings)
    split: SplitSettings = Field(default_factory=SplitSettings)
    validation: ValidationSettings = Field(default_factory=ValidationSettings)
    columns: dict[str, ColumnSettings] = {}
    """Preprocessing options by column."""
    crosses: list[Cross] = []
    """Feature crosses."""
    preprocessing_fn: str | None = None
    """Import path of your own `preprocessing_fn(inputs)`, in place of the built-in one."""
    extend: str | None = None
    """Import path of your own `extend(components, config)`, which adds or replaces components."""
    code_paths: list[str] = []
    """Folders in which your own code is looked for. Each config file adds its own folder."""
    augmentation: AugmentationSettings = Field(default_factory=AugmentationSettings)
    model: ModelSettings = Field(default_factory=ModelSettings)
    training: TrainingSettings = Field(default_factory=TrainingSettings)
    tuning: TuningSettings = Field(default_factory=TuningSettings)
    decision: DecisionSettings | None = None
    evaluation: EvaluationSettings = Field(default_factory=EvaluationSettings)
    release: ReleaseSettings = Field(default_factory=ReleaseSettings)
    beam: BeamSettings = Field(default_factory=BeamSettings)
    kubeflow: KubeflowSettings = Field(default_factory=KubeflowSettings)

    @field_validator(*PATHS, mode="before")
    @classmethod
    def _paths_as_text(cls, value: object) -> object:
        return str(value) if hasattr(value, "__fspath__") else value

    @field_validator("key", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _one_or_more(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @field_validator("metadata")
    @classmethod
    def _database_url(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "")
        if parts.password is not None or parts.query:
            raise ValueError(f"leave the password and options out, and set {PASSWORD_VARIABLE}")
        if url and not (
            parts.scheme in ("mysql", "postgresql") and parts.hostname and parts.path[1:]
        ):
            raise ValueError("write it as mysql:// or postgresql://user@host:port/database")
        if url and not re.fullmatch(r"[\w.-]+", unquote(parts.path[1:]), re.ASCII):
            raise ValueError("a database's name takes only letters, digits, `_`, `-` and `.`")
        return url

    @field_validator("replace")
    @classmethod
    def _no_chains(cls, replace: dict[str, dict[str, str | None]]) -> object:
        for column, pairs in replace.items():
            moved = {normalise_name(old): normalise_name(new or "") for old, new in pairs.items()}
            if chained := [new for new in moved.values() if moved.get(new, new) != new]:
                raise ValueError(f'in "{column}", "{chained[0]}" is both a result and replaced')
        return replace

    @model_validator(mode="after")
    def _label_has_one_role(self) -> Self:
        others = [*self.drop, *self.protected, *self.key, *filter(None, [self.weight])]
        if self.label and normalise_name(self.label) in map(normalise_name, others):
            raise ValueError(
                f'the label "{self.label}" cannot be dropped, protected, a key or a weight'
            )
        if self.evaluation.max_gaps and not self.protected:
            raise ValueError("evaluation.max_gaps needs `protected` columns")
        if self.decision and self.training.class_weights:
            raise ValueError("`decision` and training.class_weights both move the cut: keep one")
        is_monotone = any(options.monotone for options in self.columns.values())
        if is_monotone and (self.model.builder or self.model.kind not in ("default", "trees")):
            raise ValueError("only trees can promise `monotone`: leave model.kind at its default")
        if self.preprocessing_fn and (self.columns or self.crosses):
            raise ValueError("`columns` and `crosses` have no effect on your own preprocessing_fn")
        return self

    def anchored(self, folder: str = "") -> Self:
        """Returns a copy with absolute paths, from `folder` or else from the working one."""
        paths = {name: getattr(self, name) for name in PATHS}
        local = {name: path for name, path in paths.items() if path and "://" not in path}
        joined = {name: os.path.join(folder, os.path.expanduser(p)) for name, p in local.items()}
        absolute = {name: os.path.abspath(path) for name, path in joined.items()}
        if "workspace" in absolute:  # It is one workspace, by whichever link it is reached.
            absolute["workspace"] = os.path.realpath(absolute["workspace"])
        return self.model_copy(update=absolute)

    def plugins(self) -> list[str]:
        """The import paths of the user's own code."""
        kinds = [step.kind for step in self.augmentation.transforms if not step.built_in]
        return [*filter(None, [self.preprocessing_fn, self.model.builder, self.extend]), *kinds]

    def part(self, *names: str) -> str:
        """Returns some settings as JSON. A step gets only these, so its cache sees all it reads."""
        values = self.model_dump(mode="json", include=set(names), exclude_defaults=True)
        return json.dumps(values, sort_keys=True)

    def named_columns(self) -> list[tuple[str, str]]:
        """Each column that a setting names, with that setting."""
        cleaning = self.cleaning
        sliced = [*self.slices, *(rule.slice for rule in self.evaluation.thresholds)]
        named: dict[str, Iterable[str | None]] = {
            "label": [self.label],
            "drop": self.drop,
            "protected": self.protected,
            "weight": [self.weight],
            "key": self.key,
            "slices": [name for spec in sliced for name in slice_columns(spec)],
            "replace": self.replace,
            "split.column": [self.split.column],
            "cleaning.keep_if": cleaning.keep_if,
            "cleaning.drop_outliers": cleaning.drop_outliers,
            "cleaning.interpolate": [*cleaning.interpolate, *cleaning.interpolate.values()],
            "validation.columns": self.validation.columns,
            "columns": self.columns,
            "crosses": [name for cross in self.crosses for name in cross.columns],
            "augmentation": [n for step in self.augmentation.transforms for n in step.cols or []],
        }
        return [(name, setting) for setting, names in named.items() for name in names if name]
