"""Plain ML code with no TFX in it: reading, augmentation, preprocessing, the model, metrics."""

from .support.lazy import exports

_HOMES = {
    "BaseRandomCellTransform": ".augmentation.base",
    "BatchTransformer": ".augmentation.base",
    "Chain": ".augmentation.base",
    "FeatureDropout": ".augmentation.feature_dropout",
    "ShuffleNoise": ".augmentation.shuffle_noise",
    "preprocessing_fn": ".preprocessing.graph",
}
__all__ = list(_HOMES)
__getattr__ = exports(__name__, _HOMES)
