"""LightGBM's trees as plain TensorFlow operations, by the QuickScorer method.

Each tree has a word with one bit for each leaf, from the left. A split that sends the row to the
right clears the bits of its left branch, and the row ends in the first leaf that is still set. The
splits on one column are combined ahead of time, so a row needs one table row for each column.
"""

from collections import defaultdict
from typing import Any

import lightgbm
import numpy as np
import tensorflow as tf

MOST_LEAVES = 32

Split = tuple[int, int, dict[str, Any]]  # The tree, the bits of the left branch, and the node.


class Forest:
    """Maps the matrix to the booster's raw scores [n, outputs].

    The booster's columns are the matrix's `columns`, with NaN wherever those hold `missing`.
    """

    def __init__(self, booster: lightgbm.Booster, columns: np.ndarray, missing: np.ndarray) -> None:
        dump = booster.dump_model()
        trees, self.outputs = dump["tree_info"], dump["num_tree_per_iteration"]
        leaves = max(tree["num_leaves"] for tree in trees)
        word = np.dtype("int8" if leaves <= 8 else f"int{MOST_LEAVES}")
        self.values = np.zeros((len(trees), leaves), "float32")
        splits: dict[int, list[Split]] = defaultdict(list)

        def walk(tree: int, node: dict[str, Any], first: int) -> int:
            """Numbers the leaves from `first`, and returns the next number."""
            if "leaf_value" in node:
                self.values[tree, first] = node["leaf_value"]
                return first + 1
            middle = walk(tree, node["left_child"], first)
            splits[node["split_feature"]].append((tree, (1 << middle) - (1 << first), node))
            return walk(tree, node["right_child"], middle)

        for number, tree in enumerate(trees):
            walk(number, tree["tree_structure"], 0)
        used = sorted(splits) or [0]
        tables = [_table(splits[column], len(trees)) for column in used]
        self.columns, self.missing = columns[used], missing[used, None].astype("float32")
        self.table = np.concatenate([table for _, table in tables]).astype(word)
        sizes = np.array([len(table) for _, table in tables], "int32")
        self.gap_rows = np.cumsum(sizes, dtype="int32")[:, None] - sizes[:, None]
        self.edges = np.full((len(used), sizes.max()), np.inf, "float32")
        for row, (edges, _) in zip(self.edges, tables, strict=True):
            row[: len(edges)] = edges

    @property
    def weights(self) -> list[np.ndarray]:
        return [self.columns, self.edges, self.table, self.values]

    def __call__(self, x: Any) -> tf.Tensor:
        cells, table = tf.gather(tf.transpose(x), self.columns), tf.constant(self.table)
        places = tf.where(tf.equal(cells, self.missing), 0, 1 + tf.searchsorted(self.edges, cells))
        rows = places + self.gap_rows
        _, words = tf.while_loop(
            lambda column, _: column < len(self.columns),
            lambda column, words: (column + 1, words & tf.gather(table, rows[column])),
            (1, tf.gather(table, rows[0])),
            parallel_iterations=1,
        )
        # The bits up to the first that is set, counted.
        counts = tf.cast(tf.raw_ops.PopulationCount(x=words ^ (words - 1)), tf.int32)
        trees, leaves = self.values.shape
        values = tf.gather(self.values.ravel(), counts + (tf.range(trees) * leaves - 1))
        return values @ np.tile(np.eye(self.outputs, dtype="float32"), (trees // self.outputs, 1))


def _table(splits: list[Split], trees: int) -> tuple[np.ndarray, np.ndarray]:
    """One column's edges, and its words [2 + edges, trees].

    The first row is for a missing cell, the next for values up to the first edge, and so on.
    """
    cuts = [_cuts(node) for _, _, node in splits]
    edges = np.unique(np.concatenate([np.zeros(0, "float32"), *cuts]))
    values = np.r_[edges, np.inf]
    table = np.full((1 + len(values), trees), -1, "int64")
    for (tree, left_bits, node), own in zip(splits, cuts, strict=True):
        if node["decision_type"] == "==":
            left, gap_left = np.isin(values, own[: len(own) // 2]), False
        else:
            left = values <= own[0]
            # Where training met no gap, LightGBM takes one for 0.
            gap_left = node["default_left"] if node["missing_type"] == "NaN" else own[0] >= 0
        table[~np.r_[gap_left, left], tree] &= ~left_bits
    return edges, table


def _cuts(node: dict[str, Any]) -> np.ndarray:
    """The categories that go left and then those just below them, or the last value that does."""
    if node["decision_type"] == "==":
        chosen = np.array(str(node["threshold"]).split("||"), "float32")
        return np.r_[chosen, chosen - 1]
    threshold = np.clip(node["threshold"], -1e38, 1e38)
    nearest = np.float32(threshold)
    return np.array([nearest if nearest <= threshold else np.nextafter(nearest, -np.inf)])
