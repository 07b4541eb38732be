"""The training loop, the same on every backend and device."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from .batches import batches
from .devices import claim
from .job import Job
from .network import build_network


class Epoch(NamedTuple):
    loss: float
    weights: list[np.ndarray]
    device: str


def fit(job: Job, report: Callable[[Epoch], None]) -> None:
    """Fits a new network to a planned job, and reports its weights after each epoch."""
    keras.utils.set_random_seed(job.seed)
    settings, on_jax = job.training, keras.backend.backend() == "jax"
    assert settings.batch_size and settings.epochs
    regression = job.task == "regression"
    with claim(settings) as (device, count):
        size = math.ceil(settings.batch_size / count) * count
        steps = math.ceil(job.train.count / size)
        model = Penalised(build_network(job))
        model.compile(
            optimizer=_optimizer(job, steps * settings.epochs),
            loss=_relative_error if regression else _cross_entropy,
            weighted_metrics=[
                keras.metrics.MeanMetricWrapper(
                    _squared_error if regression else _cross_entropy, name="plain"
                )
            ],
            steps_per_execution=1 if on_jax else steps,
            # TensorFlow's XLA can neither span devices nor compile every layer that users have.
            jit_compile=on_jax or (count == 1 and not job.model.builder),
        )
        model.fit(
            batches(job, size),
            epochs=settings.epochs,
            steps_per_epoch=steps,
            shuffle=False,
            verbose=0,
            callbacks=[_Progress(job, report, device)],
        )


class Penalised(keras.Model):
    def __init__(self, network: keras.Model) -> None:
        super().__init__(dtype="float32")
        self.network = network
        self.strength = self.add_weight(shape=(), initializer="zeros", trainable=False)
        self.built = True

    def call(self, x: Any, training: bool = False) -> Any:
        self.add_loss(self.strength * self.network.penalty())
        return self.network(x, training=training)


class _Progress(keras.callbacks.Callback):
    def __init__(self, job: Job, report: Callable[[Epoch], None], device: str) -> None:
        super().__init__()
        self.report, self.device = report, device
        # As with any prior, the penalty counts for less the more rows there are.
        self.strength = job.training.regularization / job.train.count

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        # At full strength from the start, it would erase detail before its worth could show.
        self.model.strength.assign(self.strength * min(1, 2 * (epoch + 1) / self.params["epochs"]))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.report(Epoch(float(logs["plain"]), self.model.network.get_weights(), self.device))


def _optimizer(job: Job, steps: int) -> keras.optimizers.Optimizer:
    settings, warm_up = job.training, steps // 20
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps - warm_up, warmup_target=settings.learning_rate, warmup_steps=warm_up
    )
    options = {
        "learning_rate": rate,
        "weight_decay": settings.weight_decay,
        "global_clipnorm": settings.gradient_clipping,
    }
    if settings.optimizer == "sgd":
        options["momentum"] = 0.9
    return keras.optimizers.get({"class_name": settings.optimizer, "config": options})


def _cross_entropy(y: Any, logits: Any) -> Any:
    truth = ops.one_hot(ops.cast(ops.reshape(y, (-1, 1)), "int32"), logits.shape[-1])
    return -ops.mean(ops.sum(truth * ops.log_softmax(logits), axis=2), axis=1)


def _squared_error(y: Any, values: Any) -> Any:
    return ops.mean(ops.square(values - ops.reshape(y, (-1, 1, 1))), axis=(1, 2))


def _relative_error(y: Any, values: Any) -> Any:
    """A normal log likelihood, so that the penalty weighs as much as it does against classes."""
    errors = _squared_error(y, values)
    return errors / ops.stop_gradient(2 * ops.mean(errors) + 1e-3)
