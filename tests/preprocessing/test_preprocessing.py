import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
from helpers import examples, shop
from hypothesis import given, settings
from hypothesis import strategies as st

from tabrail.modules import FeatureDropout, ShuffleNoise
from tabrail.modules.augmentation.base import BaseRandomCellTransform
from tabrail.modules.dataset import storage
from tabrail.modules.errors import InputError
from tabrail.modules.preprocessing import numbers
from tabrail.modules.preprocessing.applying import transform
from tabrail.modules.preprocessing.encoded import as_matrix
from tabrail.modules.preprocessing.fitting import encode_batch as apply
from tabrail.modules.preprocessing.fitting import fit, load_graph
from tabrail.modules.preprocessing.noise import augment_cells
from tabrail.modules.preprocessing.own_graph import LoadedGraph
from tabrail.modules.preprocessing.plan import Plan
from tabrail.modules.settings.augmentation import TransformSettings
from tabrail.modules.settings.learning import NoiseRates
from tabrail.modules.support.parallel import Beam
from tabrail.pipeline import Config

AGES = [35, 45, 23, 55, 65, 27, 33]
GAPS = [1, 2, None, 3, 10, None, 4]
JOBS = ["clerk", "clerk", "clerk", "cook", "cook", "pilot", None]
DEVIATION = np.std(AGES)

# Options, the cells of `train`, and each output that they must give.
WORKED = {
    "min_max": ({"scale": "min_max"}, AGES, {"min_max": [0.29, 0.52, 0, 0.76, 1, 0.10, 0.24]}),
    "z_score": ({"scale": "z_score"}, AGES, {"z_score": (AGES - np.mean(AGES)) / DEVIATION}),
    "log": (
        {"log": True, "scale": "min_max"},
        [0, 9, 99, 999, 0, 0, 0],
        {"min_max": [0, 1 / 3, 2 / 3, 1, 0, 0, 0]},
    ),
    "clip": (
        {"clip": [30, 50], "scale": "min_max"},
        AGES,
        {"min_max": [0.25, 0.75, 0, 1, 1, 0, 0.15]},
    ),
    "quantiles": (
        {"clip_quantiles": [0.25, 0.75], "scale": "min_max"},
        AGES,
        {"min_max": np.array([8, 18, 0, 28, 28, 0, 6]) / 28},
    ),
    "boundaries": ({"buckets": [30, 45]}, AGES, {"bucket": [1, 2, 0, 2, 2, 0, 1]}),
    "halves": ({"buckets": 2}, AGES, {"bucket": [0, 1, 0, 1, 1, 0, 0]}),
    "flag": (
        {"missing_flag": True},
        GAPS,
        {"missing": [0, 0, 1, 0, 0, 1, 0], "position": [0, 1, -1, 2, 4, -1, 3]},
    ),
    "fill": ({"fill": 0, "scale": "min_max"}, GAPS, {"min_max": [0.1, 0.2, 0, 0.3, 1, 0, 0.4]}),
    "mean": ({"fill": "mean"}, GAPS, {"position": [0, 1, 3, 2, 4, 3, 3]}),
    "median": ({"fill": "median"}, GAPS, {"position": [0, 1, 2, 2, 4, 2, 3]}),
    "codes": ({}, [17031081400 + n for n in range(7)], {"position": range(7)}),
    "vocabulary": ({}, JOBS, {"category": [2, 2, 2, 3, 3, 1, 0]}),
    "top_k": ({"top_k": 1}, JOBS, {"category": [2, 2, 2, 1, 1, 1, 0]}),
    "oov": ({"oov_buckets": 5, "min_count": 1}, JOBS, {"category": [6, 6, 6, 7, 7, 8, 0]}),
    "one_hot": (
        {"encoding": "one_hot", "top_k": 2},
        JOBS,
        {"one_hot": np.eye(4)[[2, 2, 2, 3, 3, 1, 0]]},
    ),
    "levels": ({"levels": ["cook", "pilot", "clerk"]}, JOBS, {"level": [2, 2, 2, 0, 0, 1, -1]}),
}
OTHERS = {
    "hashed": ({"encoding": "hash", "hash_buckets": 50}, JOBS),
    "prose": (
        {"encoding": "words", "words": 3},
        ["red, red wine!", "wine", "a b c d e", None, "", "...", "été"],
    ),
}


