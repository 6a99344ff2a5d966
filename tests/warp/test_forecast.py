import numpy as np
import pytest

import streamts as st
from streamts.warp.simulate import warped_sine

PERCENTILES = [5, 25, 50, 75, 95]


@pytest.fixture(scope="module")
def model():
    path = np.arange(400) + warped_sine(400, sigma_t=1.0).offset
    y = np.random.default_rng(1).normal(np.sin(2 * np.pi * (path - path[-1]) / 100 - 1.5), 0.1)
    return st.WarpRegression(period=100).fit(y)


def find_first_passage(paths, position):
    return 1 + (paths >= position).argmax(axis=1)


def test_intervals_are_nested_and_timing_dominates_at_long_horizons(model):
    wide, narrow = model.predict(300), model.predict(300, level=0.5)
    assert (np.diff([wide.low, wide.timing_low, wide.timing_high, wide.high], axis=0) >= 0).all()
    assert (np.diff([wide.low, narrow.low, narrow.high, wide.high], axis=0) > 0).all()
    width_ratio = (wide.timing_high - wide.timing_low) / (wide.high - wide.low)
    assert width_ratio[0] < 0.5 < 0.8 < width_ratio[-25]
    assert np.std(wide.samples - wide.curves) == pytest.approx(model.sigma_y, rel=0.02)


def test_paths_continue_from_fitted_offset(model):
    paths = model.predict(200).paths
    assert paths.shape == (2000, 200)
    assert paths[:, -1].mean() == pytest.approx(model.path[-1] + 200, abs=1)
    assert np.diff(paths).std() == pytest.approx(model.sigma_t, rel=0.03)


def test_event_times_match_sampled_paths(model):
    paths = model.predict(300, samples=4000).paths
    peak = model.path[-1] + (25 - model.path[-1] - model.phases[0] * 100 / (2 * np.pi)) % 100
    first, second = find_first_passage(paths, peak), find_first_passage(paths, peak + 100)
    for draws, simulated in (model.next_peak(), first), (model.cycle_length(), second - first):
        # Sampling at integer rows detects a crossing up to one row late.
        expected = np.percentile(simulated, PERCENTILES)
        np.testing.assert_allclose(np.percentile(draws, PERCENTILES), expected, atol=2)
    durations = model.effect_duration(30)
    assert durations.mean() == pytest.approx(30, rel=0.02)
    assert durations.std() == pytest.approx(model.sigma_t * np.sqrt(30), rel=0.08)


def test_estimated_period_widens_long_horizon_forecast():
    y = warped_sine().y
    estimated = st.WarpRegression().fit(y)
    fixed = st.WarpRegression(estimated.periods).fit(y)
    path_sds = [model.predict(900, samples=500).paths[:, -1].std() for model in (estimated, fixed)]
    assert path_sds[0] / path_sds[1] == pytest.approx(np.sqrt(1 + 900 / 300), rel=0.15)


def test_log_model_mean_matches_sample_mean():
    y = np.exp(warped_sine(sigma_y=0.6).y)
    forecast = st.WarpRegression(100, log=True).fit(y).predict(100)
    assert forecast.mean.mean() == pytest.approx(forecast.samples.mean(), rel=0.01)


def test_seed_determines_samples(model):
    assert (model.predict(5).samples == model.predict(5).samples).all()
    assert (model.predict(5).samples != model.predict(5, seed=1).samples).all()


@pytest.mark.parametrize(
    "arguments", [{"horizon": 0}, {"horizon": 10**9}, {"level": 95}, {"samples": 0}]
)
def test_rejects_invalid_argument(model, arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        model.predict(**{"horizon": 5, **arguments})
