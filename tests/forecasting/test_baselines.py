import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import signal
from scipy.stats import norm

import streamts as st

Z = norm.ppf(0.975)


@pytest.mark.parametrize(
    ("model", "design"),
    [
        (st.Mean(), lambda t: np.ones((len(t), 1))),
        (st.LinearTrend(), sm.add_constant),
        (st.SeasonalMean(12), lambda t: np.eye(12)[t % 12]),
    ],
    ids=["mean", "trend", "seasonal"],
)
def test_regression_baselines_equal_least_squares(model, design, load_series):
    y = load_series("airline-passengers")
    y[[5, 40, 41, 143]] = np.nan
    sigma = model.update_many(y).sigma[-2]
    fit = sm.OLS(y, design(np.arange(144)), missing="drop").fit()
    expected, actual = fit.get_prediction(design(np.arange(144, 174))), model.predict(30)
    assert sigma == pytest.approx(np.sqrt(fit.ssr / fit.nobs), rel=1e-10)
    assert_allclose(actual.mean, expected.predicted_mean, rtol=1e-10)
    assert_allclose(actual.high - actual.mean, Z * expected.se_obs, rtol=1e-10)
    assert_allclose(actual.mean - actual.low, Z * expected.se_obs, rtol=1e-10)


@pytest.mark.parametrize(("model", "season"), [(st.Naive(), 1), (st.SeasonalNaive(12), 12)])
def test_random_walk_interval_scales_with_sqrt_of_horizon(model, season, load_series):
    y = load_series("airline-passengers")
    sigma = np.sqrt(np.mean((y[season:] - y[:-season]) ** 2))
    assert model.update_many(y).sigma[-1] == pytest.approx(sigma)
    actual = model.predict(30)
    assert_allclose(actual.mean, np.resize(y[-season:], 30))
    assert_allclose(actual.high - actual.mean, Z * sigma * np.sqrt(np.arange(30) // season + 1))


def test_detrend_matches_scipy(load_series):
    y = load_series("sunspots_yearly")
    expected = [signal.detrend(y[:end])[-1] for end in range(2, len(y) + 1)]
    assert_allclose(st.Detrend().update_many(y)[1:], expected, atol=1e-9)


@pytest.mark.parametrize("halflife", [None, 10])
def test_decompose_recovers_trend_and_seasonality_across_gaps(halflife):
    t = np.arange(300)
    trend, seasonal = 1e6 + 0.25 * t, np.resize([3.0, -1, -4, 2], 300)
    y = trend + seasonal
    y[50:57] = y[100:203] = np.nan
    parts, is_defined = st.Decompose(4, halflife).update_many(y), np.isfinite(y) & (t >= 4)
    assert_allclose(parts.trend[is_defined], trend[is_defined], rtol=1e-13)
    assert_allclose(parts.seasonal[is_defined], seasonal[is_defined], atol=1e-9)
    assert_allclose(parts.remainder[is_defined], 0, atol=1e-9)


def test_components_sum_to_input(load_series):
    y = load_series("nyc_taxi")
    assert_allclose(np.sum(st.Decompose(48, halflife=500).update_many(y), axis=0)[48:], y[48:])


@pytest.mark.parametrize("model_class", [st.Mean, st.Naive, st.LinearTrend])
def test_first_row_outlier_decays_completely(model_class):
    y = st.simulate.arma(2000, seed=0)
    clean, spiked = (model_class(halflife=5).update_many(np.r_[first, y]) for first in (0.0, 1e30))
    assert_allclose(np.array(spiked)[:, -1], np.array(clean)[:, -1], rtol=1e-9)


def test_unobserved_phase_has_nan_forecast():
    for model in st.SeasonalMean(3), st.SeasonalNaive(3):
        model.update_many([1, None, 3, 2, None, 5])
        assert np.isnan(model.predict(3)).tolist() == [[False, True, False]] * 3
