"""Running on Kubeflow Pipelines."""

from .base import Settings


class KubeflowSettings(Settings):
    """The cluster."""
