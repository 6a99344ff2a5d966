import numpy as np
import pandas as pd
import pytest
from statsmodels.tsa.stattools import grangercausalitytests

import streamts as st


def assert_equals_statsmodels(x, y, window, lags):
    result = st.GrangerCausality(window, lags).update_many(x, y)
    tests = grangercausalitytests(np.column_stack([y, x])[-window:], [lags])
    stat, pvalue, *_ = tests[lags][0]["ssr_ftest"]
    assert (result.stat[-1], result.pvalue[-1]) == pytest.approx((stat, pvalue), rel=1e-8, abs=0)


@pytest.mark.parametrize(("window", "lags"), [(5, 1), (32, 10), (200, 2), (20_000, 5), (900, 41)])
@pytest.mark.parametrize("coupling", [0.0, 0.2])
def test_equals_statsmodels(window, lags, coupling):
    x, noise = np.random.default_rng(window).normal(size=(2, window + 37))
    assert_equals_statsmodels(x, coupling * np.roll(x, 1) + noise, window, lags)


def test_equals_statsmodels_on_daily_closes(data):
    btc, eth = (
        np.log(pd.read_csv(data / f"daily/{name}-USD.csv").iloc[-900:, -1].to_numpy())
        for name in ("BTC", "ETH")
    )
    assert_equals_statsmodels(btc, eth, 365, 4)
    assert_equals_statsmodels(np.diff(eth), np.diff(btc), 365, 3)


def test_ignores_the_scale_of_each_input():
    x, y = np.random.default_rng(0).normal(size=(2, 60))
    expected = st.GrangerCausality(50, 2).update_many(x, y).stat
    actual = st.GrangerCausality(50, 2).update_many(x * 1e15, y * 1e-15).stat
    np.testing.assert_allclose(actual, expected, rtol=1e-9)


def test_constant_linear_and_exact_inputs_are_degenerate():
    noise, line = np.random.default_rng(0).normal(size=60), 7 + 0.1 * np.arange(60)
    for x, y in (np.ones(60), noise), (noise, line), (noise, np.roll(noise, 1)):
        operator = st.GrangerCausality(50, 2)
        operator.update_many(x, y)
        assert operator.status == "degenerate"


def test_rejects_a_window_that_is_too_short():
    with pytest.raises(st.ArgumentError, match="window must be at least 32 rows"):
        st.GrangerCausality(31, 10)
