"""Gives a binary model the threshold that `decision` asks for, without training it again."""

from typing import Any

import numpy as np
from tfx.types import Channel, ComponentSpec
from tfx.types.component_spec import ChannelParameter
from tfx.types.standard_artifacts import Model

from ..modules.dataset import storage
from ..modules.errors import InputError
from ..modules.model.card import JUDGED, Card
from ..modules.model.decision import choose_threshold
from ..modules.model.export import with_threshold
from ..modules.support.files import Path
from . import artifacts
from .executor import Executor
from .step import OwnComponent, Step


class ThresholdExecutor(Executor):
    DESCRIBED_BY = "trained_model"

    def run(self) -> None:
        source, target = self.inputs["trained_model"], self.outputs["model"]
        target.set_string_custom_property("digest", self._tune(source.uri, target.uri).digest)
        if judged := artifacts.find_judged_model(source.uri):
            self._tune(judged, f"{target.uri}/{JUDGED}")
        self.hand_on("model")

    def _tune(self, source: str, target: str) -> Card:
        card, settings = Card.of(artifacts.locate_saved_model(source)), self.config.decision
        if not settings or card.label.task != "binary":
            raise InputError("ThresholdTuner needs `decision` in its config, and a binary model.")
        held_out = storage.load([f"{source}/{artifacts.HELD_OUT}"], ["answer", "label", "weight"])
        card = choose_threshold(card, settings, *map(np.array, held_out.columns))
        with_threshold(
            Path(artifacts.locate_saved_model(source)),
            Path(artifacts.locate_saved_model(target)),
            card,
        )
        return card


class ThresholdTunerSpec(ComponentSpec):
    PARAMETERS: dict[str, Any] = {}
    INPUTS = {"trained_model": ChannelParameter(type=Model)}
    OUTPUTS = {"model": ChannelParameter(type=Model)}


class _Component(OwnComponent):
    SPEC_CLASS = ThresholdTunerSpec

    def __init__(self, trained_model: Any) -> None:
        super().__init__(ThresholdTunerSpec(trained_model=trained_model, model=Channel(type=Model)))


class ThresholdTuner(Step, _Component):
    EXECUTOR = ThresholdExecutor
    SETTINGS = ("decision",)
