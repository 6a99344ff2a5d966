import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.tsa.statespace import sarimax

import streamts as st
from benchmarks.studies.forecasting import (
    MISSING_DATA_PROCESSES,
    SarimaProcess,
    compute_second_half_coverage,
    fit_maximum_likelihood,
    mask_random_blocks,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

AIRLINE = SarimaProcess(ma=[-0.4], sma=[-0.6], d=1, sd=1, season=48)
LONG_SEASONS = [
    AIRLINE,
    AIRLINE._replace(season=288),
    SarimaProcess(ar=[0.5], ma=[-0.7], sar=[0.3], sma=[-0.7], d=1, sd=1, season=40),
]


def run_kalman_filter(process, y, coef, sigma=1.0):
    return sarimax.SARIMAX(y, None, *process.orders).filter([*coef, sigma**2], cov_type="none")


@pytest.mark.parametrize("length", [1, 40])
@pytest.mark.parametrize(
    "process", [*MISSING_DATA_PROCESSES, *LONG_SEASONS, SarimaProcess([0.5], d=2)], ids=str
)
def test_estimates_converge_to_true_values(process, length):
    y = mask_random_blocks(process.simulate(200_000) + 100, length=length)
    fit = st.SARIMAX(*process.orders).update_many(y)
    assert_allclose(fit.coef[-1], process.coef, atol=0.025)
    assert fit.sigma[-1] == pytest.approx(1, abs=0.015)
    assert compute_second_half_coverage(y, fit) == pytest.approx(0.95, abs=0.005)


@pytest.mark.parametrize("process", MISSING_DATA_PROCESSES[1:4], ids=str)
def test_estimates_are_close_to_maximum_likelihood(process):
    y = mask_random_blocks(process.simulate(6000))
    fit = st.SARIMAX(*process.orders).update_many(y)
    assert_allclose([*fit.coef[-1], fit.sigma[-1]], fit_maximum_likelihood(y, process), atol=0.03)


@pytest.mark.parametrize("trailing_gap", [0, 9])
@pytest.mark.parametrize("process", MISSING_DATA_PROCESSES[2:5], ids=str)
def test_predict_equals_a_kalman_filter(process, trailing_gap):
    """The tolerances allow for coefficient updates during the last rows."""
    y, model = (
        mask_random_blocks(process.simulate(200_000)),
        st.SARIMAX(*process.orders, intercept=False),
    )
    fit = model.update_many(y)
    model.skip(trailing_gap)
    reference = run_kalman_filter(process, y[-600:], fit.coef[-1], fit.sigma[-1])
    expected, actual = reference.get_forecast(trailing_gap + 30), model.predict(30)
    assert_allclose(actual.mean, expected.predicted_mean[-30:], rtol=0, atol=0.01)
    assert_allclose(actual.high - actual.low, np.ptp(expected.conf_int(), axis=1)[-30:], rtol=1e-3)


@pytest.mark.parametrize(
    "is_missing",
    [
        lambda rows: np.random.default_rng(1).random(rows.size) < 0.3,
        lambda rows: rows % 701 > 500,
        lambda rows: rows % 48 > 30,
    ],
    ids=["at random", "outages", "nights"],
)
def test_long_season_error_is_close_to_exact_kalman_filter(is_missing):
    y = AIRLINE.simulate(30_000)
    y[is_missing(np.arange(y.size))] = np.nan
    actual = st.SARIMAX(*AIRLINE.orders).update_many(y).residual[-800:]
    expected = run_kalman_filter(AIRLINE, y[-1400:], AIRLINE.coef).resid[-800:]
    assert np.nanmean(abs(actual)) < 1.03 * np.nanmean(abs(expected))


@pytest.mark.parametrize("process", LONG_SEASONS, ids=str)
def test_predict_matches_one_step_forecast_after_skip(process):
    """In a long season, a correction to a later group of phases is deferred until that group."""
    y, model = process.simulate(3100), st.SARIMAX(*process.orders)
    y[2000:2999] = np.nan
    model.update_many(y[:3000])
    for h, mean in enumerate(model.predict(25).mean):
        model_copy = copy.deepcopy(model)
        model_copy.skip(h)
        assert model_copy.update(mean).residual == pytest.approx(0, abs=1e-6)


def test_initially_missing_phase_does_not_bias_fit():
    process = AIRLINE._replace(season=12)
    y = process.simulate(600) + np.resize(100 * np.arange(12) ** 0.5, 600)
    complete = st.SARIMAX(*process.orders).update_many(y)
    y[[4, 5, 9]] = np.nan
    fit = st.SARIMAX(*process.orders).update_many(y)
    assert_allclose(fit.coef[-1], complete.coef[-1], atol=0.03)
    assert fit.sigma[-1] == pytest.approx(complete.sigma[-1], rel=0.02)


@pytest.mark.parametrize("season", [12, 48])
@pytest.mark.parametrize(("d", "sd"), [(1, 0), (1, 1), (2, 0), (3, 0)])
def test_long_gap_does_not_bias_fit(d, sd, season):
    process = SarimaProcess(ar=[0.5], sma=[-0.5], d=d, sd=sd, season=season)
    y = process.simulate(15_000)
    y[3000:12_000] = np.nan
    fit = st.SARIMAX(*process.orders).update_many(y)
    assert_allclose([*fit.coef[-1], fit.sigma[-1]], [0.5, -0.5, 1], atol=0.06)


def test_snapshot_shrinks_after_corrections_decay():
    y, model = AIRLINE.simulate(9000), st.SARIMAX(*AIRLINE.orders)
    y[3000] = np.nan
    sizes = [
        len(model.update_many(part) and model.snapshot()) for part in np.split(y, [3000, 3010])
    ]
    assert sizes[1] > 2 * sizes[0]
    assert sizes[2] == pytest.approx(sizes[0], abs=16)


@pytest.mark.parametrize("lag", [0, 1])
def test_adaptive_intervals_ignore_rows_with_missing_inputs(lag):
    x = np.random.default_rng(1).normal(size=60_000)
    y = SarimaProcess([0.5]).simulate(x.size) + np.roll(x, lag) * (5 if lag else 0.01)
    model = st.SARIMAX((1, 0, 0), exog=1, exog_lag=lag, adaptive=True)
    fit = model.update_many(y, mask_random_blocks(x))
    assert compute_second_half_coverage(y, fit) == pytest.approx(0.95, abs=0.005)
