"""The networks. Each maps the matrix to logits [n, members, outputs], and prices its weights."""

from typing import Any

import keras
import numpy as np
from keras import ops

from .. import plugins
from ..errors import InputError
from .detector import SwapDetector, watched
from .embedding import FeatureEmbedding
from .job import Job

# The members' penalties run from 1 / LADDER to LADDER times the middle one.
LADDER = 4.0
EMBEDDING_PRICE = 5.0
KERNEL_PRICE = 0.2


class Ensemble(keras.Model):
    """Members share the hidden layers, and have their own embeddings and heads.

    They are regularised from lightly to heavily, so that some of them suit any table.
    """

    def __init__(self, job: Job) -> None:
        super().__init__(dtype="float32")
        settings = job.model
        members = settings.members or 1
        self.embedding = FeatureEmbedding(job.features, settings.embedding, members)
        rungs = np.linspace(-1, 1, members) if members > 1 else np.zeros(1)
        self.prices = (EMBEDDING_PRICE * LADDER**rungs).astype("float32")
        hidden = []
        for _ in range(settings.depth):
            hidden.append(keras.layers.Dense(settings.width))
            if settings.batch_norm:
                hidden.append(keras.layers.BatchNormalization(momentum=0.9))
            hidden.append(keras.layers.Activation(settings.activation))
            if settings.dropout:
                hidden.append(keras.layers.Dropout(settings.dropout))
        self.hidden = hidden
        self.heads = self.add_weight(
            shape=(members, settings.width, job.outputs),
            initializer=keras.initializers.RandomNormal(stddev=0.05),
        )
        self.bias = self.add_weight(shape=(members, job.outputs), initializer="zeros")
        self.detector = SwapDetector(job) if watched(job) else None
        if self.detector is not None:  # What changes in a row that it suspects.
            self.wary_shift = self.add_weight(shape=(settings.width,), initializer="zeros")
            self.wary_heads = self.add_weight(shape=self.heads.shape, initializer="zeros")
            self.wary_bias = self.add_weight(shape=self.bias.shape, initializer="zeros")
        self.wide = Linear(job) if settings.kind == "wide_and_deep" else None

    def call(self, x: Any, training: bool = False) -> Any:
        h = self.embedding(x)
        h = self.hidden[0](ops.reshape(h, (-1, h.shape[2] * h.shape[3])))  # [n * members, width]
        by_member = (-1, *self.heads.shape[:2])
        if self.detector is not None:
            doubt = ops.stop_gradient(ops.sigmoid(self.detector(x)))[:, None, None]
            h = ops.reshape(h, by_member) + ops.cast(doubt * self.wary_shift, h.dtype)
            h = ops.reshape(h, (-1, h.shape[2]))
        for layer in self.hidden[1:]:
            h = layer(h, training=training)
        h = ops.reshape(ops.cast(h, "float32"), by_member)
        logits = ops.einsum("nmw,mwo->nmo", h, self.heads) + self.bias
        if self.detector is not None:
            logits += doubt * (ops.einsum("nmw,mwo->nmo", h, self.wary_heads) + self.wary_bias)
        return logits if self.wide is None else logits + self.wide(x)

    def penalty(self) -> Any:
        # Free kernels would let the embeddings shrink out of their penalty's reach.
        kernels = [layer.kernel for layer in self.hidden if isinstance(layer, keras.layers.Dense)]
        total = KERNEL_PRICE * sum(ops.sum(ops.square(kernel)) for kernel in kernels)
        total += ops.mean(self.embedding.penalty() * self.prices)
        return total + sum(
            part.penalty() for part in (self.wide, self.detector) if part is not None
        )


class Linear(keras.Model):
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


class Custom(keras.Model):
    """The user's own model, as an ensemble of one."""

    def __init__(self, job: Job, builder: str) -> None:
        super().__init__(dtype="float32")
        self.model = plugins.load(builder)(job.features, job.outputs, job.model)
        if not isinstance(self.model, keras.Model):
            raise InputError(
                f'model.builder: "{builder}" must return a Keras 3 model, '
                f"not {type(self.model).__name__}."
            )
        shape = tuple(self.model(ops.zeros((2, job.train.width))).shape[1:])
        if shape != (job.outputs,):
            raise InputError(
                f'model.builder: "{builder}" must give {job.outputs} output(s) for each row, '
                f"but their shape is {shape}."
            )

    def call(self, x: Any, training: bool = False) -> Any:
        return ops.expand_dims(ops.cast(self.model(x, training=training), "float32"), 1)

    def penalty(self) -> float:
        """Keras adds the model's own regularisers."""
        return 0.0


def build_network(job: Job) -> keras.Model:
    """A built network for a planned job."""
    if job.model.builder:
        network = Custom(job, job.model.builder)
    else:
        network = Linear(job) if job.model.kind == "linear" else Ensemble(job)
    network.built = True
    network(ops.zeros((2, job.train.width)))
    return network
