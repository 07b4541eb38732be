"""Every use of a private name of Beam, pandas, TFDV or tf.Transform, each with its reason.

tests/components/test_internals.py checks them. TFX's are in components/tfx_internals.py.
"""

import functools
import importlib.util
import sys
from collections.abc import Callable, Iterable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any
from unittest import mock

from .confined import share_between_threads

SAMPLING_MS = 5


@share_between_threads
def patch_beam() -> Iterator[None]:
    """Changes three of Beam's habits, for as long as one of tabrail's jobs runs.

    In a notebook, it would put a script from the internet into the cell's output. It would wait
    after each stage for its timing thread, which sleeps for up to 200 ms. And for a pipeline that
    takes no options, as BeamDagRunner's own, it would download Prism.
    """
    from apache_beam.options.pipeline_options import StandardOptions
    from apache_beam.runners.worker.statesampler import StateSampler

    defaults, StateSampler.__init__.__defaults__ = (
        StateSampler.__init__.__defaults__,
        (SAMPLING_MS,),
    )
    try:
        with (
            mock.patch("apache_beam.pipeline.alter_label_if_ipython", lambda *_: None),
            mock.patch.object(StandardOptions, "DEFAULT_RUNNER", "FnApiRunner"),
        ):
            yield
    finally:
        StateSampler.__init__.__defaults__ = defaults


def get_column_arrays(frame: Any) -> Iterable[Any]:
    """Returns the arrays behind a DataFrame's columns.

    A Series for each column would cost more than a whole augmentation of a small batch.
    """
    return frame._iter_column_arrays()


def build_frame_like(frame: Any, arrays: list[Any]) -> Any:
    """Builds a DataFrame from arrays, with the columns and the index of another.

    The public constructor would check and copy each array again.
    """
    return frame._from_arrays(arrays, frame.columns, frame.index, verify_integrity=False)


@functools.cache
def load_tfdv_validator() -> Any:
    """Loads TFDV's C++ validator alone. The package around it imports Beam and TensorFlow."""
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
