"""Holds the exported trees to LightGBM's own predictions."""

import lightgbm
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tabrail.modules.learning.forest import Forest

COLUMNS = np.array([0, 1, 2, 3, 5])  # Two positions, two categories and a plain number.
MISSING = np.array([-1, -1, np.inf, np.inf, np.inf])


def draw(rng, count, training):
    """Only later rows have gaps in the second position, or the last ten categories."""
    x = rng.normal(size=(count, 6)) * 1e3
    x[:, :2] = rng.integers(0, 400, (count, 2)) / 4
    x[:, :2][rng.random((count, 2)) < [0.2, 0.2 * (not training)]] = -1
    x[:, 2], x[:, 3] = rng.integers(0, 40 if training else 50, count), rng.integers(0, 5, count)
    return x.astype("float32")


def for_lightgbm(x):
    return np.where(x[:, COLUMNS] == MISSING, np.float32("nan"), x[:, COLUMNS])


@settings(derandomize=True, deadline=None, database=None, max_examples=25)
@given(
    st.integers(0, 2**16),
    st.sampled_from(["regression", "binary", "multiclass"]),
    st.sampled_from([2, 8, 9, 32]),
)
def test_the_export_gives_lightgbms_scores(seed, task, leaves):
    rng = np.random.default_rng(seed)
    x, classes = draw(rng, 1500, True), 3 if task == "multiclass" else 1
    y = np.sin(x[:, 0] / 9) + (x[:, 0] < 0) + np.cos(x[:, 1] / 7) + x[:, 5] / 1e3
    y += rng.normal(size=40)[x[:, 2].astype(int)] + (x[:, 3] == 2)
    y = y if task == "regression" else np.digitize(y, [0, 1][: classes - 1 or 1])
    options = {"objective": task, "num_class": classes, "num_leaves": leaves, "verbose": -1}
    options |= {
        "min_data_in_leaf": 2,
        "min_data_per_group": 5,
        "max_cat_to_onehot": 8,
        "num_threads": 1,
    }
    booster = lightgbm.train(
        options, lightgbm.Dataset(for_lightgbm(x), y, categorical_feature=[2, 3]), 20
    )
    forest, new = Forest(booster, COLUMNS, MISSING), draw(rng, 1000, False)
    for column, edges in zip(forest.columns, forest.edges, strict=True):
        if column in (0, 1, 5):  # On each threshold, and just above it.
            near = np.r_[edges, np.nextafter(edges, np.inf)]
            near = near[(np.abs(near) > 1e-30) & (np.abs(near) < 1e30)]  # LightGBM rounds to 0.
            new[: len(near), column] = near
    expected = booster.predict(for_lightgbm(new), raw_score=True).reshape(len(new), -1)
    np.testing.assert_allclose(forest(new), expected, atol=1e-5)


def test_trees_without_a_split_give_their_constant_in_a_graph():
    x = draw(np.random.default_rng(0), 50, True)
    booster = lightgbm.train(
        {"verbose": -1}, lightgbm.Dataset(for_lightgbm(x), np.full(50, 3.0)), 2
    )
    traced = tf.function(Forest(booster, COLUMNS, MISSING).__call__, [tf.TensorSpec([None, 6])])
    assert traced(x[:2]).numpy() == pytest.approx(3)
    assert traced(x[:0]).shape == (0, 1)
