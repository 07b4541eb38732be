import pickle

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom, chisquare

from tabrail.modules import BaseRandomCellTransform, BatchTransformer, FeatureDropout, ShuffleNoise

COLS = ["a", "b", "c"]


class Jitter(BaseRandomCellTransform):
    def replacement(self, name, column, backend):
        return column + 1 + backend.uniform((backend.rows(column),))


def mask_of(transform, rows=50_000, convert=np.asarray):
    result = transform.transform({name: convert(np.ones(rows)) for name in COLS})
    return np.isnan([result[name] for name in COLS]).T


def fits(counts, shares):
    return chisquare(counts, np.array(shares) * counts.sum()).pvalue > 0.001


def mixed():
    return pd.DataFrame(
        {
            "int": np.arange(6) + 2**60,
            "float": np.arange(6, dtype="float32"),
            "text": list("abcdef"),
            "bool": [True, False] * 3,
            "category": pd.Categorical(list("xyzxyz")),
            "time": pd.date_range("2024-01-01", periods=6),
            "zoned": pd.date_range("2024-01-01", periods=6, tz="UTC"),
            "string": pd.array(list("abcdef"), "string"),
        },
        index=[5, 5, 3, 2, 1, 0],
    )


@pytest.mark.parametrize("convert", [np.asarray, tf.constant])
def test_counts_and_columns_have_the_frequencies_asked_for(convert):
    counts = mask_of(FeatureDropout([0.4, 0.3, 0.2, 0.1], COLS, seed=0), convert=convert).sum(1)
    assert fits(np.bincount(counts), [0.4, 0.3, 0.2, 0.1])
    columns = mask_of(FeatureDropout([0, 1], COLS, [7, 2, 1], seed=0), convert=convert).sum(0)
    assert fits(columns, [0.7, 0.2, 0.1])


@pytest.mark.parametrize("convert", [np.asarray, tf.constant])
def test_a_binomial_count_hits_each_cell_on_its_own(convert):
    noise = FeatureDropout(binom.pmf(range(4), 3, 0.2), list("abc"), drop_values=1.0, seed=0)
    hit = noise({name: convert(np.zeros(40_000)) for name in "abc"})
    patterns = np.bincount((np.column_stack(list(hit.values())) @ [1, 2, 4]).astype(int))
    chances = [0.2 ** n.bit_count() * 0.8 ** (3 - n.bit_count()) for n in range(8)]
    assert chisquare(patterns, 40_000 * np.array(chances)).pvalue > 0.001


def test_the_same_test_fails_a_sampler_that_ranks_by_a_power():
    shares = np.array([0.7, 0.2, 0.1])
    powers = np.log(shares) / np.log(1 / 3)
    biased = (np.random.default_rng(0).random((50_000, 3)) ** powers).argmax(1)
    assert not fits(np.bincount(biased), shares)


def test_two_hits_are_weighted_draws_without_replacement():
    spared = (~mask_of(FeatureDropout([0, 0, 1], COLS, [0.7, 0.2, 0.1], seed=0))).sum(0)
    pair = lambda p, q: p * q / (1 - p) + q * p / (1 - q)  # noqa: E731
    assert fits(spared, [pair(0.2, 0.1), pair(0.7, 0.1), pair(0.7, 0.2)])


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.integers(0, 5), min_size=3, max_size=3).filter(any),
    st.integers(1, 3),
    st.integers(0, 40),
)
def test_exactly_k_cells_are_hit_and_never_a_weightless_column(weights, hits, rows):
    hits = min(hits, np.count_nonzero(weights))
    mask = mask_of(FeatureDropout([0] * hits + [1], COLS, weights, seed=rows), rows)
    assert (mask.sum(1) == hits).all()
    assert not mask[:, np.array(weights) == 0].any()


@pytest.mark.parametrize("kind", [FeatureDropout, ShuffleNoise, Jitter])
def test_every_transform_is_seeded_and_leaves_its_input_alone(kind):
    frame = pd.DataFrame(np.arange(400.0).reshape(100, 4), columns=[*COLS, "label"])
    before = frame.copy()
    transform = kind([0, 1], COLS, seed=1)
    twin = pickle.loads(pickle.dumps(transform))
    first, second = transform.transform(frame), transform.transform(frame)
    pd.testing.assert_frame_equal(first, twin.transform(frame))
    assert not first.equals(second)
    assert ((first != frame).sum(axis=1) == 1).all()
    assert first["label"].equals(frame["label"])
    first.iloc[:, :] = -1
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("kind", [FeatureDropout, ShuffleNoise, Jitter])
def test_every_transform_is_fresh_in_tf_data_and_in_a_compiled_step(kind):
    batch = {name: tf.range(64, dtype=tf.float64) for name in COLS}
    transform = kind([0, 1], COLS, seed=0)
    stream = tf.data.Dataset.from_tensor_slices(batch).repeat(2).batch(64).map(transform.transform)
    step = tf.function(kind([0, 1], COLS, seed=0).transform, jit_compile=True)
    for pair in list(stream), [step(batch), step(batch)]:
        hits = [np.array([result[n] != batch[n] for n in COLS]) for result in pair]
        assert (hits[0].sum(0) == 1).all()
        assert (hits[0] != hits[1]).any()


