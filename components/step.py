"""What all of tabrail's components share."""

import inspect
from collections.abc import Mapping
from typing import Any, ClassVar

from tfx.dsl.components.base.base_beam_component import BaseBeamComponent
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.types import Artifact, BaseChannel, ComponentSpec
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from ..modules.settings.config import Config
from .driver import Driver
from .properties import escaped


class Step(BaseBeamComponent):
    """Comes before a stock component in a subclass's bases.

    A stock argument that brings logic or options of its own, such as `module_file` or
    `eval_config`, hands the work to the stock executor. The gates hold all the same.
    """

    DRIVER_CLASS = Driver
    spec: ComponentSpec
    EXECUTOR: ClassVar[type]
    SETTINGS: ClassVar[tuple[str, ...]] = ()
    """The parts of the config that the step reads. It is given no others."""
    MORE_INPUTS: ClassVar[Mapping[str, type[Artifact]]] = {}
    FILLERS: ClassVar[Mapping[str, Any]] = {}
    """Stand-ins for arguments that only the stock executor needs."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "EXECUTOR" not in vars(cls):
            return
        stock = cls.__bases__[-1]
        text = ExecutionParameter(type=str, optional=True)
        inputs = {
            key: ChannelParameter(type=kind, optional=True) for key, kind in cls.MORE_INPUTS.items()
        }
        spec = stock.SPEC_CLASS  # type: ignore[attr-defined]
        members = {
            "PARAMETERS": {**spec.PARAMETERS, "settings": text, "stock": text},
            "INPUTS": {**spec.INPUTS, **inputs},
        }
        cls.SPEC_CLASS = type(spec.__name__, (spec,), members)
        cls.EXECUTOR_SPEC = BeamExecutorSpec(cls.EXECUTOR)

    def __init__(self, *args: Any, config: Config | None = None, **kwargs: Any) -> None:
        more = {key: kwargs.pop(key, None) for key in self.MORE_INPUTS}
        given = inspect.signature(super().__init__).bind_partial(*args, **kwargs).arguments
        stock = any(not isinstance(value, BaseChannel | None) for value in given.values())
        super().__init__(**{**({} if stock else self.FILLERS), **given})
        built = self.spec
        more |= {key: _upstream(built.inputs, key) for key in more if more[key] is None}
        if more.get("raw_examples") is built.inputs.get("examples"):
            more.pop("raw_examples", None)  # InteractiveContext cannot record one input twice.
        executor = super(Step, type(self)).EXECUTOR_SPEC.executor_class
        self.spec = self.SPEC_CLASS(
            **built.exec_properties,
            **built.inputs,
            **built.outputs,
            **more,
            settings=escaped((config or Config()).anchored().part(*self.SETTINGS)),
            stock=f"{executor.__module__}.{executor.__name__}" if stock else "",
        )

    def _validate_spec(self, spec: ComponentSpec) -> None:
        """The stock constructor makes the stock spec, which is then extended."""


def _upstream(inputs: Mapping[str, Any], key: str) -> BaseChannel | None:
    """The raw examples, schema or statistics that the given inputs were made from."""
    if key not in ("raw_examples", "schema", "statistics"):
        return None
    waiting = list(inputs.items())
    for _, channel in waiting:
        if getattr(channel, "output_key", None) == key.removeprefix("raw_"):
            return channel
        if producer := getattr(channel, "producer_component", None):
            waiting += producer.inputs.items()
    return None
