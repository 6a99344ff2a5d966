import numpy as np
import pytest

import streamts as st
from streamts.warp.simulate import warped_sine


def compute_coverage(y, result):
    rows = np.flatnonzero(np.isfinite(result.forecast[:-1] + y[1:]))
    return np.mean((result.low[rows] <= y[rows + 1]) & (y[rows + 1] <= result.high[rows]))


def test_one_step_intervals_are_calibrated_on_short_series():
    series = [warped_sine(seed=seed).y for seed in range(30)]
    assert (
        0.93
        < np.mean([compute_coverage(y, st.WarpFilter(100).update_many(y)) for y in series])
        < 0.97
    )


@pytest.mark.parametrize(("period", "sigma_t"), [(100, 1.4), (100, 0.4), (12.5, 0.4)])
def test_recovers_true_parameters(period, sigma_t):
    y, offset = warped_sine(5000, period, amplitude=1.7, sigma_t=sigma_t)
    result = st.WarpFilter(period).update_many(y + 40)
    assert result.amplitude[-1] == pytest.approx(1.7, rel=0.03)
    assert result.intercept[-1] == pytest.approx(40, abs=0.05)
    assert result.sigma_y[-1] == pytest.approx(0.2, rel=0.1)
    assert result.sigma_t[-1] == pytest.approx(sigma_t, rel=0.25)
    assert np.nanstd(result.offset - offset) < period / 30


def test_next_peak_of_asymmetric_cycle():
    angles = 2 * np.pi * np.arange(2000) / 50
    wave = np.sin(angles) + 0.5 * np.sin(2 * angles)  # the peak is at 1/6 of the period
    y = np.random.default_rng(0).normal(wave, 0.1)
    result = st.WarpFilter(50, harmonics=2).update_many(y)
    peaks = (np.arange(2000) + result.next_peak)[1000:] % 50
    np.testing.assert_allclose(peaks, 50 / 6, atol=1.5)
    assert result.sigma_y[-1] == pytest.approx(0.1, rel=0.15)


def test_missing_rows_advance_phase():
    y = warped_sine(3000, sigma_t=0.5).y
    y[1000:1037] = np.nan
    y[1500:][np.random.default_rng(0).random(1500) < 0.5] = np.nan
    result = st.WarpFilter(100).update_many(y)
    assert np.isnan(result.forecast[1000:1037]).all()
    assert abs(result.offset[1037] - result.offset[999]) < 10
    assert 0.93 < compute_coverage(y, result) < 0.97


def test_outlier_is_treated_as_missing():
    y = warped_sine(1000).y
    with_outlier, with_missing = (
        np.where(np.arange(1000) == 500, value, y) for value in (1e9, np.nan)
    )
    actual, expected = (
        st.WarpFilter(100).update_many(x).forecast[501:] for x in (with_outlier, with_missing)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize(
    "inject_break",
    [
        lambda y, t: y + 1000 * (t < 750),
        lambda y, t: y * np.where(t < 750, 1e6, 1),
        lambda y, t: y * np.where(t < 750, 1e-6, 1),
        lambda y, t: np.where(t == 30, 1e12, y),
        lambda y, t: np.where((t > 300) & (t < 750), 3.0, y),
    ],
    ids=["level shift", "scale decrease", "scale increase", "warm-up outlier", "constant segment"],
)
def test_restarts_after_structural_break(inject_break):
    y = warped_sine(1500).y
    result = st.WarpFilter(100).update_many(inject_break(y, np.arange(1500)))
    assert (result.amplitude[-1], result.sigma_y[-1]) == pytest.approx((1, 0.2), rel=0.15)


def test_tracks_time_varying_amplitude():
    y = warped_sine(4000, sigma_y=0.1).y * np.linspace(1, 2, 4000)
    assert st.WarpFilter(100, halflife=200).update_many(y).amplitude[-1] > 1.85
    assert st.WarpFilter(100, halflife=np.inf).update_many(y).amplitude[-1] < 1.7


def test_status_transitions():
    operator, y = st.WarpFilter(20), warped_sine(20, 20).y
    for values, status in ([5.0] * 40, "constant"), (y[:19], "warming"), (y[19:], "ok"):
        operator.update_many(values)
        assert operator.status == status


@pytest.mark.parametrize(
    "arguments",
    [{"period": 3}, {"harmonics": 0}, {"cells": 50}, {"level": 1}, {"halflife": 0}],
    ids=str,
)
def test_rejects_invalid_argument(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        st.WarpFilter(**{"period": 100, **arguments})