def cells(values):
    return pa.array(values, pa.string() if isinstance(values[0], str) else pa.float64())


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graph")
    cases = WORKED | OTHERS
    batch = pa.record_batch({name: cells(case[1]) for name, case in cases.items()})
    plan = Plan(
        kinds={f.name: "text" if f.type == pa.string() else "number" for f in batch.schema},
        options={name: case[0] for name, case in cases.items()},
        crosses=[{"columns": ["vocabulary", "boundaries"]}],
    )
    storage.write(f"{folder}/train", batch)
    fit([f"{folder}/train"], plan, None, f"{folder}/graph", Beam([], f"{folder}/scratch"))
    graph = load_graph(f"{folder}/graph")

    def encode(graph=graph, **changed):
        given = {name: cells(changed[name]) if name in changed else batch[name] for name in cases}
        return apply(graph, pa.record_batch(given)).to_pydict()

    encode.folder = f"{folder}/graph"
    return encode


def test_the_graph_that_tf_transform_loads_gives_the_same_features(fitted):
    new = {"flag": [1.5, 7, -9, 99, None, 2, 2], "oov": [f"new {n}" for n in range(7)]}
    assert fitted(LoadedGraph(fitted.folder), **new) == fitted(**new)


@pytest.mark.parametrize("name", WORKED)
def test_worked_answers(fitted, name):
    for part, expected in WORKED[name][2].items():
        np.testing.assert_allclose(fitted()[f"{name}.{part}"], expected, atol=0.005)


def test_new_values_are_interpolated_clamped_or_hashed(fitted):
    found = fitted(flag=[1.5, 7, -9, 99, 2, 2, np.inf], oov=[f"new {n}" for n in range(7)])
    assert found["flag.position"] == [0.5, 3.5, 0, 4, 1, 1, -1]
    assert len(set(found["oov.category"])) > 1
    assert set(found["oov.category"]) <= {1, 2, 3, 4, 5}


def test_hashes_words_and_crosses(fitted):
    found = fitted()

    def slot(text, buckets):
        return 1 + int(tf.strings.to_hash_bucket_fast(text, buckets))

    assert found["hashed.hash"] == [slot(job, 50) if job else 0 for job in JOBS]
    red, wine, a, b, c, summer = (
        slot(word, 2048) for word in ["red", "wine", "a", "b", "c", "été"]
    )
    assert found["prose.words"] == [
        [red, red, wine],
        [wine, 0, 0],
        [a, b, c],
        *[[0, 0, 0]] * 3,
        [summer, 0, 0],
    ]
    assert pd.factorize(np.array(found["vocabulary_boundaries.cross"]))[0].tolist() == [
        0,
        1,
        2,
        3,
        3,
        4,
        5,
    ]


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(-5 * 10**9, 9 * 10**9))
def test_dates_are_split_into_their_parts(seconds):
    time = pd.Timestamp(seconds, unit="s")
    parts = [float(part[0]) for part in numbers.split_times(tf.constant([seconds], tf.float64))]
    assert parts[:4] == [time.hour, time.weekday(), time.day - 1, time.month - 1]
    assert parts[4] * 365 / 121 == pytest.approx(time.dayofyear - 1, abs=1.01)


def transformed(folder, **given):
    table, splits = examples(shop(600), folder / "raw", label="bought")
    config = Config(**given)
    paths = {
        split: [str(folder / f"raw/Split-{split}/00000.parquet")] for split in ("train", "eval")
    }
    beam, graph = Beam([], f"{folder}/scratch"), f"{folder}/graph"
    encoding = transform(paths, table, config, graph, f"{folder}/encoded", beam)
    return encoding, load_graph(graph), next(storage.read(paths["train"][0])), splits


