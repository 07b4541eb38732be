"""Trains the default network with JAX on a GPU and on the CPU, and compares loss and time.

    python benchmarks/devices.py [--rows 1000000]

It needs Keras and JAX, but neither TensorFlow nor TFX. Without `--rows` the table is Adult. It
also shows how far the GPU's TF32 arithmetic moves the answers, which is why exports use the CPU.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

os.environ["KERAS_BACKEND"] = "jax"

import jax
import keras
import numpy as np
import pandas as pd

from tabrail.modules.features import Feature
from tabrail.modules.learning.job import Job
from tabrail.modules.learning.network import build_network
from tabrail.modules.learning.rows import Block, Rows
from tabrail.modules.learning.sizing import plan_networks
from tabrail.modules.learning.training_loop import Fitter
from tabrail.modules.settings.learning import TrainingSettings

BINS = 64


def make_table(rows: int | None) -> tuple[pd.DataFrame, np.ndarray]:
    if rows is None:
        table = pd.read_csv(Path(__file__).parents[1] / "data/adult.csv.gz")
        return table.drop(columns="income"), table.income.str.contains(">").to_numpy()
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 20))
    odds = np.sin(2 * x[:, :5]).sum(axis=1) + (x[:, 5:10] * x[:, 10:15]).sum(axis=1)
    return pd.DataFrame(x).add_prefix("x"), odds + rng.logistic(size=rows) > 0


def encode_table(table: pd.DataFrame) -> tuple[list[Feature], np.ndarray]:
    features, columns = [], []
    for name, cells in table.items():
        if pd.api.types.is_numeric_dtype(cells):
            features.append(Feature(name, "position", (name,), BINS))
            columns.append(cells.rank(pct=True) * (BINS - 1))
        else:
            features.append(Feature(name, "category", (name,), cells.nunique() + 2))
            columns.append(cells.factorize()[0] + 2)
    return features, np.column_stack(columns).astype("float32")


def train_on(device: str, mixed: bool, job: Job) -> tuple[list[np.ndarray], Job, float]:
    settings = TrainingSettings(accelerator=device, backend="jax", mixed_precision=mixed)
    job, epochs = plan_networks(Job(**vars(job) | {"training": settings}))["network"], []
    started = time.perf_counter()
    Fitter(job).fit(epochs.append)
    return epochs[-1].weights, job, time.perf_counter() - started


def score_on(device: str, job: Job, weights: list[np.ndarray], x: np.ndarray) -> np.ndarray:
    with jax.default_device(jax.devices(device)[0]):
        network = build_network(job)
        network.set_weights(weights)
        return np.asarray(keras.ops.softmax(network(x))).mean(axis=1)[:, 1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int)
    table, labels = make_table(parser.parse_args().rows)
    features, x = encode_table(table)
    rows = Block(x, labels.astype("float32"), *np.array([[1], [0]], "float32").repeat(len(x), 1))
    held = np.random.default_rng(0).random(len(x)) < 0.1
    missing, test = np.array([f.missing for f in features], "float32"), rows.take(held)

    def empty_cells(x, rates, rng):
        return np.where(rng.random(x.shape) < rates.dropout, missing, x), np.zeros(len(x), bool)

    with tempfile.TemporaryDirectory() as folder:
        train, rest = (Rows.spool([rows.take(own)], own.sum(), folder) for own in (~held, held))
        job = Job(features, "binary", ["no", "yes"], train, rest, noise=empty_cells)
        for device, mixed in ("cpu", False), ("gpu", False), ("gpu", True):
            weights, planned, seconds = train_on(device, mixed, job)
            on_cpu, on_gpu = (score_on(name, planned, weights, test.x) for name in ("cpu", "gpu"))
            loss = -np.log(np.where(test.y > 0, on_cpu, 1 - on_cpu)).mean()
            print(
                f"{device}, mixed precision {mixed}: {seconds:.1f} s, log loss {loss:.4f}. "
                f"Scored on the GPU, an answer moves by up to {np.abs(on_gpu - on_cpu).max():.1e}."
            )


if __name__ == "__main__":
    main()
