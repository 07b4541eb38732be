from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorflow_data_validation import StatsOptions
from tensorflow_data_validation.statistics.stats_impl import generate_statistics_in_memory
from tensorflow_metadata.proto.v0.statistics_pb2 import FeatureNameStatistics

from tabrail.modules.dataset import storage
from tabrail.modules.dataset.slices import Axis
from tabrail.modules.support.parallel import Threads
from tabrail.modules.validation.feature_statistics import FeatureStatistics
from tabrail.modules.validation.statistics import compute_sample_statistics, compute_statistics

CELLS = {
    pa.int64(): st.integers(-3, 7),
    pa.float64(): st.floats(-1e6, 1e6).map(lambda x: round(x, 3)),
    pa.string(): st.text("abé ", min_size=1, max_size=2),
}
COLUMNS = st.one_of(
    st.lists(st.none() | cells, min_size=1, max_size=60).map(lambda c, k=kind: pa.array(c, k))
    for kind, cells in CELLS.items()
)


def in_two_parts(column, cut):
    feature = FeatureNameStatistics()
    (FeatureStatistics.of(column[:cut]) + FeatureStatistics.of(column[cut:])).write(feature)
    return feature


@settings(derandomize=True, deadline=None)
@given(COLUMNS, st.integers(0, 60))
def test_they_are_those_of_tfdv_however_the_rows_are_cut(column, cut):
    lists = pa.array([c if c is None else [c] for c in column.to_pylist()], pa.list_(column.type))
    found = generate_statistics_in_memory(pa.record_batch({"x": lists}), StatsOptions())
    ours, (theirs,) = in_two_parts(column, cut), found.datasets[0].features
    assert (ours.type, ours.string_stats) == (theirs.type, theirs.string_stats)
    ours, theirs = ours.num_stats, theirs.num_stats
    assert ours.common_stats == theirs.common_stats
    for field in "mean", "std_dev", "min", "max", "num_zeros":
        assert getattr(ours, field) == pytest.approx(getattr(theirs, field), abs=1e-6)
    values = column.drop_null().to_numpy(zero_copy_only=False)
    for histogram, twin in zip(ours.histograms, theirs.histograms, strict=True):
        assert (histogram.type, len(histogram.buckets)) == (twin.type, len(twin.buckets))
        for top in {bucket.high_value for bucket in histogram.buckets}:
            below = sum(b.sample_count for b in histogram.buckets if b.high_value <= top)
            assert below == pytest.approx((values <= top).sum())
        assert ours.median == np.quantile(values, 0.5, method="inverted_cdf")


def test_moments_stay_exact_where_the_sketch_is_not():
    values = np.random.default_rng(0).lognormal(size=50_000) + 1e9
    found = in_two_parts(pa.array(values), 20_000).num_stats
    assert (found.mean - 1e9, found.std_dev) == pytest.approx((values.mean() - 1e9, values.std()))
    assert found.median - 1e9 == pytest.approx(np.median(values) - 1e9, abs=0.01)


def test_a_slice_has_the_statistics_of_its_rows(tmp_path):
    rng, table = np.random.default_rng(0), SimpleNamespace(kinds=dict.fromkeys("gx"), left_out={})
    rows = pa.record_batch({"g": rng.choice(["a", "b"], 500), "x": rng.integers(9, size=500)})
    paths = [str(tmp_path / f"{start}") for start in range(0, 500, 100)]
    for place, path in enumerate(paths):
        storage.write(path, rows.slice(100 * place, 100))
    found = compute_statistics(
        {"s": paths, "none": []}, table, [(Axis("g", "text"),)], Threads([], "")
    )
    assert [d.name for d in found["s"].datasets] == ["All Examples", "g_a", "g_b"]
    assert [d.num_examples for d in found["none"].datasets] == [0]
    (alone,) = compute_sample_statistics(rows.filter(np.array(rows["g"]) == "b"), table).datasets
    sliced = found["s"].datasets[2]
    assert (sliced.num_examples, sliced.features[0]) == (alone.num_examples, alone.features[0])
    assert sliced.features[1].num_stats.histograms == alone.features[1].num_stats.histograms