def test_for_one_mask_fresh_noise_and_copies_give_the_same_features(tmp_path):
    steps = [
        {"kind": "ShuffleNoise", "n_probs": [0.3, 0.4, 0.3]},
        {"kind": "FeatureDropout", "n_probs": [0.5, 0.5], "cols": ["day", "NOTE", "tract"]},
        {
            "kind": "FeatureDropout",
            "n_probs": [0.5, 0.5],
            "cols": ["class", "net pay, yearly"],
            "drop_values": ["Second", 2500],
        },
    ]
    encoding, graph, train, _ = transformed(tmp_path, augmentation={"transforms": steps})
    raw, given = train.select(list(encoding.plan.kinds)), encoding.augmentation
    clean = as_matrix(apply(graph, raw), encoding.features)
    copy, swapped = augment_cells(raw, given.transforms, given, np.random.default_rng(5))
    fresh, also_swapped = encoding.noise(clean, given, np.random.default_rng(5))
    np.testing.assert_array_equal(fresh, as_matrix(apply(graph, copy), encoding.features))
    assert (fresh != clean).any(1).mean() > 0.8
    assert len(pd.read_parquet(tmp_path / "encoded/Split-train")) == len(train)

    rates = given.model_copy(update={"rows": 0.5, "dropout": 0.2, "swap": 0})
    blanked, marked = encoding.noise.model_copy(update={"steps": []})(
        np.tile(clean, (20, 1)), rates, np.random.default_rng(0)
    )
    assert not marked.any()
    assert np.mean(swapped == also_swapped) > 0.95
    assert not (also_swapped > swapped).any()
    day = encoding.noise.places["day"]
    assert (
        (blanked[:, day] == -1).all(1).mean()
        == (blanked[:, day] == -1).any(1).mean()
        == pytest.approx(0.1, abs=0.01)
    )


def test_copies_leave_the_label_and_eval_untouched_and_replace_fresh_noise(tmp_path):
    encoding, graph, train, splits = transformed(tmp_path, augmentation={"copies": 2})
    assert encoding.noise is None
    assert encoding.train_rows == len(train)
    clean, *copies = map(pd.read_parquet, sorted((tmp_path / "encoded/Split-train").iterdir()))
    for copy in copies:
        assert copy["bought"].equals(splits["train"]["bought"])
        assert 0.1 < (copy["class.category"] != clean["class.category"]).mean() < 0.5
    raw_eval = pa.record_batch(splits["eval"]).select(list(encoding.plan.kinds))
    written = next(storage.read(str(tmp_path / "encoded/Split-eval/00000-000.parquet")))
    features = [f for f in encoding.features if not f.answers]  # Those are out of fold in `eval`.
    np.testing.assert_array_equal(
        *(as_matrix(b, features) for b in (written, apply(graph, raw_eval)))
    )


class Doubling(BaseRandomCellTransform):
    def replacement(self, name, column, backend):
        return column * 2


@pytest.mark.parametrize(
    "kind, options, wrong",
    [
        ("ShuffleNoise", {}, True),
        (f"{__name__}.Doubling", {}, True),
        ("FeatureDropout", {}, False),
        ("FeatureDropout", {"drop_values": 5}, False),
    ],
)
def test_a_row_is_marked_as_swapped_only_if_it_was_given_a_wrong_value(kind, options, wrong):
    rows = pa.record_batch({"a": np.arange(400.0), "b": np.arange(400.0)})
    steps = [
        TransformSettings(kind=kind, n_probs=[0.7, 0.3], cols=["a"], **options),
        TransformSettings(kind="FeatureDropout", n_probs=[0.5, 0.5], cols=["b"]),
    ]
    copy, swapped = augment_cells(rows, steps, NoiseRates(), np.random.default_rng(0))
    changed = copy["a"].to_numpy(zero_copy_only=False) != np.arange(400)
    assert 80 < changed.sum() < 160 < copy["b"].null_count
    assert np.array_equal(swapped, changed & wrong)


@pytest.mark.parametrize(
    "given, message",
    [
        ({"columns": {"class": {"log": True}}}, "`log` does not apply to a text column"),
        ({"columns": {"bought": {"log": True}}}, "columns.bought has no effect"),
        ({"columns": {"tract": {"log": True}}, "protected": ["tract"]}, "has no effect"),
        ({"columns": {"class": {"encoding": "hash", "top_k": 5}}}, "`top_k` does not apply"),
        ({"columns": {"day": {"fill": 0}}}, "`fill` does not apply to a datetime"),
        ({"crosses": [{"columns": ["class", "bought"]}]}, "not among the columns"),
        (
            {
                "augmentation": {
                    "transforms": [
                        {"kind": FeatureDropout.__name__, "n_probs": [0, 1], "cols": ["bought"]}
                    ]
                }
            },
            "not among the columns",
        ),
        (
            {
                "augmentation": {
                    "transforms": [{"kind": ShuffleNoise.__name__, "n_probs": [0.5, 0.2]}]
                }
            },
            "n_probs must sum to 1",
        ),
    ],
)
def test_options_that_cannot_apply_are_refused(tmp_path, given, message):
    with pytest.raises(InputError, match=message):
        transformed(tmp_path, **given)
