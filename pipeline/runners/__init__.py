"""Runs the graph on Beam, in a notebook or on Kubeflow."""
