import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from statsmodels.stats.diagnostic import acorr_ljungbox
from statsmodels.tsa import stattools

import streamts as st
from tests.oracles.dependence import compute_cross_corr


def simulate_noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def simulate_lagged_pair(row_count, lag):
    x, noise = simulate_noise(2, row_count)
    return x, 0.8 * np.roll(x, lag) + 0.6 * noise


def test_cross_corr_matches_statsmodels_and_is_symmetric():
    x, y = simulate_lagged_pair(1300, 4)
    corr = st.CrossCorr(20, 500).update_many(x, y).corr[-1]
    swapped = st.CrossCorr(20, 500).update_many(y, x).corr[-1]
    assert corr.argmax() - 20 == 4
    assert_allclose(swapped, corr[::-1], atol=1e-14)
    assert_allclose(corr[20:], stattools.ccf(y[-500:], x[-500:], False, nlags=21), atol=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_cross_corr_matches_oracle_with_consecutive_missing_rows(seed):
    rng = np.random.default_rng(seed)
    max_lag = int(rng.integers(1, 20))
    operator = st.CrossCorr(max_lag, max_lag + int(rng.integers(2, 70)), max_lag + 1)
    inputs = 5 + rng.normal(size=(2, 500))
    for start in rng.integers(500, size=8):
        inputs[rng.integers(2), start : start + rng.choice([1, 3, 20, 60])] = np.nan
    expected, actual = compute_cross_corr(operator, *inputs), operator.update_many(*inputs)
    assert_allclose(actual.corr, expected["corr"], atol=1e-10)
    assert_allclose(actual.band, expected["band"], 1e-12)


def test_cross_corr_gaps_preserve_peak_and_widen_band():
    x, y = simulate_lagged_pair(20_000, 3)
    x[simulate_noise(20_000, seed=1) > 0] = np.nan
    x[-1] = 0
    corr, band = (field[-1] for field in st.CrossCorr(100, 20_000).update_many(x, y))
    assert corr[103] == pytest.approx(0.8, abs=0.04)
    assert band == pytest.approx(1.96 / np.sqrt(20_000 / 4), 0.03)
    assert 0.01 < (abs(corr) > band).mean() < 0.1


def test_corr_matrix_is_nan_only_for_constant_input():
    x, y = simulate_noise(2, 30)
    matrix = st.CorrMatrix(3, 10).update_many(x, np.full(30, 100.1), y)[-1].reshape(3, 3)
    assert_array_equal(np.isnan(matrix), [[0, 1, 0], [1, 1, 1], [0, 1, 0]])
    assert matrix[0, 2] == pytest.approx(np.corrcoef(x[-10:], y[-10:])[0, 1])


def test_btc_eth_correlation_peaks_at_lag_zero(closes):
    returns = np.diff(np.log(closes))
    corr = st.CrossCorr(10, 364).update_many(*returns).corr[-1]
    matrix = st.CorrMatrix(2, 364).update_many(*returns)[-1]
    assert_allclose([corr.max(), corr[10], matrix[1]], 0.864015, atol=5e-7)


@pytest.mark.parametrize(("adjusted", "method"), [(False, "ywm"), (True, "ywadjusted")])
def test_pacf_matches_statsmodels_and_cuts_off_at_ar_order(adjusted, method):
    x = lfilter([1], [1, -0.5, 0.3], simulate_noise(3000))
    pacf, band = (f[-1] for f in st.PACF(25, 2000, adjusted=adjusted).update_many(x))
    assert_allclose(pacf, stattools.pacf(x[-2000:], 25, method), atol=1e-12)
    assert pacf[2] == pytest.approx(-0.3, abs=band)
    assert abs(pacf[3:]).max() < 2 * band


def test_ljung_box_detects_btc_volatility_clustering(closes):
    returns = np.diff(np.log(closes[0]))
    returns_pvalue, absolute_pvalue = (
        st.LjungBox(10).update_many(x).pvalue[-1] for x in (returns, abs(returns))
    )
    assert absolute_pvalue < 0.01 < returns_pvalue


@pytest.mark.parametrize("lags", [1, 2, 7, 499, 500])
def test_ljung_box_ignores_missing_rows_and_is_accurate_for_small_pvalues(lags):
    x = lfilter([1], [1, -0.3], simulate_noise(1500))
    operator = st.LjungBox(lags)
    operator.update_many(np.r_[x[:-1], [np.nan] * 300])
    assert_allclose(operator.update(x[-1]), acorr_ljungbox(x, [lags]).iloc[0], 1e-9)


def test_spectrum_detects_solar_cycle_and_integrates_to_variance(data):
    path = data / "series/sunspots_yearly.csv"
    sunspots = np.loadtxt(path, delimiter=",", skiprows=1, usecols=1)
    spectrum = st.Spectrum(lags=60)
    density, period = (field[-1] for field in spectrum.update_many(sunspots))
    assert 10.5 < period < 11.5
    assert np.trapezoid(density, spectrum.frequencies) == pytest.approx(sunspots.var())


def test_spectrum_period_at_zero_and_nyquist_frequencies():
    assert np.isnan(st.Spectrum(20).update_many(simulate_noise(500).cumsum()).period[-1])
    assert st.Spectrum(20).update_many([1, -1] * 50).period[-1] == 2


@pytest.mark.parametrize("operator_class", [st.PACF, st.LjungBox, st.Autocovariance, st.Spectrum])
def test_constant_window_has_zero_variance_and_undefined_correlations(operator_class):
    operator = operator_class(2, 5)
    operator.update_many([97.3, 101.9, 100.1, 100.1, 100.1, 100.1])
    result = operator.update(100.1)
    if operator_class in (st.PACF, st.LjungBox):
        assert operator.status == "constant"
    else:
        assert_array_equal(result.density if operator_class is st.Spectrum else result, 0)


@pytest.mark.parametrize(
    ("create_operator", "message"),
    [
        (lambda: st.CrossCorr(10, 10), "window must be at least 11"),
        (lambda: st.CrossCorr(3, 10, min_periods=2), "min_periods must be an integer from 4 to 10"),
        (lambda: st.CorrMatrix(1, 10), "inputs must be an integer from 2"),
        (lambda: st.CorrMatrix(500, 100_000), "over the limit"),
        (lambda: st.PACF(9, 9), "window must be at least 10"),
        (lambda: st.LjungBox(3, model_df=3), "model_df must be an integer from 0 to 2"),
        (lambda: st.Spectrum(10**6), "lags must be an integer from 1 to 4,000"),
    ],
)
def test_rejects_invalid_arguments(create_operator, message):
    with pytest.raises(ValueError, match=message):
        create_operator()


def test_corr_matrix_with_duration_window_matches_rolling_corr_across_gaps():
    rng = np.random.default_rng(9)
    x, y = 1e9 + rng.normal(size=(2, 2000))
    x[rng.random(2000) < 0.6] = y[500:700] = np.nan
    matrix = st.CorrMatrix(2, "30s").copy_for_graph(10**9).update_many(x, y)
    pair = st.RollingCorr("30s").copy_for_graph(10**9).update_many(x, y)
    assert np.isfinite(pair).sum() > 600
    np.testing.assert_allclose(matrix[:, 1], pair, atol=1e-12)
