"""The networks: each maps the feature matrix to logits [n, members, outputs]."""

from typing import Any

import keras
from keras import ops

from .. import plugins
from ..errors import InputError
from .embedding import FeatureEmbedding
from .job import Job


class Linear(keras.Model):
    """A sum of one effect for each feature."""

    def __init__(self, job: Job) -> None:
        super().__init__(dtype="float32")
        self.outputs_count = job.outputs
        self.effects = FeatureEmbedding(job.features, job.outputs, scale=0.0)
        self.bias = self.add_weight(shape=(job.outputs,), initializer="zeros")

    def call(self, x: Any) -> Any:
        effects = self.effects(x)
        shape = (-1, effects.shape[1] // self.outputs_count, self.outputs_count)
        return ops.sum(ops.reshape(effects, shape), axis=1, keepdims=True) + self.bias


class Ensemble(keras.Model):
    """Members share the hidden layers, and differ in how they scale inputs and in their heads."""

    def __init__(self, job: Job) -> None:
        super().__init__(dtype="float32")
        settings = job.model
        self.members, self.width = settings.members, settings.width
        self.embedding = FeatureEmbedding(job.features, settings.embedding)
        inputs = settings.embedding * sum(f.width if f.kind == "dense" else 1 for f in job.features)
        self.scales = self.add_weight(
            shape=(self.members, inputs), initializer=keras.initializers.RandomNormal(stddev=1.0)
        )
        hidden = []
        for _ in range(settings.depth):
            hidden.append(keras.layers.Dense(self.width))
            if settings.batch_norm:
                hidden.append(keras.layers.BatchNormalization(momentum=0.9))
            hidden.append(keras.layers.Activation(settings.activation))
            if settings.dropout:
                hidden.append(keras.layers.Dropout(settings.dropout))
        self.hidden = hidden
        self.heads = self.add_weight(
            shape=(self.members, self.width, job.outputs),
            initializer=keras.initializers.RandomNormal(stddev=0.05),
        )
        self.bias = self.add_weight(shape=(job.outputs,), initializer="zeros")
        self.wide = Linear(job) if settings.kind == "wide_and_deep" else None

    def call(self, x: Any, training: bool = False) -> Any:
        h = ops.expand_dims(self.embedding(x), 1) * self.scales
        h = ops.reshape(h, (-1, h.shape[-1]))
        for layer in self.hidden:
            h = layer(h, training=training)
        h = ops.reshape(ops.cast(h, "float32"), (-1, self.members, self.width))
        logits = ops.einsum("nmw,mwo->nmo", h, self.heads) + self.bias
        return logits if self.wide is None else logits + self.wide(x)


class Custom(keras.Model):
    """The user's own model, as an ensemble of one."""

    def __init__(self, job: Job, builder: str) -> None:
        super().__init__(dtype="float32")
        self.outputs_count = job.outputs
        self.model = plugins.load(builder)(job.features, job.outputs, job.model)
        if not isinstance(self.model, keras.Model):
            raise InputError(
                f'model.builder: "{builder}" must return a Keras 3 model, '
                f"not {type(self.model).__name__}."
            )

    def call(self, x: Any, training: bool = False) -> Any:
        logits = self.model(x, training=training)
        if tuple(logits.shape[1:]) != (self.outputs_count,):
            raise InputError(
                f"model.builder: the model must give {self.outputs_count} outputs for each row, "
                f"but their shape is {tuple(logits.shape[1:])}."
            )
        return ops.expand_dims(ops.cast(logits, "float32"), 1)


def build_network(job: Job) -> keras.Model:
    """A built network for a planned job."""
    if job.model.builder:
        network = Custom(job, job.model.builder)
    else:
        network = Linear(job) if job.model.kind == "linear" else Ensemble(job)
    network.built = True
    network(ops.zeros((2, job.train.width)))
    return network
