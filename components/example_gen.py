"""Reads, types, cleans and splits the rows."""

import json
import os
from functools import cached_property
from typing import Any

from tfx.components.example_gen.csv_example_gen import component
from tfx.proto import example_gen_pb2, range_config_pb2
from tfx.types import BaseChannel

from ..modules import reading
from ..modules.dataset import storage
from ..modules.dataset.examples import write_examples
from ..modules.dataset.file_sample import FILE_SAMPLE
from ..modules.dataset.ingest import ingest
from ..modules.dataset.sources import Sources
from ..modules.dataset.table import FINGERPRINTS, SPLITS, TABLE, Contract
from ..modules.errors import InputError
from ..modules.settings.config import Config
from ..modules.settings.rows import SplitSettings
from ..modules.support import files
from . import artifacts, tfrecords
from .executor import CacheKey, Executor
from .properties import as_properties
from .step import Step
from .workspace_reader import WorkspaceSnapshot

SAMPLE_CELLS = 400_000


class ExampleGenExecutor(Executor):
    @cached_property
    def sources(self) -> Sources:
        return Sources([self.config.data or ""], self.config.input, self.config.test_data)

    @cached_property
    def origin(self) -> str:
        return files.digest(self.sources.digest, self.settings, self.code)

    @cached_property
    def contract(self) -> Contract:
        return self.snapshot.contract_for(self.origin, self.config)

    def cache_key(self) -> CacheKey:
        """The stock driver goes by size and time, and misses a quick edit."""
        parts = [self.origin, self.contract.model_dump_json()]
        return CacheKey(parts, {"sources": self.sources.as_json()})

    def run(self) -> None:
        config, examples, sources = self.config, self.outputs["examples"], self.sources
        with sources.unchanged():
            ingested = ingest(
                reading.plan(sources.paths, config.input),
                config,
                self.contract,
                self.beam,
                origins=self.snapshot.origins(sources),
            )
        folder = tfrecords.locate_parquet_folder(examples, config.examples_format)
        table = write_examples(ingested, config, folder, self.beam)
        if folder != examples.uri:
            files.copy(files.Path(folder) / FINGERPRINTS, self.file("examples", FINGERPRINTS))
        table.sources, table.origin = sources.files, self.origin
        table.notes += sources.notes
        files.save(self.file("examples", TABLE), table)
        storage.write(str(self.file("examples", FILE_SAMPLE)), ingested.sample.rows)
        if train := artifacts.list_parquet_files(examples.uri, "train"):
            most = min(max(SAMPLE_CELLS // len(table.columns), 2000), 10_000)
            sample = storage.sample(train, table.rows["train"], most)
            storage.write(str(self.file("examples", artifacts.SAMPLE)), sample)
        tfrecords.finish(examples, SPLITS, config.examples_format, self.beam)
        examples.span = sources.span
        examples.set_int_custom_property("span", sources.span)


class CsvExampleGen(Step, component.CsvExampleGen):
    """The stock arguments are turned into the config's `data` and `split`."""

    EXECUTOR = ExampleGenExecutor
    SETTINGS = (
        *("data", "input", "label", "task", "positive_class", "drop", "replace", "cleaning"),
        *("test_data", "split", "key", "weight", "examples_format", "workspace", "schema_file"),
    )
    MORE_INPUTS = {"snapshot": WorkspaceSnapshot}

    def __init__(
        self,
        input_base: str | None = None,
        input_config: example_gen_pb2.Input | None = None,
        output_config: example_gen_pb2.Output | None = None,
        range_config: range_config_pb2.RangeConfig | None = None,
        *,
        snapshot: BaseChannel | None = None,
        config: Config | None = None,
    ) -> None:
        config = config or Config()
        data, split = str(input_base or config.data or ""), config.split
        if input_config:
            if len(input_config.splits) != 1:
                raise InputError("input_config takes one pattern. Split with the config's `split`.")
            data = os.path.join(data, input_config.splits[0].pattern)
        if range_config and range_config.HasField("static_range"):
            data = data.replace("{SPAN}", str(range_config.static_range.end_span_number))
        if output_config:
            split = _convert_split_config(output_config.split_config)
        if config.model.effort == "best":
            split = split.model_copy(update={"learn_test": True})
        self.FILLERS = {"input_base": as_properties("data", data)["data"]}  # type: ignore[misc]
        config = config.model_copy(update={"data": data, "split": split})
        super().__init__(snapshot=snapshot, config=config)


def _convert_split_config(asked: example_gen_pb2.SplitConfig) -> SplitSettings:
    shares: dict[str, Any] = {split.name: split.hash_buckets for split in asked.splits}
    if set(shares) == {"train", "eval"}:
        shares["eval"] = shares["test"] = shares["eval"] / 2
    if set(shares) != set(SPLITS):
        raise InputError(
            f"output_config must name train, eval and perhaps test, not {json.dumps(list(shares))}."
        )
    column = asked.partition_feature_name or None
    return SplitSettings(by="group" if column else "hash", column=column, **shares)
