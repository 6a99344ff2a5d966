import pickle

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

import streamts as st
from streamts.warp.mean_function import interpolate_series
from streamts.warp.simulate import warped_campaigns, warped_sine

Y = warped_sine().y


def simulate_noise(row_count, sd=0.15):
    return np.random.default_rng(7).normal(0, sd, row_count)


def test_recovers_amplitude_with_calibrated_forecasts():
    errors, covered = [], []
    for seed in range(40):
        y = warped_sine(seed=seed).y
        model = st.WarpRegression(period=100).fit(y[:181])
        forecast = model.predict(119, samples=500)
        errors.append(abs(model.amplitude - 1))
        covered.append((forecast.low <= y[181:]) & (y[181:] <= forecast.high))
    assert np.median(errors) < 0.05
    assert 0.90 < np.mean(covered) < 0.98


def test_tracks_offset_larger_than_period():
    y, offset = warped_sine(3000, period=20, sigma_t=0.8, seed=1)
    model = st.WarpRegression(period=20).fit(y)
    assert np.ptp(offset) > 40
    assert np.std(model.path - np.arange(3000) - offset) < 1
    assert (model.sigma_y, model.sigma_t) == pytest.approx((0.2, 0.8), rel=0.1)


def test_zero_timing_scale_matches_least_squares():
    angles = 2 * np.pi * np.arange(300) / 100
    design = np.column_stack([np.sin(angles), np.cos(angles), np.ones(300)])
    sine, cosine, level = coef = np.linalg.lstsq(design, Y)[0]
    model = st.WarpRegression(period=100, timing_scale=0).fit(Y)
    np.testing.assert_allclose(model.fitted, design @ coef, atol=1e-3)
    expected = np.hypot(sine, cosine), np.arctan2(cosine, sine), level
    assert (model.amplitude, *model.phases, model.intercept) == pytest.approx(expected, abs=1e-3)


def test_estimates_two_periods_with_harmonics():
    path = np.arange(1000) + warped_sine(1000, sigma_t=0.8, seed=3).offset
    y = (
        np.exp(np.sin(2 * np.pi * path / 50))
        + 0.6 * np.sin(2 * np.pi * path / 173)
        + simulate_noise(1000)
    )
    model = st.WarpRegression(cycles=2, harmonics=(3, 1)).fit(y)
    assert model.periods == pytest.approx(np.array([50, 173]) * 999 / path[-1], rel=0.02)
    assert model.amplitudes == pytest.approx([1.13, 0.6], abs=0.04)  # 2 I_1(1) = 1.13
    assert model.sigma_y == pytest.approx(0.15, rel=0.1)


@pytest.mark.parametrize(
    ("trend", "trend_function"),
    [("linear", lambda t: t / 200), ("log", lambda t: np.log1p(t / 50))],
)
def test_fits_trend_with_envelope(trend, trend_function):
    t = np.arange(700)
    wave = warped_sine(700, 60, sigma_y=0, sigma_t=0.5, seed=7).y * np.exp((599 - t) / 600)
    y = np.exp(3 + trend_function(t) + 0.5 * wave + simulate_noise(700, 0.05))
    model = st.WarpRegression(60, trend=trend, envelope=True, log=True).fit(y[:600])
    assert (model.amplitude, model.sigma_y) == pytest.approx((0.5, 0.05), rel=0.1)
    assert model.intercept == pytest.approx(3, abs=0.15)  # three standard errors
    assert np.abs(np.log(model.predict(100).mean / y[600:])).mean() < 0.2


def test_covariate_coefficients_are_in_original_units():
    x = gaussian_filter1d(np.random.default_rng(0).normal(size=(420, 2)), 5, axis=0) * [4, 400] + 50
    path = np.arange(420) + warped_sine(420, sigma_t=0.4).offset
    y = (
        7
        + 2 * interpolate_series(x[:, 0], path)
        - 0.01 * interpolate_series(x[:, 1], path)
        + simulate_noise(420)
    )
    model = st.WarpRegression().fit(y[:400], x)
    assert model.amplitudes == pytest.approx([2, -0.01], rel=0.05)
    assert model.intercept + 50 * model.amplitudes.sum() == pytest.approx(106.5, abs=0.1)
    assert np.corrcoef(model.predict(20).mean, y[400:])[0, 1] > 0.9
    with pytest.raises(
        ValueError, match="horizon=21 needs 21 rows of x after the end of y, got 20"
    ):
        model.predict(21)
    with pytest.raises(ValueError, match="no cycle"):
        model.next_peak()


def test_zero_cycles_is_default_with_covariates():
    y, _, x, _ = warped_campaigns()
    assert (
        st.WarpRegression(cycles=0).fit(y, x).amplitude == st.WarpRegression().fit(y, x).amplitude
    )


def test_fits_across_multi_period_gap():
    y = warped_sine(1500, 50, sigma_t=0.3).y
    y[400:1000] = np.nan
    model = st.WarpRegression(50).fit(y)
    assert (model.amplitude, model.sigma_y) == pytest.approx((1, 0.2), rel=0.06)


