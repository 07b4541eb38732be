"""The base of tabrail's executors."""

import inspect
import pkgutil
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from tfx.types import Artifact
from tfx.types.standard_artifacts import Examples

from ..modules.dataset.table import TABLE, Table
from ..modules.errors import InputError
from ..modules.registry.releases import Release
from ..modules.settings.config import PATHS, Config
from ..modules.support import files
from ..modules.support.code import code_version, source_of
from ..modules.support.logs import quiet
from ..modules.support.parallel import Beam
from . import artifacts
from .properties import as_properties, text_of
from .tfrecords import as_tfrecords


def beam_arguments(given: Sequence[str]) -> list[str]:
    """On this machine, stock executors must neither download Prism nor build an sdist of TFX."""
    local = not any(argument.startswith("--runner") for argument in given)
    return [*["--runner=FnApiRunner", "--sdk_container_image=unused"] * local, *given]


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

    def __init__(self, inputs: dict[str, list[Artifact]], properties: dict[str, Any]) -> None:
        self.inputs = {key: items[0] for key, items in inputs.items() if items}
        self.properties, self.stock = properties, properties["stock"]
        self.config = config = Config.model_validate_json(text_of("settings", properties.get))
        sources = [inspect.getfile(type(self)), *map(source_of, config.plugins())]
        self.code = code_version(map(files.Path, sources))
        # Paths stay out of the key. What a step finds under them is in `cache.parts`.
        self.settings = config.part(*Config.model_fields.keys() - set(PATHS))
        self.cache = cache = self.cache_key()
        ids = [
            f"{k}={item.id}" for k, item in sorted(self.inputs.items()) if k not in cache.without
        ]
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
        """The one place where a step looks at the workspace or the user's files."""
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
            if context.pipeline_node is None:  # A notebook's cell.
                stack.enter_context(quiet(show_progress=False))
            self.run()

    def run_stock(self) -> None:
        """The stock twin's executor, on a tf.Example copy of the examples."""
        inputs, outputs = (
            {k: [v] for k, v in side.items()} for side in (self.inputs, self.outputs)
        )
        if isinstance(examples := self.inputs.get("examples"), Examples):
            inputs["examples"] = [as_tfrecords(examples, self.beam)]
        self.context.beam_pipeline_args = beam_arguments(self.beam.args)
        pkgutil.resolve_name(self.stock)(self.context).Do(inputs, outputs, self.properties)

    def file(self, output: str, name: str) -> files.Path:
        return files.Path(self.outputs[output].uri) / name

    def given(self, name: str) -> files.Path | None:
        """A file of `artifacts.DESCRIPTION`, from whichever input holds it."""
        paths = (
            files.Path(item.uri) / name
            for key, item in self.inputs.items()
            if key not in ("baseline_model", "base_model")
        )
        return next((path for path in paths if path.exists()), None)

    def table(self) -> Table:
        if path := self.given(TABLE):
            return files.load(path, Table)
        raise InputError(
            "After a stock component, give this one tabrail's examples as `raw_examples`."
        )

    def hand_on(self, output: str) -> None:
        """Copies the data's description from the inputs, so later steps need only this output."""
        for path in filter(None, map(self.given, artifacts.DESCRIPTION)):
            files.copy(path, self.file(output, path.name))
