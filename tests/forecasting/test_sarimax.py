import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.tsa.statespace import sarimax

import streamts as st
from benchmarks.studies.forecasting import MODELS, SarimaProcess, compute_second_half_rmse

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def simulate_series(rows, *terms, seed=0, **named_terms):
    return SarimaProcess(*terms, **named_terms).simulate(rows, seed)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "process",
    [
        SarimaProcess(ma=[0.5, -0.3]),
        SarimaProcess(ar=[1.2, -0.6], ma=[0.4]),
        SarimaProcess(ar=[0.5], ma=[0.3], d=1),
        SarimaProcess(ma=[-0.4], sma=[-0.6], d=1, sd=1, season=12),
        SarimaProcess(ar=[0.7], ma=[0.4], sar=[0.5, -0.3], sma=[0.4], season=7),
    ],
    ids=str,
)
def test_coefficients_converge_to_true_values(process, seed):
    fit = st.SARIMAX(*process.orders).update_many(process.simulate(200_000, seed) + 100)
    assert_allclose(fit.coef[-1], process.coef, atol=0.015)
    assert fit.sigma[-1] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("name", MODELS)
def test_accuracy_on_real_series(load_series, name):
    # statsmodels is slow on the taxi series, so use the coefficients that it finds in the study.
    fitted = [0.94422233, 0.38004962, -0.94493647] if name == "nyc_taxi" else None
    actual_error, river_error, likelihood_error = compute_second_half_rmse(
        load_series(name), *MODELS[name], fitted
    )
    assert actual_error <= 1.02 * river_error
    assert actual_error <= 1.10 * likelihood_error


@pytest.mark.parametrize("trailing_gap", [0, 9])
@pytest.mark.parametrize("d", [0, 1])
def test_predict_equals_a_kalman_filter_with_the_same_coefficients(d, trailing_gap):
    """The series has a gap near its end, so this also checks the corrections after a gap."""
    x = np.random.default_rng(1).normal(5, 1, (50_030, 2))
    y = simulate_series(50_000, [0.6], [0.3], [0.2], [-0.5], d, d, 4) + x[:50_000] @ [2, -3] + 10
    y[49_999 - trailing_gap - 6 : 49_999 - trailing_gap] = y[50_000 - trailing_gap :] = np.nan
    model = st.SARIMAX((1, d, 1), (1, d, 1, 4), exog=2)
    fit = model.update_many(y, *x[:50_000].T)
    coef, intercept, sigma = (f[-1 - trailing_gap] for f in (fit.coef, fit.intercept, fit.sigma))
    reference = sarimax.SARIMAX(
        y[-300:], x[49_700:50_000], (1, d, 1), (1, d, 1, 4), "n" if d else "c"
    )
    parameters = [*([] if d else [intercept]), *coef[4:], *coef[:4], sigma**2]
    expected = reference.filter(parameters).get_forecast(30, exog=x[50_000:])
    actual = model.predict(30, x[50_000:])
    assert_allclose(actual.mean, expected.predicted_mean, rtol=0, atol=0.02)


@pytest.mark.parametrize("gap", [0, 11])
def test_intervals_equal_statsmodels(gap):
    y = simulate_series(5000, [0.6], [0.3], [], [-0.5], 1, 1, 4)
    model = st.SARIMAX((1, 1, 1), (0, 1, 1, 4))
    fit = model.update_many(y)
    model.skip(gap)
    reference = sarimax.SARIMAX(np.r_[y[-300:], [np.nan] * gap], None, (1, 1, 1), (0, 1, 1, 4))
    expected = reference.filter([*fit.coef[-1], fit.sigma[-1] ** 2]).get_forecast(30)
    actual = model.predict(30)
    assert_allclose(actual.high - actual.low, np.ptp(expected.conf_int(), axis=1), rtol=1e-8)


@pytest.mark.parametrize("missing", [0, 0.05])
def test_estimates_arma_terms_with_dominant_exogenous_input(missing):
    rng = np.random.default_rng(1)
    x = rng.normal(1e3, 1, 30_000)
    y = simulate_series(30_000, [0.7], [], [], [-0.6], sd=1, season=12) + 1e4 * x
    y[:-1][rng.random(y.size - 1) < missing] = np.nan
    fit = st.SARIMAX((1, 0, 0), (0, 1, 1, 12), exog=1).update_many(y, x)
    assert_allclose(fit.coef[-1], [0.7, -0.6, 1e4], rtol=0, atol=0.03)


