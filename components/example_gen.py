"""Reads, types, cleans and splits the rows."""

import json
import os
from typing import Any

from tfx.components.example_gen.csv_example_gen import component
from tfx.proto import example_gen_pb2, range_config_pb2

from ..modules import files, reading
from ..modules.errors import InputError
from ..modules.settings.config import Config
from ..modules.settings.rows import SplitSettings
from ..modules.store.releases import TABLE
from ..modules.store.workspace import Workspace
from ..modules.tables.examples import write_examples
from ..modules.tables.ingest import ingest
from ..modules.tables.sources import Sources, find_sources
from ..modules.tables.table import SPLITS, Contract
from . import tfrecords
from .executor import Executor, Inputs, Sight
from .properties import escaped
from .step import Step


class ExampleGenExecutor(Executor):
    @classmethod
    def look(cls, inputs: Inputs, config: Config, properties: dict[str, Any]) -> Sight:
        """The stock driver goes by size and time, and misses a quick edit."""
        sources = find_sources(config.data, config.input).model_dump_json()
        fingerprint = files.digest(sources, properties["settings"], properties["code"])
        workspace = Workspace(config)
        workspace.require_fit(config)
        contract = workspace.contract_for(fingerprint).model_dump_json()
        return Sight({"sources": sources, "fingerprint": fingerprint, "contract": contract})

    def run(self) -> None:
        config, examples = self.config, self.outputs["examples"]
        sources = Sources.model_validate_json(self.fact("sources"))
        chunks = reading.plan([source.path for source in sources.files], config.input)
        ingested = ingest(
            chunks, config, Contract.model_validate_json(self.fact("contract")), self.beam
        )
        folder = tfrecords.parquet_folder(examples, config.examples_format)
        table = write_examples(ingested, config, folder, self.beam)
        table.sources, table.fingerprint = sources.files, self.fact("fingerprint")
        table.notes += sources.notes
        files.save(self.file("examples", TABLE), table)
        tfrecords.finish(examples, SPLITS, config.examples_format, self.beam)
        examples.span = sources.span
        examples.set_int_custom_property("span", sources.span)


class CsvExampleGen(Step, component.CsvExampleGen):
    """The stock arguments are turned into the config's `data` and `split`."""

    EXECUTOR = ExampleGenExecutor
    SETTINGS = (
        *("data", "input", "label", "task", "positive_class", "drop", "replace", "cleaning"),
        *("split", "examples_format", "workspace", "schema_file"),
    )

    def __init__(
        self,
        input_base: str | None = None,
        input_config: example_gen_pb2.Input | None = None,
        output_config: example_gen_pb2.Output | None = None,
        range_config: range_config_pb2.RangeConfig | None = None,
        *,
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
            split = _shares(output_config.split_config)
        self.FILLERS = {"input_base": escaped(data)}  # type: ignore[misc]
        super().__init__(config=config.model_copy(update={"data": data, "split": split}))


def _shares(asked: example_gen_pb2.SplitConfig) -> SplitSettings:
    shares: dict[str, Any] = {split.name: split.hash_buckets for split in asked.splits}
    if set(shares) == {"train", "eval"}:
        shares["eval"] = shares["test"] = shares["eval"] / 2
    if set(shares) != set(SPLITS):
        raise InputError(
            f"output_config must name train, eval and perhaps test, not {json.dumps(list(shares))}."
        )
    column = asked.partition_feature_name or None
    return SplitSettings(by="group" if column else "hash", column=column, **shares)
