"""The networks. Each maps the matrix to logits [n, heads, outputs], and has a weight penalty."""

from typing import Any

import keras
import numpy as np
from keras import ops

from ..errors import InputError
from ..settings.learning import ModelSettings
from ..support import plugins
from . import recipe
from .detector import SwapDetector, list_watched_features
from .embedding import FeatureEmbedding
from .job import Job


class Network(keras.Model):
    def outputs_and_suspicion(self, x: Any, training: bool) -> tuple[Any, Any]:
        """The logits, and those of the swap detector if there is one."""
        return self(x, training=training), None


class Ensemble(Network):
    """The heads share the hidden layers, and have their own embeddings and output weights.

    They are regularised from lightly to heavily, so that some of them suit any table.
    """

    def __init__(self, job: Job) -> None:
        super().__init__(dtype="float32")
        settings = job.model
        self.heads = heads = settings.heads or 1
        rungs = np.linspace(-1, 1, heads) if heads > 1 else np.zeros(1)
        strengths: list[float] = list(
            recipe.EMBEDDING_PENALTY * recipe.PENALTY_LADDER**rungs / heads
        )
        # The detector has embeddings of its own, stored as one more head's, since a column that
        # does not predict the label can still reveal a wrong cell.
        if list_watched_features(job):
            strengths.append(recipe.DETECTOR_PENALTY)
        self.strengths = np.array(strengths, "float32")
        self.embedding = FeatureEmbedding(job.features, settings.embedding, len(self.strengths))
        features = self.embedding.features
        self.hidden = [Hidden(settings, len(features)) for _ in range(settings.depth or 1)]
        self.kernel = self.add_weight(
            shape=(heads, settings.width, job.outputs),
            initializer=keras.initializers.RandomNormal(stddev=0.05),
        )
        self.bias = self.add_weight(shape=(heads, job.outputs), initializer="zeros")
        self.detector = SwapDetector(job, features) if list_watched_features(job) else None
        # A suspect cell moves to a stand-in, and a suspect row to another head.
        if self.detector is not None:
            self.stand_ins = self.add_weight(
                shape=(heads, len(features), settings.embedding), initializer="zeros"
            )
            self.wary_kernel = self.add_weight(shape=self.kernel.shape, initializer="zeros")
            self.wary_bias = self.add_weight(shape=self.bias.shape, initializer="zeros")
        self.wide = Linear(job) if settings.kind == "wide_and_deep" else None

    def call(self, x: Any, training: bool = False) -> Any:
        return self.outputs_and_suspicion(x, training)[0]

    def outputs_and_suspicion(self, x: Any, training: bool) -> tuple[Any, Any]:
        h, gaps, suspicion = self.embedding(x), self.embedding.gaps(x), None
        if self.detector is not None:
            h, suspicion = h[:, :-1], self.detector(h[:, -1])
            doubt = ops.stop_gradient(ops.sigmoid(suspicion))
            h += doubt[:, None, 1:, None] * (self.stand_ins - h)
        h = ops.reshape(h, (-1, self.heads, h.shape[2] * h.shape[3]))
        for layer in self.hidden:
            h = layer(h, gaps, training=training)
        h = ops.cast(h, "float32")  # [n, heads, width]
        logits = ops.einsum("nmw,mwo->nmo", h, self.kernel) + self.bias
        if self.detector is not None:
            change = ops.einsum("nmw,mwo->nmo", h, self.wary_kernel) + self.wary_bias
            logits += doubt[:, :1, None] * change
        return logits if self.wide is None else logits + self.wide(x), suspicion

    def penalty(self) -> Any:
        total = sum(layer.penalty() for layer in self.hidden)
        total += ops.sum(self.embedding.penalty() * self.strengths)
        return total if self.wide is None else total + self.wide.penalty()


class Hidden(keras.layers.Layer):
    """A layer over [n, heads, inputs], whose units each missing cell turns up or down.

    How much weight a cell deserves depends on which other cells are missing. A sum of embeddings
    cannot express that, so the gaps multiply the units.
    """

    def __init__(self, settings: ModelSettings, features: int) -> None:
        super().__init__()
        self.dense = keras.layers.Dense(settings.width)
        steps = [keras.layers.BatchNormalization(momentum=0.9)] if settings.batch_norm else []
        steps.append(keras.layers.Activation(settings.activation))
        if settings.dropout:
            steps.append(keras.layers.Dropout(settings.dropout))
        self.steps = steps
        self.gains = self.add_weight(shape=(features, settings.width), initializer="zeros")
        self.built = True

    def call(self, inputs: Any, gaps: Any, training: bool = False) -> Any:
        h = self.dense(ops.reshape(inputs, (-1, inputs.shape[2])))
        for step in self.steps:
            h = step(h, training=training)
        h = ops.reshape(h, (-1, inputs.shape[1], h.shape[1]))
        return h * ops.expand_dims(1 + ops.matmul(gaps, self.gains), 1)

    def penalty(self) -> Any:
        # Unpenalised, the kernels could grow as the embeddings shrink, which undoes their penalty.
        kernel = recipe.KERNEL_PENALTY * ops.sum(ops.square(self.dense.kernel))
        # In a wide table, unpenalised gains could memorise each row by its pattern of gaps.
        return kernel + recipe.GAIN_PENALTY * self.gains.shape[0] ** 2 * ops.sum(
            ops.square(self.gains)
        )


class Linear(Network):
    """A sum of one effect for each feature."""

    def __init__(self, job: Job) -> None:
        super().__init__(dtype="float32")
        self.effects = FeatureEmbedding(job.features, job.outputs, spread=0.0)
        self.bias = self.add_weight(shape=(job.outputs,), initializer="zeros")
        self.built = True

    def call(self, x: Any) -> Any:
        return ops.sum(self.effects(x), axis=2) + self.bias

    def penalty(self) -> Any:
        return ops.mean(self.effects.penalty())


class Custom(Network):
    """The user's own model, as an ensemble of one."""

    def __init__(self, job: Job, builder: str) -> None:
        super().__init__(dtype="float32")
        features = [feature for feature in job.features if feature.vectors]
        is_taken = np.repeat([f.vectors > 0 for f in job.features], [f.width for f in job.features])
        self.columns = np.flatnonzero(is_taken).astype("int32")
        self.model = plugins.load(builder)(features, job.outputs, job.model)
        if not isinstance(self.model, keras.Model):
            raise InputError(
                f'model.builder: "{builder}" must return a Keras 3 model, '
                f"not {type(self.model).__name__}."
            )
        shape = tuple(self.model(ops.zeros((2, len(self.columns)))).shape[1:])
        if shape != (job.outputs,):
            raise InputError(
                f'model.builder: "{builder}" must give {job.outputs} output(s) for each row, '
                f"but their shape is {shape}."
            )

    def call(self, x: Any, training: bool = False) -> Any:
        x = ops.take(x, self.columns, axis=1)
        return ops.expand_dims(ops.cast(self.model(x, training=training), "float32"), 1)

    def penalty(self) -> float:
        """Keras adds the model's own regularisers."""
        return 0.0


def build_network(job: Job) -> Network:
    """A built network for a planned job."""
    if job.model.builder:
        network = Custom(job, job.model.builder)
    else:
        network = Linear(job) if job.model.kind == "linear" else Ensemble(job)
    network.built = True
    network(ops.zeros((2, job.train.width)))
    return network
