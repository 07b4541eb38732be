"""Data as the gate sees it: its table, TFDV's statistics and a sample of each file."""

from dataclasses import dataclass
from typing import Self

from tensorflow_metadata.proto.v0.statistics_pb2 import DatasetFeatureStatisticsList as Statistics

from ..dataset import storage
from ..dataset.file_sample import FILE_SAMPLE, FileSample, load_sample
from ..dataset.roles import NOT_IN_SCHEMA
from ..dataset.table import TABLE, Table
from ..support import files

STATISTICS = "statistics.pb"
FINE = "fine histogram"  # The name of a custom statistic of each number column.


@dataclass(frozen=True)
class Described:
    table: Table
    statistics: Statistics
    sample: FileSample | None = None

    @classmethod
    def load(cls, folder: files.Path) -> Self | None:
        if not (folder / TABLE).exists():
            return None
        statistics = Statistics.FromString((folder / STATISTICS).read_bytes())
        return cls(Table.load(folder / TABLE), statistics, load_sample(folder / FILE_SAMPLE))

    def save(self, folder: files.Path) -> None:
        files.write(folder / STATISTICS, self.statistics.SerializeToString())
        (folder / FILE_SAMPLE).unlink(missing_ok=True)
        if self.sample:
            storage.write(str(folder / FILE_SAMPLE), self.sample.rows)
        files.save(folder / TABLE, self.table)

    def as_normal(self) -> "Described":
        """The same data, once its new columns and classes are accepted."""
        table = self.table.model_copy(deep=True)
        table.left_out = {name: why for name, why in table.left_out.items() if why != NOT_IN_SCHEMA}
        label = table.target
        label.classes, label.strays = label.classes + label.strays, []
        return Described(table, self.statistics, self.sample)
