"""Fits a transform graph, and applies one, whichever Transform made it."""

from collections.abc import Sequence

import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
from tensorflow_transform.tf_metadata import metadata_io

from ..features import Feature
from ..support import files
from ..support.merging import once_per_process
from ..support.parallel import Beam
from .built_in_graph import ANSWERS, BuiltInGraph
from .encoded import as_batch
from .own_graph import LoadedGraph, fit_own
from .plan import Plan
from .tensors import as_cell_tensors
from .word_features import WordFeature

Graph = BuiltInGraph | LoadedGraph
"""Maps canonical cells to features."""


def fit(
    paths: Sequence[str],
    plan: Plan,
    own_fn: str | None,
    folder: str,
    beam: Beam,
    word_features: Sequence[WordFeature] = (),
) -> list[Feature]:
    """Writes a `TFTransformOutput` folder. Returns the built-in graph's features."""
    declared: list[Feature] = []
    if own_fn:
        fit_own(paths, plan, own_fn, folder, beam)
    else:
        graph, declared = BuiltInGraph.fit(paths, plan, beam)
        graph.word_models = {item.feature.columns[0]: item.model for item in word_features}
        declared += [item.feature for item in word_features]
        graph.save(folder)
    specs = {
        name: tf.io.FixedLenFeature([], tf.string if kind == "text" else tf.float32)
        for name, kind in plan.kinds.items()
    }
    with files.upload_afterwards(folder) as local:
        metadata = tft.DatasetMetadata.from_feature_spec(specs)
        metadata_io.write_metadata(metadata, f"{local}/metadata")
    return declared


def encode_batch(graph: Graph, batch: pa.RecordBatch) -> pa.RecordBatch:
    return as_batch(graph(as_cell_tensors(batch)))


def load_graph(folder: str) -> Graph:
    """Loads a graph once in each process."""
    return _load(folder, (files.Path(folder) / "transform_fn/saved_model.pb").read_bytes())


@once_per_process
def _load(folder: str, content: bytes) -> Graph:
    path = files.Path(folder)
    return BuiltInGraph.load(path) if (path / ANSWERS).exists() else LoadedGraph(folder)