def test_dtypes_are_kept_or_made_nullable():
    frame = mixed()
    everything = [0] * 8 + [1]
    shuffled = ShuffleNoise(everything, list(frame), seed=0).transform(frame)
    assert shuffled.dtypes.equals(frame.dtypes)
    assert shuffled.index.equals(frame.index)
    assert (shuffled["int"].to_numpy() != frame["int"].to_numpy()).all()
    assert set(shuffled["int"]) <= set(frame["int"])
    dropped = FeatureDropout(everything, list(frame)).transform(frame)
    assert dropped.isna().all().all()
    assert dict(dropped.dtypes) == dict(frame.dtypes) | {
        "int": pd.Int64Dtype(),
        "bool": pd.BooleanDtype(),
    }


def test_drop_values_keep_their_own_types():
    names, values = ["int", "text", "category", "float"], [-1, "none", "other", 0.5]
    result = FeatureDropout([0] * 4 + [1], names, drop_values=values).transform(mixed())
    assert result[names].iloc[0].tolist() == values
    assert [str(kind) for kind in result[names].dtypes] == [
        "int64",
        "object",
        "category",
        "float32",
    ]
    arrays = {"text": np.array(["a"]), "int": np.array([3])}
    result = FeatureDropout([0, 0, 1], list(arrays), drop_values=["longer", 0.5]).transform(arrays)
    assert (result["text"][0], result["int"][0]) == ("longer", 0.5)


def test_tensors_get_their_own_missing_values():
    batch = {"text": tf.constant(["a"]), "int": tf.constant([3])}
    result = FeatureDropout([0, 0, 1], list(batch)).transform(batch)
    assert result["text"][0] == b""
    assert np.isnan(result["int"][0])


def test_each_column_has_its_own_donors():
    result = ShuffleNoise([0, 0, 1], ["a", "b"], seed=0).transform(
        dict.fromkeys("ab", np.arange(500))
    )
    assert (result["a"] != result["b"]).mean() > 0.95


def test_data_fork_changes_one_branch():
    branch = pd.DataFrame({"a": [1.0, 2.0]})
    dropout = FeatureDropout([0, 1], ["a"], data_fork="x")
    frame = dropout.transform(pd.concat({"x": branch, "y": branch}, axis=1))
    assert frame["x"]["a"].isna().all()
    assert frame["y"].equals(branch)
    nested = dropout.transform(dict.fromkeys("xy", {"a": np.ones(2)}))
    assert np.isnan(nested["x"]["a"]).all()
    assert (nested["y"]["a"] == 1).all()


def test_a_chain_applies_its_transforms_in_order():
    chain = (
        FeatureDropout([0, 1], ["a"], drop_values=5.0) | Jitter([0, 1], ["a"]) | BatchTransformer()
    )
    assert (np.floor(chain.transform({"a": np.zeros(9)})["a"]) == 6).all()


@pytest.mark.parametrize(
    "arguments, named",
    [
        ({"n_probs": [1]}, "n_probs"),
        ({"n_probs": [0.2] * 5}, "n_probs"),
        ({"n_probs": [0.5, 0.502]}, "n_probs"),
        ({"n_probs": [1.5, -0.5]}, "n_probs"),
        ({"n_probs": "half"}, "n_probs"),
        ({"cols": "abc"}, "cols"),
        ({"cols": ["a", "a"]}, "cols"),
        ({"col_probs": [1, 1]}, "col_probs"),
        ({"col_probs": [1, -1, 1]}, "col_probs"),
        ({"n_probs": [0, 0, 1], "col_probs": [1, 0, 0]}, "col_probs"),
        ({"drop_values": [1, 2]}, "drop_values"),
    ],
)
def test_bad_arguments_are_named(arguments, named):
    with pytest.raises(ValueError, match=named):
        FeatureDropout(**{"n_probs": [0.5, 0.5], "cols": COLS} | arguments)
