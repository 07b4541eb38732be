"""What is known about a table. It is stored with the examples and with each release."""

from functools import cached_property
from typing import Literal

from pydantic import BaseModel

from ..errors import find_column
from ..features import Task
from ..loss import SQUARED, Loss
from ..reading import Column, Conflict
from ..reading.limits import MAX_NUMBER
from ..reading.partitions import find_root
from ..settings.reading import InputSettings
from ..support.formats import Stored
from .canonical import format_iso_time, read_config_value
from .spelling import Spelling

SPLITS = ("train", "eval", "test")
TABLE, FINGERPRINTS = "table.json", "fingerprints"


class Summary(BaseModel):
    """One column over all labelled rows, in canonical values."""

    present: int
    missing: int
    distinct: int
    repeats: float = 0  # Share of the present cells that repeat an earlier one.
    top_share: float = 0
    mean: float = 0
    deviation: float = 0
    percentiles: list[float] = []  # 0 to 100.
    nonzero: int = 0
    magnitudes: list[float] = []  # Percentiles of the absolute values that are not zero.
    values: dict[str, int] = {}  # The commonest texts, with their counts.
    words: float = 0

    @property
    def rows(self) -> int:
        return self.present + self.missing

    @property
    def missing_share(self) -> float:
        return self.missing / max(self.rows, 1)


class Class(BaseModel):
    value: float | str  # Canonical.
    name: str  # As the data most often spells it.
    rows: int


class Trend(BaseModel):
    """A straight line in time, which the model's answer is added to."""

    column: str
    end: float  # The last time in `train`, where the line is zero.
    slope: float
    reach: tuple[float, float] = (-MAX_NUMBER, MAX_NUMBER)  # Beyond these times, it is flat.


class Label(BaseModel):
    """The column to predict. For a binary task, the second class is the positive one."""

    name: str
    task: Task
    classes: list[Class] = []
    strays: list[Class] = []  # Beyond the two of a binary workspace. Their rows are left out.
    mean: float = 0  # Of `train`, as is the deviation.
    deviation: float = 1
    trend: Trend | None = None  # With one, the mean and deviation are of what it leaves.
    loss: Loss = SQUARED  # Of a regression. The Trainer sets it, and `constant`.
    constant: float = 0  # What the best constant for `train` adds to its mean.
    dtype: str = "string"  # Arrow's name for the type of the classes in a DataFrame.

    @property
    def class_names(self) -> list[str]:
        return [item.name for item in self.classes]

    @property
    def loss_title(self) -> str:
        return "Log loss" if self.classes else self.loss.title

    def report_loss(self, mean: float) -> float:
        """Turns the rows' mean loss into the figure that people read."""
        is_squared = not self.classes and self.loss.name == "squared"
        return max(mean, 0) ** (0.5 if is_squared else 1)

    @property
    def class_shares(self) -> list[float]:
        total = sum(item.rows for item in self.classes) or 1
        return [item.rows / total for item in self.classes]


class SplitRule(BaseModel):
    """The rule that put each row in its split. `copies` deals out the copies of equal rows."""

    by: Literal["hash", "group", "time", "copies"]
    columns: dict[str, str]  # Name and kind, in hashing order.
    cuts: tuple[float, float]  # Where `eval` and `test` start: shares, or times.
    measured: bool = False  # Chosen by `split.by: auto`.
    shares: tuple[float, ...] = ()  # By time: the weights of the three splits, as they were set.
    learned_until: float | None = None  # By time: the latest that the pushed model has learned.
    horizon: float = 0  # By time: how far past that the model is expected to answer.
    learns_test: bool = False  # Whether the model goes on to learn `test`, once it is judged.

    @property
    def column(self) -> str | None:
        return next(iter(self.columns)) if self.by in ("group", "time") else None

    @property
    def tests_latest(self) -> bool:
        """Whether `test` is the latest period of the data."""
        return self.by == "time" and self.learns_test


class Source(BaseModel):
    path: str
    sha256: str


