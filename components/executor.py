"""The base of tabrail's executors."""

import inspect
import pkgutil
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from tfx.types import Artifact
from tfx.types.standard_artifacts import Examples

from ..modules.dataset.table import TABLE, Table
from ..modules.errors import InputError
from ..modules.registry.releases import Release
from ..modules.registry.snapshot import SNAPSHOT, Snapshot
from ..modules.settings.config import PATHS, Config
from ..modules.support import files
from ..modules.support.code import find_source, hash_code
from ..modules.support.confined import allow_imports_from
from ..modules.support.logs import quiet
from ..modules.support.parallel import Beam
from . import artifacts
from .properties import as_properties, read_text_property
from .tfrecords import as_tfrecords


def complete_beam_arguments(given: Sequence[str]) -> list[str]:
    """Adds the flags with which stock executors neither download Prism nor build an sdist."""
    if any(argument.startswith("--runner") for argument in given):
        return list(given)
    return ["--runner=FnApiRunner", "--sdk_container_image=unused", *given]


@dataclass
class CacheKey:
    """What a step depends on, besides its inputs, its settings and its code."""

    parts: Sequence[str] = ()
    lineage: dict[str, str] = field(default_factory=dict)  # Recorded with the execution.
    without: Sequence[str] = ()  # Inputs that only allow the step to run.
    baseline: Release | None = None  # Recorded as an input.

    @classmethod
    def never_cached(cls) -> "CacheKey":
        return cls([uuid.uuid4().hex])


class Executor:
    """One execution of a step. The driver makes it, and it runs unless the cache has its key."""

    DESCRIBED_BY: ClassVar[str] = "examples"
    """The input that holds the data's description, unless `raw_examples` is given."""

    def __init__(self, inputs: dict[str, list[Artifact]], properties: dict[str, Any]) -> None:
        self.inputs = {key: items[0] for key, items in inputs.items() if items}
        self.properties, self.stock = properties, properties["stock"]
        self.config = config = Config.model_validate_json(
            read_text_property("settings", properties.get)
        )
        with allow_imports_from(config.code_paths):
            sources = [inspect.getfile(type(self)), *map(find_source, config.plugins())]
            self.code = hash_code(map(files.Path, sources))
        # Paths stay out of the key. What a step finds under them is in `cache.parts`.
        self.settings = config.part(*Config.model_fields.keys() - {*PATHS, "code_paths"})
        self.cache = cache = self.cache_key()
        # Each push changes the snapshot, so a step names the part that it uses in `cache.parts`.
        unkeyed = ["snapshot", *cache.without]
        ids = [f"{k}={item.id}" for k, item in sorted(self.inputs.items()) if k not in unkeyed]
        stock = [
            f"{k}={v}"
            for k, v in sorted(properties.items())
            if not k.startswith(("settings", "input_base"))
        ]
        if module := properties.get("module_file"):
            stock.append(files.Path(module).read_text())
        self.digest = files.digest(self.code, self.settings, *cache.parts, *ids, *stock)
        self.properties = properties | {"code": self.code}
        for name, text in cache.lineage.items():
            self.properties |= as_properties(name, text)

    def cache_key(self) -> CacheKey:
        """Returns what the step depends on in the snapshot and in the user's files."""
        return CacheKey()

    def run(self) -> None:
        raise NotImplementedError

    def execute(self, outputs: dict[str, list[Artifact]], context: Any, scratch: str) -> None:
        self.outputs, self.context = (
            {key: items[0] for key, items in outputs.items() if items},
            context,
        )
        self.beam = Beam(
            context.beam_pipeline_args or [], f"{scratch.rstrip('/')}/{uuid.uuid4().hex}"
        )
        with ExitStack() as stack:
            stack.callback(files.remove, files.Path(self.beam.scratch))
            stack.enter_context(allow_imports_from(self.config.code_paths))
            if context.pipeline_node is None:  # A notebook's cell.
                stack.enter_context(quiet(show_progress=False))
            self.run()

    def run_stock(self, **replaced: Artifact) -> None:
        """Runs the stock twin's executor, on a tf.Example copy of the examples."""
        inputs, outputs = (
            {k: [v] for k, v in side.items()} for side in (self.inputs | replaced, self.outputs)
        )
        if isinstance(examples := self.inputs.get("examples"), Examples):
            inputs["examples"] = [as_tfrecords(examples, self.beam)]
        self.context.beam_pipeline_args = complete_beam_arguments(self.beam.args)
        pkgutil.resolve_name(self.stock)(self.context).Do(inputs, outputs, self.properties)

    def file(self, output: str, name: str) -> files.Path:
        return files.Path(self.outputs[output].uri) / name

    @cached_property
    def snapshot(self) -> Snapshot:
        """The workspace's state. A component that is used without a WorkspaceReader reads it."""
        if given := self.inputs.get("snapshot"):
            return files.load(files.Path(given.uri) / SNAPSHOT, Snapshot)
        return Snapshot.take(self.config)

    @cached_property
    def description(self) -> files.Path:
        """The folder that holds `artifacts.DESCRIPTION`."""
        source = self.inputs.get("raw_examples") or self.inputs[self.DESCRIBED_BY]
        return files.Path(source.uri)

    def table(self) -> Table:
        if not (self.description / TABLE).exists():
            raise InputError(
                "After a stock component, give this one tabrail's examples as `raw_examples`."
            )
        return Table.load(self.description / TABLE)

    def hand_on(self, output: str) -> None:
        """Copies the data's description and verdict, so that later steps need only this output."""
        anomalies = self.inputs.get("anomalies")
        verdict = files.Path(anomalies.uri) if anomalies else self.description
        for folder, names in (
            (self.description, artifacts.DESCRIPTION),
            (verdict, artifacts.VERDICT),
        ):
            for name in (name for name in names if (folder / name).exists()):
                files.copy(folder / name, self.file(output, name))
