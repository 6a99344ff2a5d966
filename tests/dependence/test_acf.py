import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.tsa.stattools import acf

import streamts as st


@pytest.mark.parametrize("window", [500, None])
def test_acf_equals_statsmodels(real_series, window):
    actual = st.ACF(40, window).update_many(real_series).acf
    for end in range(500, 4000, 131):
        expected = acf(real_series[end - (window or end) : end], nlags=40)
        assert_allclose(actual[end - 1], expected, atol=1e-10)


def test_acf_band_ignores_missing_rows():
    operator = st.ACF(1)
    operator.update_many([*np.random.default_rng(3).normal(size=99), *[np.nan] * 300])
    assert operator.update(0.5).band == pytest.approx(0.196, abs=1e-4)
