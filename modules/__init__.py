"""Plain ML code with no TFX in it: reading, augmentation, preprocessing, the model, metrics."""

import os

from .support.lazy import export_lazily

# Each process that touches TensorFlow or JAX would otherwise claim all of a GPU's memory.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

_HOMES = {
    "BaseRandomCellTransform": ".augmentation.base",
    "BatchTransformer": ".augmentation.base",
    "Chain": ".augmentation.base",
    "FeatureDropout": ".augmentation.feature_dropout",
    "ShuffleNoise": ".augmentation.shuffle_noise",
    "preprocessing_fn": ".preprocessing.graph",
}
__all__ = list(_HOMES)
__getattr__, __dir__ = export_lazily(__name__, _HOMES)
