"""What NVIDIA GPUs need before TensorFlow first looks for them."""

import ctypes
import importlib.util
import os
from contextlib import suppress
from pathlib import Path


def has_gpu() -> bool:
    """Whether the machine has one that this process has not been told to leave alone."""
    return os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") and any(
        Path("/dev").glob("nvidia[0-9]*")
    )


def preload_libraries() -> None:
    """Loads the CUDA libraries that TensorFlow would miss.

    TensorFlow 2.21's search path lacks pip's cuSOLVER, without which it finds no GPU.
    """
    package = importlib.util.find_spec("nvidia")
    for folder in package.submodule_search_locations or [] if package else []:
        for library in Path(folder).glob("cusolver/lib/libcusolver.so.*"):
            with suppress(OSError):
                ctypes.CDLL(str(library))