@pytest.mark.parametrize("seed", range(4))
def test_recovers_adstock_coefficient(seed):
    y, _, x, starts = warped_campaigns(seed=seed)
    model = st.WarpRegression().fit(y, x, pins=starts, mask=np.where(x > 0.25, 1, 0.05))
    assert model.amplitude == pytest.approx(1.8, rel=0.05)
    assert (model.path[starts] == starts).all()


def test_low_mask_weight_allows_large_offset_change():
    rows = np.arange(300)
    y = np.sin(2 * np.pi * (rows + np.interp(rows, [140, 160], [0, 15])) / 100) + simulate_noise(
        300
    )
    masks = None, np.where(abs(rows - 150) < 15, 0, 1)
    unmasked, masked = (
        st.WarpRegression(100, timing_scale=0.1).fit(y, mask=mask) for mask in masks
    )
    assert unmasked.offset[170] - unmasked.offset[130] < 8
    assert masked.offset[170] - masked.offset[130] == pytest.approx(15, abs=2)


def test_weight_trades_residual_error_against_path_roughness():
    models = [st.WarpRegression(100, weight=weight).fit(Y) for weight in (0.02, 0.5, 0.98)]
    errors = [np.std(Y - model.fitted) for model in models]
    roughness = [np.std(np.diff(model.offset)) for model in models]
    assert errors[0] > errors[1] > errors[2]
    assert roughness[0] < roughness[1] < roughness[2]


def test_bridge_timing_recovers_offset():
    y, offset = warped_sine(seed=1)
    model = st.WarpRegression(100, timing="bridge", knots=8).fit(y)
    assert len(model.knot_rows) == 8
    assert np.corrcoef(model.offset, offset)[0, 1] > 0.9
    with pytest.raises(ValueError, match="timing must be 'walk'"):
        model.sample()


def test_missing_rows_preserve_row_indices():
    y, offset = warped_sine(600, 50, sigma_t=0.5)
    y[:10] = y[200:237] = y[-5:] = np.nan
    y[300], y[301] = np.inf, 1e308
    model = st.WarpRegression(50).fit(y)
    assert model.amplitude == pytest.approx(1, abs=0.05)
    assert np.std(model.offset - offset) < 1.5


@pytest.mark.parametrize(("level", "scale"), [(1e9, 1), (0, 1e-60), (0, 1e60)])
def test_fit_is_affine_equivariant(level, scale):
    original, transformed = (st.WarpRegression(100).fit(y) for y in (Y, level + scale * Y))
    assert transformed.amplitude / scale == pytest.approx(original.amplitude, rel=1e-4)
    np.testing.assert_allclose(transformed.path, original.path, atol=0.01)


def test_fitted_model_pickle_round_trip():
    model = st.WarpRegression(100).fit(Y)
    expected, stored = model.sample(20).draws["path"], pickle.dumps(model)
    del model
    np.testing.assert_allclose(pickle.loads(stored).sample(20).draws["path"], expected)


@pytest.mark.parametrize(
    ("arguments", "data", "message"),
    [
        ({}, {"y": []}, "at least 12 non-missing values, got 0"),
        ({}, {"y": [np.nan] * 50}, "at least 12 non-missing values, got 0"),
        ({"period": 100}, {"y": Y[:60]}, "one period of 100 rows, got 60"),
        (
            {"period": 20, "harmonics": 4},
            {"y": Y[:25]},
            "at least 27 non-missing values for 9 terms",
        ),
        ({"harmonics": 8}, {"y": Y[:20]}, "at least 51 non-missing values for 17 terms, got 20"),
        ({}, {"y": [0.1] * 300}, "y must not be constant"),
        ({}, {"y": Y, "x": np.ones(300)}, "x must not have a constant column"),
        ({}, {"y": Y, "x": Y[:200]}, "x must be of shape .* n >= 300"),
        ({}, {"y": Y, "x": np.append(Y, np.nan)}, "x has a missing value at position 300"),
        ({}, {"y": Y, "pins": [300]}, "pins must be an integer from 0 to 299"),
        ({}, {"y": Y, "pins": 5}, "pins must be a sequence of row indices, got 5"),
        ({}, {"y": Y, "mask": Y}, "mask must be from 0 to 1"),
        ({}, {"y": Y, "mask": [1, 1]}, "mask must be of length 300"),
        ({}, {"y": np.arange(200_000)}, "exceed the limit"),
        ({"cycles": 0}, {"y": Y}, "cycles must be at least 1"),
        ({"log": True}, {"y": Y}, "positive"),
        ({"period": (50, 100), "harmonics": 2}, {"y": Y}, "collinear"),
    ],
)
def test_rejects_invalid_data(arguments, data, message):
    with pytest.raises(ValueError, match=message):
        st.WarpRegression(**arguments).fit(**data)


@pytest.mark.parametrize(
    "arguments",
    [
        {"period": 2},
        {"period": np.nan},
        {"period": 10, "cycles": 1},
        {"period": 10, "harmonics": 5},
        {"harmonics": (1, 2)},
        {"cycles": 9},
        {"weight": 0},
        {"knots": 1},
        {"trend": "cubic"},
        {"timing": "terror"},
        {"timing_scale": -1},
    ],
    ids=str,
)
def test_rejects_invalid_argument(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        st.WarpRegression(**arguments)


def test_unfitted_model_raises_attribute_error():
    with pytest.raises(AttributeError, match="call fit"):
        st.WarpRegression(100).predict(5)
