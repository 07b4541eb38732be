"""The base of tabrail's executors."""

import copy
import pkgutil
import uuid
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from tfx.dsl.components.base.base_beam_executor import BaseBeamExecutor
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.types import Artifact
from tfx.types.standard_artifacts import Examples

from ..modules.files import Path
from ..modules.parallel import Beam
from ..modules.quiet import quiet
from ..modules.settings.config import Config
from .properties import unescaped
from .tfrecords import as_tfrecords

Inputs = dict[str, list[Artifact]]

STOCK_BEAM_ARGS = ["--runner=FnApiRunner", "--sdk_container_image=unused"]
"""Keep stock executors from downloading Prism, and from building an sdist of TFX."""


@dataclass
class Sight:
    """What a step's driver sees when the step is about to run."""

    facts: dict[str, str] = field(default_factory=dict)
    """They join the execution's properties, and so its cache key."""
    settled: tuple[str, ...] = ()
    """Inputs that only allow the step to run, and have done so."""
    baseline_uri: str | None = None

    @classmethod
    def never_cached(cls) -> "Sight":
        return cls({"attempt": uuid.uuid4().hex})


class Executor(BaseBeamExecutor):
    """A subclass defines `run`, and may define `look` and `admit`."""

    inputs: dict[str, Artifact]
    outputs: dict[str, Artifact]
    properties: dict[str, Any]
    config: Config
    beam: Beam

    def __init__(self, context: BaseBeamExecutor.Context) -> None:
        BaseExecutor.__init__(self, context)  # BaseBeamExecutor would build an sdist of TFX.

    @classmethod
    def look(cls, inputs: Inputs, config: Config, properties: dict[str, Any]) -> Sight:
        return Sight()

    def admit(self) -> bool:
        """The step's gate, which holds for the stock executor too."""
        return True

    def run(self) -> None:
        raise NotImplementedError

    def Do(self, input_dict: Inputs, output_dict: Inputs, exec_properties: dict[str, Any]) -> Any:
        self.inputs = {key: items[0] for key, items in input_dict.items() if items}
        self.outputs = {key: items[0] for key, items in output_dict.items() if items}
        self.properties = exec_properties
        self.config = Config.model_validate_json(self.fact("settings"))
        scratch = Path(self._get_tmp_dir()) / uuid.uuid4().hex
        self.beam = Beam(self._context.beam_pipeline_args or [], str(scratch))
        with ExitStack() as stack:
            stack.callback(scratch.rmtree, missing_ok=True)
            if self._context.pipeline_node is None:  # A notebook's cell.
                stack.enter_context(quiet(show_progress=False))
            if not self.admit():
                return None
            return (
                self._run_stock(input_dict, output_dict) if exec_properties["stock"] else self.run()
            )

    def _run_stock(self, inputs: Inputs, outputs: Inputs) -> Any:
        if isinstance(examples := self.inputs.get("examples"), Examples):
            inputs = inputs | {"examples": [as_tfrecords(examples, self.beam)]}
        context = copy.copy(self._context)
        context.beam_pipeline_args = [*STOCK_BEAM_ARGS, *self.beam.args]
        return pkgutil.resolve_name(self.properties["stock"])(context).Do(
            inputs, outputs, self.properties
        )

    def fact(self, name: str) -> str:
        """What `look` saw."""
        return unescaped(self.properties[name])

    def file(self, output: str, name: str) -> Path:
        return Path(self.outputs[output].uri) / name
