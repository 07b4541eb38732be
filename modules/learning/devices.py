"""Finds the devices that the settings name, and spreads training over them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import keras

from ..errors import InputError
from ..settings.learning import TrainingSettings
from ..support.cuda import has_gpu
from ..support.logs import progress

HALF_PRECISION = {"gpu": "mixed_float16"}


@contextmanager
def claim(settings: TrainingSettings) -> Iterator[tuple[str, int]]:
    """Models that are built and fitted inside use the devices and precision of `settings`.

    Gives the devices' description and their number.
    """
    backend = keras.backend.backend()
    kind, count, scope = (_jax if backend == "jax" else _tensorflow)(settings)
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(
        HALF_PRECISION.get(kind, "mixed_bfloat16") if settings.mixed_precision else "float32"
    )
    try:
        with scope:
            yield f"{count} x {kind} ({backend})", count
    finally:
        keras.config.set_dtype_policy(before)


def _tensorflow(settings: TrainingSettings) -> tuple[str, int, AbstractContextManager]:
    import tensorflow as tf

    found = {kind: tf.config.list_logical_devices(kind.upper()) for kind in ("gpu", "cpu")}
    kind, chosen = _choose(settings, found)
    if len(chosen) == 1:
        return kind, 1, tf.device(chosen[0].name)
    return kind, len(chosen), tf.distribute.MirroredStrategy(chosen).scope()


def _jax(settings: TrainingSettings) -> tuple[str, int, AbstractContextManager]:
    import jax

    kind, chosen = _choose(
        settings, {jax.default_backend(): jax.devices(), "cpu": jax.devices("cpu")}
    )
    scope = keras.distribution.DataParallel(devices=chosen, auto_shard_dataset=False).scope()
    return kind, len(chosen), scope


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