class OddCell(BaseModel):
    """A label or a date far beyond all others, or the total of its file's other labels."""

    value: float
    file: str
    place: str
    is_total: bool


class Contract(BaseModel):
    """What a workspace and its schema have fixed about reading and splitting."""

    columns: list[Column] = []
    label: str | None = None
    task: Task | None = None
    positive: str | None = None
    split: SplitRule | None = None
    spellings: dict[str, Spelling] = {}  # With the values that the last release knew.
    reread: list[str] = []  # Columns that some release reads by other settings.
    kept_ids: list[str] = []  # As `Table.kept_ids`.
    served_split: SplitRule | None = None  # The rule of the version in service.
    served: str = ""  # The digest of the release by which rows are new or not.


class Table(Stored):
    columns: list[Column]
    summaries: dict[str, Summary]
    label: Label | None = None
    left_out: dict[str, str] = {}  # Column and reason.
    kept_ids: list[str] = []  # The columns that look like ids, but predict the label.
    split: SplitRule | None = None
    partition_keys: list[str] = []  # The columns that come from `key=value` folders.
    key: list[str] = []  # The columns that identify a row, if any do.
    rows: dict[str, int] = {}
    cleaned: dict[str, int] = {}  # What was left out or filled, and how often.
    input: InputSettings
    replace: dict[str, dict[str, str | None]] = {}
    replaced_early: bool = True  # Whether `replace` was applied before the rows were split.
    spellings: dict[str, Spelling] = {}
    conflicts: list[Conflict] = []
    odd_labels: list[OddCell] = []
    wild_dates: dict[str, list[OddCell]] = {}  # By column.
    notes: list[str] = []
    sources: list[Source] = []
    contract: Contract = Contract()  # What it was read under.
    origin: str = ""  # Digest of the files, settings and code that made it.

    @property
    def kinds(self) -> dict[str, str]:
        if self._kinds[0] is not self.columns:  # It is a copy, with other columns.
            del self.__dict__["_kinds"]
        return self._kinds[1]

    @cached_property
    def _kinds(self) -> tuple[list[Column], dict[str, str]]:
        return self.columns, {column.name: column.kind for column in self.columns}

    @property
    def folder(self) -> str:
        """The folder above all source files. Messages name a file by its path within it."""
        return find_root(source.path for source in self.sources)

    @property
    def target(self) -> Label:
        if self.label is None:
            raise ValueError("These examples have no label: give CsvExampleGen a config with one.")
        return self.label

    @property
    def usable(self) -> list[str]:
        """The columns that a model may learn from."""
        label = self.label and self.label.name
        return [name for name in self.kinds if name != label and name not in self.left_out]

    @property
    def learned_splits(self) -> tuple[str, ...]:
        """The splits that the pushed model learns."""
        return SPLITS if self.split and self.split.learns_test else SPLITS[:2]

    @property
    def identity(self) -> list[str]:
        """The columns in which two rows must be equal to have the same cells."""
        split_by = set(self.split.columns if self.split else ())
        return sorted({*self.usable, *(split_by - set(self.key))})

    @property
    def time_axis(self) -> str | None:
        """The column that the rows are split by in time."""
        return self.split.column if self.split and self.split.by == "time" else None

    @property
    def date_column(self) -> str | None:
        """The dates that the rows are split by, or else the first column that holds dates."""
        dated = [name for name, kind in self.kinds.items() if kind == "datetime"]
        return self.time_axis if self.time_axis in dated else next(iter(dated), None)

    @property
    def learned_until(self) -> str | None:
        """The latest time that the pushed model has learned, under a time split."""
        if not (self.split and self.time_axis) or self.split.learned_until is None:
            return None
        return format_iso_time(self.split.learned_until, self.kinds[self.time_axis])

    def value(self, name: str, given: object, setting: str) -> float | str:
        """A value from the config, as the column's own cells are read."""
        return read_config_value(given, self.kinds[name], setting, self.spellings.get(name))

    def find(self, name: str, setting: str) -> str:
        return find_column(name, self.kinds, setting)
