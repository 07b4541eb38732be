"""LightGBM's trees as plain TensorFlow operations, by the QuickScorer method.

Each tree has a word with one bit for each leaf, from the left. A split that sends the row to the
right clears the bits of its left branch, and the row ends in the first leaf that is still set. The
splits on one column are combined ahead of time, so a row needs one table row for each column.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import tensorflow as tf

MOST_LEAVES = 63
CATEGORICAL, DEFAULT_LEFT, MET_GAPS = 1, 2, 8  # The bits of LightGBM's `decision_type`.


class Split(NamedTuple):
    tree: int
    left_bits: int  # Those of the leaves in the left branch.
    decision: int
    threshold: float  # The last number that goes left.
    categories: np.ndarray  # Or the categories that do.


class Forest:
    """Maps the matrix to the booster's raw scores [n, outputs].

    The booster's columns are the matrix's `columns`, with NaN wherever those hold `missing`.
    """

    def __init__(self, booster: lightgbm.Booster, columns: np.ndarray, missing: np.ndarray) -> None:
        # The text is a model's stored form, and ten times as quick to get as `dump_model`.
        blocks = booster.model_to_string().split("\n\n\nend of trees")[0].split("\nTree=")[1:]
        trees = [dict(line.split("=") for line in b.strip().split("\n")[1:]) for b in blocks]
        self.outputs = booster.num_model_per_iteration()
        leaves = max(int(tree["num_leaves"]) for tree in trees)
        word = np.dtype("int8" if leaves <= 8 else "int32" if leaves <= 32 else "int64")
        self.values = np.zeros((len(trees), leaves), "float32")
        splits: dict[int, list[Split]] = defaultdict(list)
        for number, tree in enumerate(trees):
            for column, split in _read_splits(number, tree, self.values[number]):
                splits[column].append(split)
        used = sorted(splits) or [0]
        tables = [_build_table(splits[column], len(trees)) for column in used]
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


def _read_splits(
    number: int, tree: dict[str, str], values: np.ndarray
) -> Iterator[tuple[int, Split]]:
    """Each split with its column. Fills `values` with those of the leaves, from the left."""
    columns, decisions, left, right, starts = (
        list(map(int, tree.get(key, "").split()))
        for key in ("split_feature", "decision_type", "left_child", "right_child", "cat_boundaries")
    )
    order, bits = list[int](), [0] * len(columns)

    def walk(node: int) -> None:
        if node < 0:  # A leaf.
            order.append(~node)
            return
        first = len(order)
        walk(left[node])
        bits[node] = (1 << len(order)) - (1 << first)
        walk(right[node])

    walk(0 if columns else ~0)
    values[: len(order)] = np.array(tree["leaf_value"].split(), float)[order]
    sets = np.array(tree.get("cat_threshold", "").split(), "<u4").view("uint8")
    members = np.unpackbits(sets, bitorder="little")  # Of all its sets of categories, in a row.
    for node, threshold in enumerate(map(float, tree["threshold"].split())):
        categories: np.ndarray = members[:0]
        if decisions[node] & CATEGORICAL:  # Its threshold is the number of a set.
            own = int(threshold)
            (categories,) = members[32 * starts[own] : 32 * starts[own + 1]].nonzero()
        yield columns[node], Split(number, bits[node], decisions[node], threshold, categories)


def _build_table(splits: list[Split], trees: int) -> tuple[np.ndarray, np.ndarray]:
    """One column's edges, and its words [2 + edges, trees].

    The first row is for a missing cell, the next for values up to the first edge, and so on.
    """
    is_categorical = any(split.decision & CATEGORICAL for split in splits)
    return (_build_category_table if is_categorical else _build_number_table)(splits, trees)


def _build_category_table(splits: list[Split], trees: int) -> tuple[np.ndarray, np.ndarray]:
    chosen = np.unique(np.concatenate([split.categories for split in splits]))
    edges = np.union1d(chosen, chosen - 1)
    table = np.full((trees, 2 + len(edges)), -1, "int64")
    for split in splits:
        words = np.full(table.shape[1], ~split.left_bits)
        words[1 + edges.searchsorted(split.categories)] = -1
        table[split.tree] &= words
    return edges, table.T


def _build_number_table(splits: list[Split], trees: int) -> tuple[np.ndarray, np.ndarray]:
    tree, left_bits, decision = np.array([s[:3] for s in splits], "int64").reshape(-1, 3).T
    exact = np.clip([split.threshold for split in splits], -1e38, 1e38)
    nearest = exact.astype("float32")
    cuts = np.where(nearest <= exact, nearest, np.nextafter(nearest, -np.inf))
    edges, places = np.unique(cuts, return_inverse=True)
    table = np.full((2 + len(edges), trees), -1, "int64")
    np.bitwise_and.at(table, (2 + places, tree), ~left_bits)
    np.bitwise_and.accumulate(table, out=table)
    # Where training met no gap, LightGBM takes one for 0.
    gap_right = np.where(decision & MET_GAPS, decision & DEFAULT_LEFT == 0, cuts < 0)
    np.bitwise_and.at(table[0], tree[gap_right], ~left_bits[gap_right])
    return edges, table
