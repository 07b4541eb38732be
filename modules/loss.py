"""What a regression minimises. Training, the gates and the report all take it from here."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

LEAST_MEAN = 1e-4  # Of the label's deviation. A Poisson mean of 0 would have an infinite loss.


class Loss(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: Literal["squared", "absolute", "poisson", "quantile"] = "squared"
    quantile: float = 0.5
    zero: float = 0  # The value that stands for a label of 0.
    deviation: float = 1  # The label's, in the units of the values.

    def measure(self, values: Any, truth: Any, ops: Any = np) -> Any:
        """Returns each value's loss. `ops` is NumPy, or Keras's operations for tensors."""
        errors = truth - values
        if self.name == "squared":
            return ops.square(errors)
        if self.name == "absolute":
            return ops.abs(errors)
        if self.name == "quantile":
            return ops.maximum(self.quantile * errors, (self.quantile - 1) * errors)
        least = LEAST_MEAN * self.deviation
        means, counts = ops.maximum(values - self.zero, least), ops.maximum(truth - self.zero, 0)
        return 2 * (counts * ops.log(ops.maximum(counts, least) / means) - counts + means)

    def find_constant(self, truth: np.ndarray, weights: np.ndarray) -> float:
        """Returns the one value with the lowest loss."""
        if not self.is_quantile:
            return float(np.average(truth, weights=weights))
        return float(np.quantile(truth, self.quantile, weights=weights, method="inverted_cdf"))

    def standardise(self, mean: float, deviation: float) -> Self:
        """Returns the same loss, for labels from which `mean` is taken, over `deviation`."""
        return self.model_copy(update={"zero": -mean / deviation, "deviation": 1.0})

    @property
    def is_quantile(self) -> bool:
        """Whether the best answer is a quantile of the label, such as the median, not its mean."""
        return self.name in ("absolute", "quantile")

    @property
    def degree(self) -> int:
        """The power of a small error with which the loss grows."""
        return 1 if self.is_quantile else 2

    @property
    def metric(self) -> str:
        """The name under which it is reported. The squared loss is reported as its root."""
        names = {"squared": "rmse", "absolute": "mae", "poisson": "poisson_deviance"}
        return names.get(self.name, "pinball_loss")

    @property
    def title(self) -> str:
        names = {"squared": "RMSE", "absolute": "MAE", "poisson": "Poisson deviance"}
        return names.get(self.name, f"Pinball loss at {self.quantile:g}")


SQUARED = Loss()
