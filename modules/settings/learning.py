"""The model, its training, its tuning and the noise that it trains on."""

from typing import Annotated, Literal, Self

from pydantic import AliasChoices, Field, PositiveFloat, PositiveInt, model_validator

from .base import Settings

Share = Annotated[float, Field(ge=0, le=1)]


class Quantile(Settings):
    """The pinball loss, whose best answer is a quantile of the label."""

    quantile: Annotated[float, Field(gt=0, lt=1)]
    """The share of the labels that should lie under the answer."""


class ModelSettings(Settings):
    """The model. A size that is left out adapts to the data."""

    kind: Literal["default", "network", "trees", "linear", "wide_and_deep"] = "default"
    """Networks blended with boosted trees, or either alone. `linear` sums one effect per feature,
    and `wide_and_deep` adds that sum to one network."""
    effort: Literal["quick", "default", "best"] = "default"
    """`quick` is for trying things out, and `best` for a model that is worth minutes."""
    hedge: Annotated[float, Field(ge=0, le=10)] = 0.02
    """Share by which the loss on clean rows may rise, to lower it on rows with wrong cells."""
    trees: Annotated[int, Field(ge=1, le=20_000)] | None = None
    """The most trees in each set of boosted trees."""
    width: PositiveInt | None = None
    """Units in each hidden layer."""
    depth: PositiveInt | None = None
    """Hidden layers."""
    heads: PositiveInt | None = Field(None, validation_alias=AliasChoices("heads", "members"))
    """Heads of each network, with embeddings of their own. They share its hidden layers."""
    embedding: PositiveInt = 6
    """Numbers that stand for each feature."""
    activation: Literal["relu", "silu", "gelu", "elu", "selu", "tanh"] = "relu"
    """Follows each hidden layer."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """Share of hidden units that are silenced in each training step."""
    batch_norm: bool = False
    """Normalise each hidden layer over the batch."""
    builder: str | None = None
    """Import path of your own `builder(features, outputs, settings) -> keras.Model`."""


class TrainingSettings(Settings):
    """How and where the network is fitted. A number that is left out adapts to the data."""

    epochs: PositiveInt | None = None
    """Passes over the training rows."""
    batch_size: PositiveInt | None = None
    """Rows in each step, over all devices."""
    learning_rate: PositiveFloat | None = None
    """The peak, between a warm-up and a steady decay."""
    optimizer: Literal["muon", "adamw", "adam", "rmsprop", "sgd"] | None = None
    """`muon` if left out, or `adamw` with a builder. Only these two decay weights by default."""
    weight_decay: Annotated[float, Field(ge=0)] | None = None
    """Each step shrinks the weights by this times the learning rate."""
    regularization: Annotated[float, Field(ge=0)] = 1.0
    """Scales the penalty that keeps embeddings smooth and small."""
    gradient_clipping: PositiveFloat | None = None
    """Largest norm of all gradients together. No clipping if left out."""
    class_weights: Literal["balanced"] | dict[str, PositiveFloat] | None = None
    """`balanced`, or a weight by class name (else 1). They move the decision, not the chances."""
    accelerator: Literal["auto", "cpu", "gpu", "tpu"] = "auto"
    """`auto` takes GPUs if there are any. A device that is named and absent is an error."""
    devices: PositiveInt | None = None
    """How many devices share each batch: all GPUs or TPUs, or one CPU, if left out."""
    backend: Literal["tensorflow", "jax"] | None = None
    """What Keras trains on: JAX for TPUs and TensorFlow otherwise, if left out."""
    mixed_precision: bool = False
    """Compute hidden layers in 16 bits. The exported model is always float32."""
    memory_mb: PositiveFloat = 512
    """Encoded rows beyond this size are streamed from disk."""

    @property
    def chosen_backend(self) -> str:
        return self.backend or ("jax" if self.accelerator == "tpu" else "tensorflow")

    @model_validator(mode="after")
    def _tpus_need_jax(self) -> Self:
        if self.accelerator == "tpu" and self.backend == "tensorflow":
            raise ValueError("TPUs need the jax backend: leave training.backend out")
        return self


class TuningSettings(Settings):
    """The search for better settings."""

    trials: Annotated[int, Field(ge=0)] = 0
    """Models to try, the defaults first. 0 leaves the Tuner out."""


class NoiseRates(Settings):
    """How much the training rows are damaged."""

    rows: Share = 0.9
    """Share of the rows that are damaged."""
    dropout: Share = 0.2
    """Chance that a cell is emptied, in a row that is damaged by emptying."""
    swap: Share = 0.2
    """Chance that a cell takes another row's value, in a row that is damaged by swapping."""
    swapped_rows: Share = 0.3
    """Share of the damaged rows that are damaged by swapping. The others are by emptying."""

    def parts(self, rows: int) -> list[tuple[slice, Self]]:
        """Divides rows into those to swap and those to empty. Real faults seldom do both."""
        cut = round(rows * (self.swapped_rows if self.swap and self.dropout else self.swap > 0))
        parts = (slice(0, cut), "dropout"), (slice(cut, rows), "swap")
        return [(part, self.model_copy(update={off: 0.0})) for part, off in parts]
