"""What all of tabrail's components share."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from tfx.dsl.components.base.base_beam_component import BaseBeamComponent
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.types import Artifact, BaseChannel, ComponentSpec
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from ..modules.errors import InputError
from ..modules.settings.config import Config
from ..modules.support.cuda import preload_libraries
from . import object_store
from .properties import as_properties
from .tfx_internals import Driver, PreparedExecutor, RespecifiedComponent

object_store.register()
preload_libraries()


class OwnComponent(BaseBeamComponent):
    """Stands in the place of a stock twin, for a step that TFX does not have."""

    EXECUTOR_SPEC = BeamExecutorSpec(PreparedExecutor)


class Step(RespecifiedComponent):
    """Comes before a stock component in a subclass's bases."""

    DRIVER_CLASS = Driver
    spec: ComponentSpec
    EXECUTOR: ClassVar[type]
    SETTINGS: ClassVar[tuple[str, ...]] = ()
    """The parts of the config that the step reads. It is given no others."""
    MORE_INPUTS: ClassVar[Mapping[str, type[Artifact]]] = {}
    FILLERS: ClassVar[Mapping[str, Any]] = {}
    """Stand-ins for arguments that only the stock executor needs."""
    STOCK_ARGUMENTS: ClassVar[Sequence[str]] = ()
    """Those that bring logic of their own, for which the executor calls the stock one."""
    OWN_ARGUMENTS: ClassVar[Sequence[str]] = ()
    """Those that tabrail's executor meets by itself. Any other needs one of `STOCK_ARGUMENTS`."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if Step not in cls.__bases__:
            return
        spec = cls.__bases__[-1].SPEC_CLASS  # type: ignore[attr-defined]
        text = ExecutionParameter(type=str, optional=True)
        inputs = {k: ChannelParameter(type=v, optional=True) for k, v in cls.MORE_INPUTS.items()}
        members = {
            "PARAMETERS": {**spec.PARAMETERS, "settings": text, "stock": text},
            "INPUTS": {**spec.INPUTS, **inputs},
        }
        cls.SPEC_CLASS = type(spec.__name__, (spec,), members)
        cls.EXECUTOR_SPEC = BeamExecutorSpec(PreparedExecutor)

    def __init__(self, *args: Any, config: Config | None = None, **kwargs: Any) -> None:
        config, more = config or Config(), {key: kwargs.pop(key, None) for key in self.MORE_INPUTS}
        signature = inspect.signature(super().__init__)
        given = signature.bind_partial(*args, **kwargs).arguments
        options = {
            name
            for name, value in given.items()
            if not isinstance(value, BaseChannel | None)
            and value != signature.parameters[name].default
        }
        stock = options.intersection(self.STOCK_ARGUMENTS)
        if not stock and (idle := options.difference(self.OWN_ARGUMENTS)):
            raise InputError(
                f"{type(self).__name__}: `{min(idle)}` has no effect without "
                f"{' or '.join(self.STOCK_ARGUMENTS) or 'the stock component'}. Use `config`."
            )
        if stock and (lost := self.lost_by_stock(config)):
            raise InputError(
                f"{type(self).__name__}: with `{min(stock)}`, the stock executor would ignore "
                f"{', '.join(lost)}. Turn that off in the config, or give your code in the config."
            )
        super().__init__(**{**({} if stock else self.FILLERS), **given})
        executor = super(Step, type(self)).EXECUTOR_SPEC.executor_class
        self.spec = self.SPEC_CLASS(
            **self.spec.exec_properties,
            **self.spec.inputs,
            **self.spec.outputs,
            **more,
            stock=f"{executor.__module__}.{executor.__name__}" if stock else "",
        )
        names = (*self.SETTINGS, "code_paths") if config.plugins() else self.SETTINGS
        self.exec_properties.update(as_properties("settings", config.anchored().part(*names)))

    def lost_by_stock(self, config: Config) -> list[str]:
        """The settings in use that the stock executor cannot honour."""
        return []
