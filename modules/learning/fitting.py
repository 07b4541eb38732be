"""The training loop, the same on every backend and device."""

import math
import threading
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from .batches import batches
from .devices import claim
from .job import Job
from .network import build_network
from .objective import Objective
from .plan import LONGER, batch_size

# Kernels take orthogonalised steps, and all other weights Adam's.
MUON = {"exclude_layers": ["(?<!kernel)$"], "momentum": 0.9, "rms_rate": 0.12, "adam_beta_2": 0.98}
PREFETCHED = 32  # Batches: enough to train on while the next block is noised.
BUILDING = threading.Lock()  # Keras draws a new network's seeds from one generator for all threads.


class Epoch(NamedTuple):
    loss: float
    weights: list[np.ndarray]
    device: str
    batch_size: int


def fit(job: Job, report: Callable[[Epoch], int]) -> None:
    """Fits a new network to a planned job, and reports its weights after each epoch.

    The last report is answered with a number of further epochs, on `train` and `eval` together.
    Those are reported as one.
    """
    settings, on_jax = job.training, keras.backend.backend() == "jax"
    assert settings.epochs
    with claim(settings) as (device, count):
        size = batch_size(job, count)
        steps = math.ceil(job.train.count / size)
        longest = math.ceil(LONGER * settings.epochs)
        with BUILDING:
            keras.utils.set_random_seed(job.seed)
            model = Objective(build_network(job), job.task == "regression")
        model.compile(
            optimizer=_optimizer(job, _Schedule(job, steps * settings.epochs, steps * longest)),
            loss=lambda _, losses: losses,  # Keras only sums them over devices.
            # Keras's loop inside the graph fails under MirroredStrategy.
            steps_per_execution=1 if on_jax or count > 1 else steps,
            # TensorFlow's XLA can neither span devices nor compile every layer that users have.
            jit_compile=on_jax or (count == 1 and not job.model.builder),
        )
        # A step that creates variables is traced twice.
        model.optimizer.build(model.trainable_variables)
        progress = _Progress(job, report, device, size)
        options = {"steps_per_epoch": steps, "shuffle": False, "verbose": 0}
        model.fit(
            _dataset(batches(job, size)), epochs=settings.epochs, callbacks=[progress], **options
        )
        if further := progress.further:
            # Fewer epochs join the second decay nearer to its end.
            model.optimizer.iterations.assign(steps * (settings.epochs + longest - further))
            # A network that needs many more is held back by the noise, not by too few rows.
            share = 0.6 if further > settings.epochs else 1
            stream = batches(job, size, job.eval.sample(job.train.count), share)
            logs = model.fit(_dataset(stream), epochs=further, **options).history
            progress.on_epoch_end(0, {"plain": logs["plain"][-1]})


def _dataset(stream: Iterator[tuple[np.ndarray, ...]]) -> tf.data.Dataset:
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


class _Progress(keras.callbacks.Callback):
    def __init__(self, job: Job, report: Callable[[Epoch], int], device: str, size: int) -> None:
        super().__init__()
        self.report, self.device, self.size, self.further = report, device, size, 0
        # As with any prior, the penalty counts for less the more rows there are.
        self.strength = job.training.regularization / job.train.count

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        # The penalty is ramped up, or it would zero embeddings before they could prove useful.
        self.model.strength.assign(self.strength * min(1, 2 * (epoch + 1) / self.params["epochs"]))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.further = self.report(
            Epoch(float(logs["plain"]), self.model.network.get_weights(), self.device, self.size)
        )


class _Schedule(keras.optimizers.schedules.LearningRateSchedule):
    """A warm-up, a steady decay, and a second decay for the epochs with `eval`.

    Keras traces it once for each weight, so it is a table.
    """

    def __init__(self, job: Job, steps: int, further: int) -> None:
        warm_up = steps // 20
        decay = np.linspace(1, 0, steps - warm_up + 1)
        shares = np.r_[np.arange(warm_up) / max(warm_up, 1), decay, np.linspace(0.8, 0, further)]
        self.rates = ((job.training.learning_rate or 0) * shares).astype("float32")

    def __call__(self, step: Any) -> Any:
        return keras.ops.take(self.rates, step)


def _optimizer(job: Job, schedule: _Schedule) -> keras.optimizers.Optimizer:
    settings = job.training
    options: dict[str, Any] = {
        "learning_rate": schedule,
        "weight_decay": settings.weight_decay or None,
        "global_clipnorm": settings.gradient_clipping,
    }
    if settings.optimizer == "sgd":
        options["momentum"] = 0.9
    elif settings.optimizer == "muon":
        options |= MUON | {"adam_weight_decay": options["weight_decay"]}
    optimizer = keras.optimizers.get({"class_name": settings.optimizer, "config": options})
    # Keras scales the loss by itself only if the outer model is in float16, and ours is not.
    half = keras.config.dtype_policy().compute_dtype == "float16"
    return keras.optimizers.LossScaleOptimizer(optimizer) if half else optimizer
