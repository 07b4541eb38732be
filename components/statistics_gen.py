"""TFDV statistics of each split, overall and by slice."""

from tfx.components.statistics_gen import component

from ..modules.dataset.slices import resolve_axes
from ..modules.dataset.table import SPLITS
from ..modules.errors import normalise_name
from ..modules.settings.gates import slice_columns
from ..modules.support import files
from ..modules.validation.statistics import compute_statistics
from . import artifacts
from .executor import Executor
from .step import Step


class StatisticsExecutor(Executor):
    def run(self) -> None:
        self.run_stock() if self.stock else self._compute()
        self.hand_on("statistics")

    def _compute(self) -> None:
        examples, output, table = self.inputs["examples"], self.outputs["statistics"], self.table()
        here = set(
            map(normalise_name, table.kinds)
        )  # A lost column is for the data gate to report.
        asked = [
            spec
            for spec in self.config.slices
            if here.issuperset(map(normalise_name, slice_columns(spec)))
        ]
        paths = {split: artifacts.list_parquet_files(examples.uri, split) for split in SPLITS}
        found = compute_statistics(
            paths, table, [resolve_axes(spec, table) for spec in asked], self.beam
        )
        for split, statistics in found.items():
            files.write(
                artifacts.locate_statistics(output.uri, split), statistics.SerializeToString()
            )
        output.split_names, output.span = examples.split_names, examples.span


class StatisticsGen(Step, component.StatisticsGen):
    EXECUTOR = StatisticsExecutor
    SETTINGS = ("slices",)
    STOCK_ARGUMENTS = ("stats_options", "exclude_splits")
