import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from statsmodels.tsa.ar_model import AutoReg, ar_select_order

import streamts as st
from tests.oracles.autoregression import fit_weighted_ar


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("window", [None, 100])
def test_predict_equals_statsmodels(load_series, intercept, window):
    y = load_series("sunspots_yearly")
    model = st.AR(3, intercept=intercept, window=window)
    model.update_many(y)
    y = y[-(window or len(y)) :]
    fit = AutoReg(y, 3, trend="c" if intercept else "n").fit()
    expected, actual = fit.get_prediction(len(y), len(y) + 19), model.predict(20, level=0.8)
    assert_allclose(actual.mean, expected.predicted_mean, rtol=1e-8)
    assert_allclose(np.c_[actual.low, actual.high], expected.conf_int(0.2), rtol=1e-8)


@pytest.mark.parametrize("criterion", ["aic", "bic"])
@pytest.mark.parametrize("intercept", [True, False])
def test_selected_order_matches_statsmodels(criterion, intercept):
    chosen = set()
    for seed, coef in enumerate([[], [], [0.3], [0.5, -0.3], [0.2, 0.1, 0.3], [0, 0, 0, 0.5]] * 3):
        y, trend = st.simulate.arma(200, coef, seed=seed), "c" if intercept else "n"
        actual = st.AR(criterion, max_order=6, intercept=intercept).update_many(y)
        order = len(ar_select_order(y, 6, criterion, trend=trend).ar_lags or [])
        assert actual.order[-1] == order
        if order:
            fit = AutoReg(y, order, trend=trend, hold_back=6).fit()
            assert_allclose(actual.coef[-1], np.pad(fit.params[-order:], (0, 6 - order)), atol=1e-9)
            assert actual.forecast[-1] == pytest.approx(fit.forecast(1)[0], abs=1e-9)
        chosen.add(order)
    assert chosen >= {0, 1, 2, 3, 4}


def test_selected_order_tracks_regime_change():
    y = np.r_[st.simulate.arma(3000, [0.6], seed=0), st.simulate.arma(3000, [0, 0, 0.6], seed=1)]
    assert st.AR("bic", halflife=200).update_many(y).order[[2999, -1]].tolist() == [1, 3]


def test_overflowing_forecast_is_nan():
    model = st.AR(1)
    model.update_many(2.0 ** np.arange(20) + np.resize([0.1, -0.1, 0], 20))
    actual = np.array(model.predict(2000))
    assert np.isfinite(actual[:, 0]).all()
    assert np.isnan(actual[:, -1]).all()


@pytest.mark.parametrize("window", [500, None])
@pytest.mark.parametrize("intercept", [True, False])
def test_ar_equals_statsmodels(real_series, window, intercept):
    actual = st.AR(5, intercept=intercept, window=window).update_many(real_series)
    for end in range(500, 4000, 499):
        fit = AutoReg(real_series[end - (window or end) : end], 5, "c" if intercept else "n").fit()
        assert_allclose(actual.coef[end - 1], fit.params[-5:], atol=1e-8)
        assert actual.sigma[end - 1] ** 2 == pytest.approx(fit.sigma2, rel=1e-8)
        assert actual.forecast[end - 1] == pytest.approx(fit.forecast(1)[0], rel=1e-8)


@pytest.mark.parametrize("level", [0.0, 100.1])
def test_ar_with_halflife_recovers_after_million_constant_rows(level):
    model = st.AR(2, halflife=np.log(0.5) / np.log(0.95))
    varying = level + lfilter([1], [1, -0.5, 0.2], np.random.default_rng(4).normal(size=2000))
    model.update_many(varying)
    flat = model.update_many(np.full(1_000_000, level))
    assert model.status == "constant"
    assert not any(np.isinf(field).any() for field in flat)
    fit = model.update_many(varying)
    for name, value in fit_weighted_ar(model, np.r_[np.full(5000, level), varying]).items():
        assert_allclose(getattr(fit, name)[-1], value, rtol=1e-8)


def test_ar_with_collinear_lags_is_degenerate():
    model = st.AR(3)
    assert np.isnan(model.update_many(np.sin(np.arange(200) / 5)).coef).all()
    assert model.status == "degenerate"
