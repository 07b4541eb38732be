"""Finds the devices that the settings name, and spreads training over them."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import keras

from ..errors import InputError
from ..settings.learning import TrainingSettings
from ..support.cuda import has_gpu
from ..support.logs import progress

HALF_PRECISION = {"gpu": "mixed_float16"}


class Devices(NamedTuple):
    kind: str
    size: int  # How many share each batch.
    scope: Callable[[], AbstractContextManager]  # A model is built and fitted inside it.

    def __str__(self) -> str:
        return f"{self.size} x {self.kind} ({keras.backend.backend()})"


def find_devices(settings: TrainingSettings) -> Devices:
    return (_find_jax_devices if keras.backend.backend() == "jax" else _find_tensorflow_devices)(
        settings
    )


@contextmanager
def use_precision(settings: TrainingSettings, devices: Devices) -> Iterator[None]:
    """Layers that are built inside compute in the precision that the settings ask for."""
    before, half = keras.config.dtype_policy(), HALF_PRECISION.get(devices.kind, "mixed_bfloat16")
    keras.config.set_dtype_policy(half if settings.mixed_precision else "float32")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


def _find_tensorflow_devices(settings: TrainingSettings) -> Devices:
    import tensorflow as tf

    found = {kind: tf.config.list_logical_devices(kind.upper()) for kind in ("gpu", "cpu")}
    kind, chosen = _choose(settings, found)
    if len(chosen) == 1:
        return Devices(kind, 1, lambda: tf.device(chosen[0].name))
    return Devices(kind, len(chosen), tf.distribute.MirroredStrategy(chosen).scope)


def _find_jax_devices(settings: TrainingSettings) -> Devices:
    import jax

    kind, chosen = _choose(
        settings, {jax.default_backend(): jax.devices(), "cpu": jax.devices("cpu")}
    )
    distribution = keras.distribution.DataParallel(devices=chosen, auto_shard_dataset=False)
    return Devices(kind, len(chosen), distribution.scope)


def _choose(settings: TrainingSettings, found: dict[str, list[Any]]) -> tuple[str, list[Any]]:
    kind: str = settings.accelerator
    if kind == "auto":
        kind = "gpu" if found.get("gpu") else "cpu"
        if kind == "cpu" and has_gpu():
            extra = "jax[cuda12]" if keras.backend.backend() == "jax" else "tensorflow[and-cuda]"
            progress.warning(
                f"There is a GPU, but it cannot be used, so this trains on the CPU. "
                f"Install {extra}, and check the driver."
            )
    present = found.get(kind, [])
    wanted = settings.devices or (1 if kind == "cpu" else max(len(present), 1))
    if len(present) < wanted:
        raise InputError(
            f"training.accelerator: {wanted} {kind.upper()} device(s) were asked for, but "
            f"{keras.backend.backend()} finds {len(present)}. Check the drivers and "
            "training.devices, or set training.accelerator to cpu."
        )
    return kind, present[:wanted]
