import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from statsmodels.tsa import stattools
from statsmodels.tsa.ar_model import AutoReg

import streamts as st
from tests.oracles.stationarity import run_engle_granger

SHOCKS = np.random.default_rng(0).normal(size=(2, 12_000))
SERIES = {
    "noise": SHOCKS[0],
    "walk": SHOCKS[0].cumsum(),
    "overdifferenced": np.diff(SHOCKS[0], 2),  # needs more lags than are tracked
    "steep line": SHOCKS[0] + 1e3 * np.arange(12_000),
    "gentle line": SHOCKS[0] + 0.05 * np.arange(12_000),
    "spikes": SHOCKS[0] + 1e9 * (SHOCKS[1] > 3),
}


@pytest.mark.filterwarnings("ignore:The test statistic")
@pytest.mark.parametrize("name", SERIES)
@pytest.mark.parametrize(
    "arguments",
    [(500, "auto", "c"), (500, "auto", "ct"), (5000, "auto", "c"), (1500, 1200, "c"), (4, 3, "c")],
)
def test_kpss_equals_statsmodels(name, arguments):
    window, lags, trend = arguments
    x = SERIES[name][: 2 * window + 1000]
    result = np.array(st.KPSS(*arguments).update_many(x))
    # Removing the trend leaves the statistic unchanged, and avoids rounding errors in statsmodels.
    if (name, trend) == ("steep line", "ct"):
        x = x - 1e3 * np.arange(x.size)
    for end in np.linspace(window, x.size, 12, dtype=int):
        expected = stattools.kpss(
            x[end - window : end] - x[end - 1], trend, lags, result_object=True
        )
        assert_allclose(
            result[:, end - 1], [expected.statistic, expected.pvalue, expected.lags], 1e-8
        )


@pytest.mark.parametrize(("trend", "slope"), [("c", 0), ("ct", 0), ("ct", 0.1)])
@pytest.mark.parametrize("level", [0, 2e9])
def test_kpss_of_an_exact_fit_is_degenerate(trend, slope, level):
    test = st.KPSS(50, trend=trend)
    assert np.isnan(test.update_many(level + slope * np.arange(200)).stat).all()
    assert test.status == "degenerate"


@pytest.mark.parametrize("lags", [0, 4, "aic", "bic"])
@pytest.mark.parametrize("persistence", [0.9, 1.0])
def test_cointegration_equals_statsmodels(lags, persistence):
    x = 60_000 + 50 * SHOCKS[0, :1500].cumsum()
    y = 0.05 * x + lfilter([0.3, 0.2], [1, -persistence], SHOCKS[1, :1500])
    test = st.Cointegration(500, lags)
    result = test.update_many(y, x)
    for end in 500, 983, 1500:
        for name, value in run_engle_granger(test, y[end - 500 : end], x[end - 500 : end]).items():
            assert_allclose(getattr(result, name)[end - 1], value, 1e-8, err_msg=name)


def test_cointegration_recovers_hedge_ratio_and_half_life():
    x = SHOCKS[0].cumsum()
    y = 7 - 3 * x + lfilter([1], [1, -(0.5**0.1)], SHOCKS[1])
    result = st.Cointegration(x.size, lags=1).update_many(y, x)
    assert result.pvalue[-1] < 1e-6
    assert result.hedge_ratio[-1] == pytest.approx(-3, abs=0.02)
    assert result.half_life[-1] == pytest.approx(10, abs=1.5)


def test_cointegration_critical_value_is_below_adf():
    y, x = SHOCKS[:, :500].cumsum(axis=1)
    fitted, fixed = st.Cointegration(500, 0).update_many(y, x), st.ADF(500, 0).update_many(y - x)
    assert_allclose([fitted.critical_5[-1], fixed.critical_5[-1]], [-3.35, -2.87], atol=0.005)


@pytest.mark.parametrize(("hedge", "x_scale"), [(3, 1), (0, 1), (1, 0)])
def test_exact_linear_relation_or_constant_input_is_degenerate(hedge, x_scale):
    x = 1e6 + SHOCKS[0, :300].cumsum()
    test = st.Cointegration(100, 1)
    assert np.isnan(test.update_many(hedge * x + 7, x_scale * x + 0.1)).all()
    assert test.status == "degenerate"


def test_state_of_thousand_pairs_is_under_fifty_megabytes():
    assert 1000 * st.Cointegration(500, lags=1).state.words.nbytes < 50e6


def test_ar_roots_equal_statsmodels():
    x = lfilter([1], [1, -1.3, 0.7], SHOCKS[0, :500])
    roots, stationary = st.ar_roots(st.AR(3).update_many(x).coef[-1])
    assert_allclose(np.sort_complex(roots), np.sort_complex(AutoReg(x, 3).fit().roots), 1e-8)
    assert stationary


@pytest.mark.parametrize("coef", [[1], [-1], [2, -1], [3, -3, 1], [0, 0, 0, 1], [0.5, 0.6]])
def test_root_on_or_inside_unit_circle_is_not_stationary(coef):
    assert not st.ar_roots(coef).stationary


def test_trailing_zero_coefficients_add_no_roots():
    assert st.ar_roots([0.25, 0]).roots.tolist() == [4]
    assert st.ar_roots([0]).stationary


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: st.KPSS(10, lags=10), "lags must be an integer from 0 to 9"),
        (lambda: st.KPSS(10, trend="n"), "trend must be one of 'c', 'ct'"),
        (lambda: st.Cointegration(12, lags=9), "window must be at least 21"),
        (lambda: st.ar_roots([np.nan]), "coef has a missing value"),
    ],
)
def test_rejects_invalid_arguments(invalid_call, message):
    with pytest.raises(ValueError, match=message):
        invalid_call()
