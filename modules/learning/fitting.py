"""The training loop, the same on every backend and device."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from .batches import batches
from .devices import Devices, claim
from .job import Job
from .network import build_network


class Epoch(NamedTuple):
    loss: float
    weights: list[np.ndarray]
    device: str


def fit(job: Job, report: Callable[[Epoch], None]) -> None:
    """Fits a new network to a planned job, and reports its weights after each epoch."""
    keras.utils.set_random_seed(job.seed)
    settings = job.training
    assert settings.batch_size and settings.epochs
    with claim(settings) as devices:
        size = math.ceil(settings.batch_size / devices.count) * devices.count
        steps = math.ceil(job.train.count / size)
        network = build_network(job)
        network.compile(
            optimizer=_optimizer(job, steps * settings.epochs),
            loss=_squared_error if job.task == "regression" else _cross_entropy,
            steps_per_execution=steps if keras.backend.backend() == "tensorflow" else 1,
            jit_compile=devices.compiles
            and not job.model.builder
            or "jax" == keras.backend.backend(),
        )
        network.fit(
            batches(job, size),
            epochs=settings.epochs,
            steps_per_epoch=steps,
            shuffle=False,
            verbose=0,
            callbacks=[_Reporter(report, devices)],
        )


class _Reporter(keras.callbacks.Callback):
    def __init__(self, report: Callable[[Epoch], None], devices: Devices) -> None:
        super().__init__()
        self.report, self.device = report, devices.name

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        self.report(Epoch(float(logs["loss"]), self.model.get_weights(), self.device))


def _optimizer(job: Job, steps: int) -> keras.optimizers.Optimizer:
    settings, warm_up = job.training, steps // 20
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps - warm_up, warmup_target=settings.learning_rate, warmup_steps=max(warm_up, 1)
    )
    options = {
        "learning_rate": rate,
        "weight_decay": settings.weight_decay,
        "global_clipnorm": settings.gradient_clipping,
    }
    if settings.optimizer == "sgd":
        options["momentum"] = 0.9
    return keras.optimizers.get({"class_name": settings.optimizer, "config": options})


def _squared_error(y: Any, values: Any) -> Any:
    return ops.mean(ops.square(values - ops.reshape(y, (-1, 1, 1))), axis=(1, 2))


def _cross_entropy(y: Any, logits: Any) -> Any:
    truth = ops.one_hot(ops.cast(ops.reshape(y, (-1, 1)), "int32"), logits.shape[-1])
    return -ops.mean(ops.sum(truth * ops.log_softmax(logits), axis=2), axis=1)
