import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorflow_data_validation.utils.quantiles_util import generate_equi_width_histogram

from tabrail.modules.validation.histograms import equal_width

VALUES = st.integers(-3, 7).map(float) | st.floats(-1e6, 1e6).map(lambda x: round(x, 3))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(VALUES, st.integers(0, 50)), min_size=2, max_size=40))
def test_the_buckets_are_those_of_tfdv(points):
    values, counts = np.array(sorted(points), float).T
    arguments = values, 1 + counts.cumsum(), values[0], values[-1], 10, 0
    ours, theirs = (
        np.array([(b.low_value, b.high_value, b.sample_count) for b in make(*arguments).buckets])
        for make in (equal_width, generate_equi_width_histogram)
    )
    assert ours == pytest.approx(theirs, abs=1e-6)
