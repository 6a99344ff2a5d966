"""ADF, compared with statsmodels on real series, and on degenerate input."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import streamts as st
from tests.oracles.stationarity import run_adfuller


def assert_adf_agrees(operator, x, ends):
    actual = operator.update_many(x)._asdict()
    for end in ends:
        for name, value in run_adfuller(operator, x[end - operator.window : end]).items():
            assert actual[name][end - 1] == pytest.approx(value, rel=1e-8, abs=1e-10), (name, end)


@pytest.mark.parametrize("trend", ["n", "c", "ct"])
@pytest.mark.parametrize("lags", ["aic", "bic", 4])
def test_adf_equals_statsmodels(real_series, trend, lags):
    assert_adf_agrees(st.ADF(500, lags, trend), real_series, range(500, 4000, 293))


def test_adf_of_bitcoin_matches_reference_values(data):
    prices = np.log(pd.read_csv(data / "daily/BTC-USD.csv")["Close"])
    result = st.ADF(365).update_many(prices)
    assert result.stat[-1] == pytest.approx(-0.243867, abs=1e-6)
    assert (round(result.pvalue[-1], 4), result.lags[-1]) == (0.9331, 0)


def test_adf_stays_accurate_over_long_random_walk():
    walk = 1e8 + np.random.default_rng(0).normal(size=100_000).cumsum()
    assert_adf_agrees(st.ADF(500, 4), walk, range(500, 100_001, 4975))


def test_adf_pvalue_saturates_at_zero_and_one():
    rng = np.random.default_rng(1)
    explosive, oscillating = (lfilter([1], [1, -a], rng.normal(size=400)) for a in (1.02, -0.9))
    assert st.ADF(400, 0).update_many(explosive).pvalue[-1] == 1.0
    assert st.ADF(400, 0).update_many(oscillating).pvalue[-1] == 0.0


@pytest.mark.parametrize("trend", ["n", "c", "ct"])
@pytest.mark.parametrize("lags", ["aic", 0, 3])
@pytest.mark.parametrize(("slope", "level"), [(0, 0), (0, 100.1), (3, 7), (0.1, -50), (1e-3, 6e4)])
def test_constant_or_linear_window_is_degenerate(trend, lags, slope, level):
    test = st.ADF(100, lags, trend)
    result = test.update_many(slope * np.arange(1000) + level)
    assert np.isnan(result).all()
    assert test.status == "degenerate"


def test_rejects_window_too_short_for_lags():
    with pytest.raises(ValueError, match="window must be at least 22 for 9 lags"):
        st.ADF(12, lags=9)
    test = st.ADF(200, lags=2)
    test.update_many(range(5))
    assert test.status == "warming"


def test_five_percent_critical_value():
    result = st.ADF(500, 0).update_many(np.random.default_rng(2).normal(size=500))
    assert result.critical_5[-1] == pytest.approx(-2.87, abs=0.005)
