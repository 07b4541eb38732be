"""The classes to extend."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..support.internals import build_frame_like, get_column_arrays
from .backends import Arrays, Tensors, is_tensor
from .mask import CellSampler


class BatchTransformer:
    """Turns a batch into a new batch. `first | second` applies two in turn."""

    def transform(self, batch: Any) -> Any:
        return batch.copy()

    def __call__(self, batch: Any) -> Any:
        return self.transform(batch)

    def __or__(self, other: "BatchTransformer") -> "Chain":
        return Chain([self, other])


class Chain(BatchTransformer):
    """Applies `transformers` in order."""

    def __init__(self, transformers: Sequence[BatchTransformer]) -> None:
        self.transformers = list(transformers)

    def transform(self, batch: Any) -> Any:
        for transformer in self.transformers or [BatchTransformer()]:
            batch = transformer.transform(batch)
        return batch


class BaseRandomCellTransform(BatchTransformer):
    """Overwrites random cells. A subclass defines `replacement` and nothing else.

    Args:
        n_probs: `n_probs[k]` is the chance that a row has exactly k cells hit.
        cols: The columns that may be hit.
        col_probs: One weight for each of `cols`. Equal by default.
        data_fork: The one branch to change, of two-level columns or of a nested dict.
        seed: Makes the sequence of batches repeatable.
    """

    def __init__(
        self,
        n_probs: Sequence[float],
        cols: Sequence[Hashable],
        col_probs: Sequence[float] | None = None,
        data_fork: Hashable | None = None,
        *,
        seed: int | np.random.Generator | None = None,
    ) -> None:
        if isinstance(cols, str) or not np.iterable(cols) or not 0 < len(set(cols)) == len(cols):
            raise ValueError(f"cols must be a list of distinct column names. Received: {cols!r}")
        self.cols, self.data_fork, self.seed = list(cols), data_fork, seed
        self._sampler = CellSampler(n_probs, len(self.cols), col_probs)
        self.n_probs, self.col_probs = self._sampler.n_probs, self._sampler.col_probs
        self._backends: dict[type[Arrays], Arrays] = {}

    def replacement(self, name: Hashable, column: Any, backend: Arrays) -> Any:
        """What the hit cells of one column become: a whole column, one value, or None for missing.

        `column` is an array or a tensor. `backend.uniform(shape)` and `backend.normal(shape)` draw
        seeded numbers of the matching kind, and `backend.rows(column)` is the batch size.
        """
        raise NotImplementedError(f"{type(self).__name__} must define replacement().")

    def transform(self, batch: Any) -> Any:
        """A new DataFrame, or dict of arrays or tensors, with random cells overwritten."""
        if isinstance(batch, pd.DataFrame):
            return self._transform_frame(batch)
        if not isinstance(batch, Mapping):
            raise TypeError(f"batch must be a DataFrame or a dict. Received: {type(batch)}")
        if self.data_fork is None:
            return self._overwrite(batch, self.cols)
        if not isinstance(batch.get(self.data_fork), Mapping):
            raise ValueError(f"data_fork {self.data_fork!r} is not a branch of {list(batch)}.")
        return {**batch, self.data_fork: self._overwrite(batch[self.data_fork], self.cols)}

    def _transform_frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        if not frame.columns.is_unique:
            raise ValueError("The batch has two columns of one name.")
        keys = self.cols if self.data_fork is None else [(self.data_fork, c) for c in self.cols]
        before = dict(zip(frame.columns, get_column_arrays(frame), strict=True))
        after = self._overwrite(before, keys)
        arrays = [new.copy() if new is before[key] else new for key, new in after.items()]
        return build_frame_like(frame, arrays)

    def _overwrite(self, columns: Mapping[Any, Any], keys: Sequence[Hashable]) -> dict[Any, Any]:
        if absent := [key for key in keys if key not in columns]:
            raise ValueError(f"The batch has no column {absent[0]!r}. It has {list(columns)}.")
        kind = Tensors if any(is_tensor(columns[key]) for key in keys) else Arrays
        if kind not in self._backends:
            self._backends[kind] = kind(self.seed)
        backend = self._backends[kind]
        mask = self._sampler.sample(backend.rows(columns[keys[0]]), backend)
        result = dict(columns)
        for place, (name, key) in enumerate(zip(self.cols, keys, strict=True)):
            column = columns[key]
            if isinstance(column, list | tuple | pd.Series):
                column = pd.Series(column).values
            replacement = self.replacement(name, column, backend)
            result[key] = backend.write(column, mask[:, place], replacement)
        return result

    def __getstate__(self) -> dict[str, Any]:
        """A tensor backend holds a variable, so it is made anew after unpickling."""
        kept = {kind: backend for kind, backend in self._backends.items() if kind is Arrays}
        return {**self.__dict__, "_backends": kept}
