"""Every use of a private name of Beam, pandas, TFDV or tf.Transform, each with its reason.

tests/test_internals.py fails when a library changes one. TFX's are in components/tfx_internals.py.
"""

import functools
import importlib.util
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any
from unittest import mock

SAMPLING_MS = 5


def patched_beam() -> AbstractContextManager:
    """In a notebook, Beam would put a script from the internet into the cell's output.

    It would also wait after each stage for its timing thread, which sleeps for up to 200 ms. That
    change is not undone, as another thread's job may be starting.
    """
    from apache_beam.runners.worker.statesampler import StateSampler

    StateSampler.__init__.__defaults__ = (SAMPLING_MS,)
    return mock.patch("apache_beam.pipeline.alter_label_if_ipython", lambda *_: None)


def column_arrays(frame: Any) -> Iterable[Any]:
    """A Series for each column would cost more than a whole augmentation of a small batch."""
    return frame._iter_column_arrays()


def frame_like(frame: Any, arrays: list[Any]) -> Any:
    """The public constructor would check and copy each array again."""
    return frame._from_arrays(arrays, frame.columns, frame.index, verify_integrity=False)


@functools.cache
def tfdv_validation() -> Any:
    """TFDV's C++ validator alone. The package around it imports Beam and TensorFlow."""
    name = "tensorflow_data_validation.pywrap.tensorflow_data_validation_extension"
    if name not in sys.modules:
        package = importlib.util.find_spec("tensorflow_data_validation")
        assert package and package.origin
        spec = PathFinder.find_spec(name, [str(Path(package.origin).with_name("pywrap"))])
        assert spec
        sys.modules[name] = importlib.util.module_from_spec(spec)
    return sys.modules[name].validation


def load_transform(folder: str) -> tuple[Callable[..., Any], Any, Any]:
    """A transform graph's function, its input specs, and the object that holds its assets.

    The public `transform_features_layer` imports Keras 2, and takes no float64 input.
    """
    from tensorflow_transform.saved.saved_transform_io_v2 import SavedModelLoader

    loader = SavedModelLoader(folder)
    return loader.apply_transform_model, loader._structured_inputs, loader._imported
