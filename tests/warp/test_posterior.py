import arviz
import numpy as np
import pytest
from scipy import signal, stats

import streamts as st
from streamts.warp.posterior import compute_ess, compute_r_hat
from streamts.warp.simulate import warped_campaigns, warped_sine


def test_draws_are_compatible_with_arviz():
    posterior = st.WarpRegression(100).fit(warped_sine().y).sample(500)
    data = arviz.convert_to_dataset(posterior.draws)
    assert data["path"].shape == (4, 500, 300)
    assert posterior.converged
    names = ["amplitude", "intercept", "sigma_y", "sigma_t"]
    for name, row in arviz.summary(data[names], round_to=6).iterrows():
        assert posterior.r_hat[name] == pytest.approx(row["r_hat"], abs=1e-5)
        assert posterior.ess[name] == pytest.approx(row["ess_bulk"], rel=0.03)
        assert name in posterior.summary()


def simulate_ar1_chains(phi, chain_count=4):
    noise = np.random.default_rng(0).normal(size=(chain_count, 20_001))
    return signal.lfilter([1], [1, -phi], noise)


@pytest.mark.parametrize("chain_count", [1, 4])
@pytest.mark.parametrize("phi", [0, 0.5, 0.9])
def test_diagnostics_match_ar1_theory(phi, chain_count):
    draws = simulate_ar1_chains(phi, chain_count)
    assert compute_r_hat(draws) == pytest.approx(1, abs=0.01)
    assert compute_ess(draws) == pytest.approx(draws.size * (1 - phi) / (1 + phi), rel=0.15)


def test_r_hat_matches_variance_ratio_of_shifted_chains():
    means = np.array([0.5, 0.5, -0.5, -0.5])
    between_variance = np.repeat(means, 2).var(ddof=1)  # each chain is split in two
    r_hat = compute_r_hat(simulate_ar1_chains(0) + means[:, None])
    assert r_hat == pytest.approx(np.sqrt(1 + between_variance), abs=0.01)


def test_r_hat_detects_unequal_variances():
    assert compute_r_hat(simulate_ar1_chains(0) * [[1], [1], [1], [4]]) > 1.1


def test_r_hat_detects_drift_in_single_chain():
    draws = simulate_ar1_chains(0, chain_count=1)
    assert compute_r_hat(draws + np.linspace(0, 2, draws.size)) > 1.1


@pytest.mark.parametrize("values", [[1.0], [1.0, 1.0], [1.0, 2.0, 4.0]])
def test_r_hat_of_constant_chains_exceeds_threshold(values):
    assert compute_r_hat(np.outer(values, np.ones(8))) > 1e6


def test_single_chain_can_converge():
    assert st.WarpRegression(100).fit(warped_sine().y).sample(chains=1).converged


def test_credible_intervals_cover_true_parameters():
    true_parameters = {"amplitude": 1.7, "sigma_y": 0.2, "sigma_t": 1.4}
    is_covered = []
    is_path_covered = []
    for seed in range(15):
        y, offset = warped_sine(seed=seed, **true_parameters)
        posterior = st.WarpRegression(100).fit(y).sample(250, chains=2)
        is_covered += [
            np.searchsorted(posterior.interval(name), true_parameters[name]) == 1
            for name in true_parameters
        ]
        low, high = posterior.interval("path") - np.arange(300)
        is_path_covered.append((low <= offset) & (offset <= high))
    assert np.mean(is_covered) > 0.85
    assert 0.88 < np.mean(is_path_covered) < 0.99


def test_zero_timing_scale_matches_analytic_posterior():
    y, angles = warped_sine(60, 20, sigma_y=1, sigma_t=0).y, 2 * np.pi * np.arange(60) / 20
    design = np.column_stack([np.sin(angles), np.cos(angles), np.ones(60)])
    coef, (squares,), *_ = np.linalg.lstsq(design, y)
    exact = stats.multivariate_t(coef, squares / 57 * np.linalg.inv(design.T @ design), 57, seed=0)
    sine, cosine, intercept = exact.rvs(100_000).T
    posterior = st.WarpRegression(20, timing_scale=0).fit(y).sample(2000)
    for name, draws in ("amplitude", np.hypot(sine, cosine)), ("intercept", intercept):
        expected = np.quantile(draws, [0.1, 0.9])
        np.testing.assert_allclose(posterior.interval(name, 0.8), expected, atol=0.015)


def test_posterior_forecast_is_close_to_point_forecast():
    model = st.WarpRegression(100).fit(warped_sine().y)
    sampled, point = model.sample(300).predict(100), model.predict(100)
    assert np.abs(sampled.mean - point.mean).max() < 0.15
    assert np.mean(sampled.high - sampled.low) == pytest.approx(
        np.mean(point.high - point.low), 0.1
    )


def test_pinned_offsets_are_zero_and_past_duration_is_accurate():
    y, offset, x, starts = warped_campaigns(sigma_y=0.05, sigma_t=0.4)
    posterior = st.WarpRegression().fit(y, x, pins=starts).sample(200)
    assert (posterior.draws["path"][..., starts] == starts).all()
    for start in starts:
        duration = np.argmax((np.arange(160) + offset)[start:] >= start + 10)
        assert np.median(posterior.past_duration(start, 10)) == pytest.approx(duration - 0.5, abs=1)
    assert np.isnan(posterior.past_duration(150, 50)).all()


def test_logs_warning_when_not_converged(caplog):
    posterior = st.WarpRegression(100).fit(warped_sine().y).sample(10)
    assert not posterior.converged
    assert "has not converged" in caplog.text