@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize("lag", [0, 1])
def test_row_intervals_account_for_unknown_future_inputs(lag, adaptive):
    x = np.random.default_rng(1).normal(size=20_000)
    y = simulate_series(20_000, [0.5]) + 5 * np.roll(x, lag)
    model = st.SARIMAX((1, 0, 0), exog=1, exog_lag=lag, adaptive=adaptive)
    fit = model.update_many(y, x)
    scores = st.Score().update_many(y, fit)
    assert scores.coverage[-1] == pytest.approx(0.95, abs=0.015)
    assert scores.rmse[-1] == pytest.approx(1 if lag else np.sqrt(51), rel=0.03)
    unchanged = model.predict(3, [x[-1]] * (3 - lag))
    assert unchanged.mean[0] == pytest.approx(fit.forecast[-1])
    assert unchanged.high[0] - unchanged.mean[0] == pytest.approx(1.96, rel=0.2)
    raised = model.predict(3, [x[-1] + 1] * (3 - lag))
    assert_allclose(raised.mean - unchanged.mean, [0 if lag else 5, 5, 5], atol=0.05)


def test_halflife_tracks_regime_change():
    y = np.r_[simulate_series(5000, [0.7], [0.4]), simulate_series(5000, [-0.5], [-0.3], seed=1)]
    fit = st.SARIMAX((1, 0, 1), halflife=400).update_many(y)
    assert_allclose(fit.coef[[4999, -1]], [[0.7, 0.4], [-0.5, -0.3]], atol=0.1)


@pytest.mark.parametrize("level", [0.0, 100.1])
def test_constant_input_causes_no_covariance_windup(level):
    y = (
        np.r_[simulate_series(500, [0.5]), np.zeros(50_000), simulate_series(3000, [0.5], [0.4])]
        + level
    )
    fit = st.SARIMAX((1, 0, 1), halflife=200).update_many(y)
    assert np.abs(fit.residual[10:]).max() < 8
    assert_allclose(fit.coef[-1], [0.5, 0.4], atol=0.15)


def test_constant_exogenous_input_keeps_its_coefficient():
    x = np.random.default_rng(1).normal(size=50_000)
    x[2000:49_000] = 3.0
    fit = st.SARIMAX((1, 0, 1), exog=1, halflife=100).update_many(
        simulate_series(50_000, [0.7]) + 2 * x, x
    )
    assert np.abs(fit.residual[100:]).max() < 8


def generate_extreme_series(rng, rows=1500):
    t, noise = np.arange(rows), rng.normal(size=rows)
    yield np.diff(noise, 2, prepend=[0, 0])  # its MA roots are on the unit circle
    yield 1.2**t
    yield (-1.0) ** t * 1e140
    yield t**3.0
    yield rng.standard_cauchy(rows) ** 5
    yield noise * 10.0 ** rng.integers(-140, 140, rows)
    yield np.where(rng.random(rows) < 0.9, np.nan, noise)
    yield np.where(t % 500 < 400, 0.0, noise * 1e-150)


@pytest.mark.parametrize("halflife", [None, 0.5, 30])
@pytest.mark.parametrize("differences", [0, 1, 3])
def test_model_stays_invertible_and_finite(differences, halflife):
    rng = np.random.default_rng(differences)
    for y, x in zip(
        generate_extreme_series(rng), reversed(list(generate_extreme_series(rng))), strict=True
    ):
        model = st.SARIMAX((2, differences, 3), (1, differences, 2, 4), 1, halflife)
        fit = model.update_many(y, x)
        assert not any(np.isinf(field).any() for field in (*fit, *model.predict(50, np.ones(50))))
        for coef in fit.coef[np.isfinite(fit.forecast)][::29]:
            for part in -coef[:2], coef[2:5], -coef[5:6], coef[6:8]:
                assert np.abs(np.roots([1, *part])).max() < 1
        after = model.update_many(*rng.normal(size=(2, 100)))
        assert np.isfinite(after.forecast[-50:]).any()


def test_periodic_series_is_forecast_exactly():
    model = st.SARIMAX((1, 0, 1), (0, 1, 1, 3))
    model.update_many([10, 20, 40] * 30)
    assert model.predict(6).mean.tolist() == [10, 20, 40, 10, 20, 40]
    model.skip(3 * 10**14 + 1)
    assert model.predict(3).mean.tolist() == [20, 40, 10]
    assert model.update(20).forecast == 40


def test_forecast_matches_differencing_recursion():
    model = st.SARIMAX((0, 1, 0), (0, 1, 0, 3))
    y = [10, 20, 40] * 5 + [10, 26]
    model.update_many(y)
    for _ in range(7):
        y.append(y[-1] + y[-3] - y[-4])
    assert model.predict(7).mean.tolist() == y[-7:]


def test_fits_series_with_always_missing_phases():
    y = np.resize([5.0, 7, 6, 9, 4, np.nan, np.nan], 1400) + 0.1 * simulate_series(1400)
    fit = st.SARIMAX((0, 1, 1), (0, 1, 1, 7)).update_many(y)
    assert np.nanstd(fit.residual[700:]) < 0.13
