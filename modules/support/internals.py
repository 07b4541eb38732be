"""Every use of a private name of Beam, pandas, TFDV or tf.Transform, each with its reason.

tests/test_internals.py fails when a library changes one. TFX's are in components/tfx_internals.py.
"""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock


def beam_without_scripts() -> AbstractContextManager:
    """In a notebook, Beam would put a script from the internet into the cell's output."""
    return mock.patch("apache_beam.pipeline.alter_label_if_ipython", lambda *_: None)


def column_arrays(frame: Any) -> Iterable[Any]:
    """A Series for each column would cost more than a whole augmentation of a small batch."""
    return frame._iter_column_arrays()


def frame_like(frame: Any, arrays: list[Any]) -> Any:
    """The public constructor would check and copy each array again."""
    return frame._from_arrays(arrays, frame.columns, frame.index, verify_integrity=False)


def tfdv_histograms_by(function: Callable[..., Any]) -> AbstractContextManager:
    """TFDV's equal-width histogram loops over a thousand protos for each column of each slice."""
    name = "tensorflow_data_validation.utils.quantiles_util.generate_equi_width_histogram"
    return mock.patch(name, function)


def tfdv_bins(quantiles: Any, cumulative_counts: Any) -> Any:
    """The lows, highs and counts that TFDV's own histogram starts from, so that ours agrees."""
    from tensorflow_data_validation.utils import quantiles_util

    return quantiles_util._get_bin_weights(quantiles, cumulative_counts)


def load_transform(folder: str) -> tuple[Callable[..., Any], Any, Any]:
    """A transform graph's function, its input specs, and the object that holds its assets.

    The public `transform_features_layer` imports Keras 2, and takes no float64 input.
    """
    from tensorflow_transform.saved.saved_transform_io_v2 import SavedModelLoader

    loader = SavedModelLoader(folder)
    return loader.apply_transform_model, loader._structured_inputs, loader._imported
