"""Gives a binary model the threshold that `decision` asks for, without training it again."""

from typing import Any

import numpy as np
from tfx.dsl.components.base.base_beam_component import BaseBeamComponent
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.types import Channel, ComponentSpec
from tfx.types.component_spec import ChannelParameter
from tfx.types.standard_artifacts import Model

from ..modules.dataset import storage
from ..modules.errors import InputError
from ..modules.model.card import Card
from ..modules.model.decision import decided
from ..modules.model.export import with_threshold
from ..modules.support.files import Path
from . import artifacts
from .executor import Executor
from .step import Step
from .tfx_internals import PreparedExecutor


class ThresholdExecutor(Executor):
    def run(self) -> None:
        source, target = self.inputs["trained_model"], self.outputs["model"]
        card, settings = Card.of(artifacts.saved_model(source.uri)), self.config.decision
        if not settings or card.label.task != "binary":
            raise InputError("ThresholdTuner needs `decision` in its config, and a binary model.")
        held_out = storage.load([f"{source.uri}/{artifacts.HELD_OUT}"])
        card = decided(card, settings, np.array(held_out["answer"]), np.array(held_out["label"]))
        old, new = (Path(artifacts.saved_model(side.uri)) for side in (source, target))
        with_threshold(old, new, card)
        target.set_string_custom_property("digest", card.digest)
        self.hand_on("model")


class ThresholdTunerSpec(ComponentSpec):
    PARAMETERS: dict[str, Any] = {}
    INPUTS = {"trained_model": ChannelParameter(type=Model)}
    OUTPUTS = {"model": ChannelParameter(type=Model)}


class _Component(BaseBeamComponent):
    """In the place of a stock twin, which TFX does not have."""

    SPEC_CLASS = ThresholdTunerSpec
    EXECUTOR_SPEC = BeamExecutorSpec(PreparedExecutor)

    def __init__(self, trained_model: Any) -> None:
        super().__init__(ThresholdTunerSpec(trained_model=trained_model, model=Channel(type=Model)))


class ThresholdTuner(Step, _Component):
    EXECUTOR = ThresholdExecutor
    SETTINGS = ("decision",)
