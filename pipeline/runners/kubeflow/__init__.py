"""The same pipeline on Kubeflow Pipelines 2.x: one task for each TFX node."""
