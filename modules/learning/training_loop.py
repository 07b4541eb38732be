"""The training loop, the same on every backend and device."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import keras
import numpy as np

from ..support.confined import seed_generators
from . import recipe
from .batches import stream_batches
from .devices import find_devices, use_precision
from .job import Job
from .network import build_network
from .objective import Objective
from .rows import Rows
from .sizing import choose_batch_size

PREFETCHED = 32  # Batches: enough to train on while the next block is noised.
GROUP_STEPS = 256  # At most, in one call of the compiled loop.


class Epoch(NamedTuple):
    loss: float
    weights: list[np.ndarray]
    device: str
    batch_size: int


OnEpoch = Callable[[Epoch], None]


class Fitter:
    """Holds a new network for a planned job, and trains it on the job's devices."""

    def __init__(self, job: Job) -> None:
        settings, on_jax = job.training, keras.backend.backend() == "jax"
        assert settings.epochs
        self._job, self._epochs, self._devices = job, settings.epochs, find_devices(settings)
        self._size = choose_batch_size(job, self._devices.size)
        steps = math.ceil(job.train.count / self._size)
        # Steps run in whole groups. A long epoch has several, so that a refit can be shorter.
        self._groups = math.ceil(steps / GROUP_STEPS)
        self._group_steps = math.ceil(steps / self._groups)
        self._fit_steps = self._epochs * self._groups * self._group_steps
        with (
            self._devices.scope(),
            seed_generators(job.seed),
            use_precision(settings, self._devices),
        ):
            loss = job.loss if job.task == "regression" else None
            self._model = model = Objective(build_network(job), loss)
            self._longest_refit = self._refit_steps(
                recipe.SHORT_REFIT if job.timeline else recipe.LONG_REFIT
            )
            schedule = _Schedule(job, self._fit_steps, self._longest_refit)
            alone = self._devices.size == 1
            model.compile(
                optimizer=_build_optimizer(job, schedule),
                loss=lambda _, losses: losses,  # Keras only sums them over devices.
                # Keras's loop inside the graph fails under MirroredStrategy.
                steps_per_execution=self._group_steps if alone and not on_jax else 1,
                # TensorFlow's XLA can neither span devices nor compile every layer that users have.
                jit_compile=on_jax or (alone and not job.model.builder),
            )
            # A step that creates variables is traced twice.
            model.optimizer.build(model.trainable_variables)

    def fit(self, on_epoch: OnEpoch) -> None:
        """Trains on `train`, and reports the weights after each epoch."""
        # As with any prior, the penalty counts for less the more rows there are.
        strength = self._job.training.regularization / self._job.train.count
        if self._job.timeline:
            strength *= recipe.PENALTY_IN_TIME

        def ramp_penalty(epoch: int, logs: Any) -> None:
            """Raises the penalty slowly, or it would zero embeddings that prove useful later."""
            self._model.strength.assign(strength * min(1, 2 * (epoch + 1) / self._epochs))

        callback = keras.callbacks.LambdaCallback(
            on_epoch_begin=ramp_penalty, on_epoch_end=lambda _, logs: on_epoch(self._report(logs))
        )
        steps = self._fit_steps // self._epochs
        self._train(stream_batches(self._job, self._size), self._epochs, steps, callback)

    def refit(self, on_epoch: OnEpoch, more: Sequence[Rows], length: float) -> None:
        """Goes on with `more` rows, for `length` times the steps of the fit, and reports once."""
        job, steps = self._job, self._refit_steps(length)
        mixed = [
            (rows.sample(recipe.MOST_REFIT_ROWS), rows.count / job.train.count) for rows in more
        ]
        if job.timeline:
            mixed[-1] = mixed[-1][0], max(mixed[-1][1], recipe.LEAST_NEW_ROWS)
        # A network that needs a long refit is held back by the noise, not by too few rows.
        stream = stream_batches(job, self._size, mixed, share=0.6 if length > 1 else 1)
        callback = keras.callbacks.LambdaCallback(
            on_epoch_end=lambda _, logs: on_epoch(self._report(logs))
        )
        with self._devices.scope():  # A shorter refit joins the second decay nearer to its end.
            start = self._fit_steps + self._longest_refit - steps
            self._model.optimizer.iterations.assign(start)
        self._train(stream, 1, steps, callback)

    def _refit_steps(self, length: float) -> int:
        return max(round(length * self._epochs * self._groups), 1) * self._group_steps

    def _train(self, stream: Iterator, epochs: int, steps: int, callback: Any) -> None:
        with self._devices.scope():
            self._model.fit(
                stream if keras.backend.backend() == "jax" else _prefetch(stream),
                epochs=epochs,
                steps_per_epoch=steps,
                callbacks=[callback],
                shuffle=False,
                verbose=0,
            )

    def _report(self, logs: dict[str, Any]) -> Epoch:
        weights = self._model.network.get_weights()
        return Epoch(float(logs["plain"]), weights, str(self._devices), self._size)


def _prefetch(stream: Iterator[tuple[np.ndarray, ...]]) -> Any:
    """Returns the batches as a TensorFlow dataset. Training on JAX does not import TensorFlow."""
    import tensorflow as tf

    # Dataset.from_generator changes malloc's settings, which causes page faults in every step.
    first = next(stream)
    stream = chain([first], stream)

    def pull(_: tf.Tensor) -> tuple[tf.Tensor, ...]:
        parts = tf.numpy_function(lambda: next(stream), [], [tf.float32] * len(first))
        return tuple(tf.ensure_shape(p, like.shape) for p, like in zip(parts, first, strict=True))

    # Closing an iterator waits for the autotuner's thread, which sleeps for up to a minute.
    options = tf.data.Options()
    options.autotune.enabled = False
    return tf.data.Dataset.counter().map(pull).prefetch(PREFETCHED).with_options(options)


class _Schedule(keras.optimizers.schedules.LearningRateSchedule):
    """A warm-up, a steady decay, and a second decay for each refit.

    Keras traces it once for each weight, so it is a table.
    """

    def __init__(self, job: Job, steps: int, further: int) -> None:
        warm_up = steps // 20
        decay = np.linspace(1, 0, steps - warm_up + 1)
        shares = np.r_[np.arange(warm_up) / max(warm_up, 1), decay, np.linspace(0.8, 0, further)]
        self.rates = ((job.training.learning_rate or 0) * shares).astype("float32")

    def __call__(self, step: Any) -> Any:
        return keras.ops.take(self.rates, step)


def _build_optimizer(job: Job, schedule: _Schedule) -> keras.optimizers.Optimizer:
    settings = job.training
    options: dict[str, Any] = {
        "learning_rate": schedule,
        "weight_decay": settings.weight_decay or None,
        "global_clipnorm": settings.gradient_clipping,
    }
    if settings.optimizer == "sgd":
        options["momentum"] = 0.9
    elif settings.optimizer == "muon":
        options |= recipe.MUON | {"adam_weight_decay": options["weight_decay"]}
    optimizer = keras.optimizers.get({"class_name": settings.optimizer, "config": options})
    # Keras scales the loss by itself only if the outer model is in float16, and ours is not.
    half = keras.config.dtype_policy().compute_dtype == "float16"
    return keras.optimizers.LossScaleOptimizer(optimizer) if half else optimizer
