"""Queries each signature of a SavedModel, in a process that imports only TensorFlow.

Run as a script. It reads one JSON request from standard input, and prints the answers as JSON.
"""

import gc
import importlib
import json
import os
import sys
from typing import Any

# TensorFlow would import these too, which takes as long again.
EXTRAS = ["keras", "jax", "pandas", "scipy", "h5py", "googleapiclient"]


def query(request: dict[str, Any]) -> str:
    import tensorflow as tf

    model = tf.saved_model.load(request["model"])
    columns: dict[str, list[Any]] = request["columns"]
    examples = [tf.train.Example() for _ in next(iter(columns.values()))]
    for name, cells in columns.items():
        for example, cell in zip(examples, cells, strict=True):
            example.features.feature[name].bytes_list.value.append(str(cell).encode())
    tensors = {
        request["arguments"][name]: tf.constant(
            cells, tf.string if isinstance(cells[0], str) else tf.float64
        )
        for name, cells in columns.items()
    }
    serialized = tf.constant([example.SerializeToString() for example in examples])
    answers = {
        "serving_default": model.signatures["serving_default"](**tensors),
        "serve_examples": model.signatures["serve_examples"](examples=serialized),
    }
    scores = {
        name: answer.get("probabilities", answer["prediction"]) for name, answer in answers.items()
    }
    return json.dumps({name: values.numpy().tolist() for name, values in scores.items()})


if __name__ == "__main__":
    gc.disable()
    sys.modules.update(dict.fromkeys(EXTRAS))  # type: ignore[arg-type]
    importlib.import_module("tensorflow")  # While the model may still be in training.
    if line := sys.stdin.readline():
        print(query(json.loads(line)), flush=True)
    os._exit(0)  # TensorFlow takes a second to tear itself down.
