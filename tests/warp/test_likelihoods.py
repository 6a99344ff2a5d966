"""Compare the densities and their gradients with brute-force and finite-difference references."""

import itertools

import numpy as np
import pytest
from scipy import special
from scipy.stats import norm

from streamts.warp import dual_loss, marginal
from streamts.warp.mean_function import MeanFunction, validate_covariates
from streamts.warp.series import WarpSeries
from streamts.warp.simulate import warped_sine

ROW_COUNT = 90
RNG = np.random.default_rng(0)
X = validate_covariates(RNG.normal(size=(ROW_COUNT, 2)).cumsum(axis=0), ROW_COUNT)
Y = np.where(RNG.random(ROW_COUNT) < 0.1, np.nan, warped_sine(ROW_COUNT, 30, sigma_t=0.5).y)
MEAN_FUNCTIONS = {
    "sine": MeanFunction(ROW_COUNT, X[:0], (30.0,), (1,)),
    "cycles": MeanFunction(ROW_COUNT, X[:0], (30.0, 70.0), (3, 2), "linear"),
    "envelope": MeanFunction(ROW_COUNT, X[:0], (30.0,), (1,), "log", log_age=-1.2, growth=-0.7),
    "covariates": MeanFunction(ROW_COUNT, X, (30.0,), (1,), growth=0.4),
}
SERIES = {
    "unpinned": WarpSeries.create(Y),
    "pinned": WarpSeries.create(
        Y, pins=[20, 51], mask=np.tile([1, 1, 0.3], ROW_COUNT // 3), likelihood_power=0.4
    ),
}
parametrize_mean_function = pytest.mark.parametrize(
    "mean_function", MEAN_FUNCTIONS.values(), ids=MEAN_FUNCTIONS
)
parametrize_series = pytest.mark.parametrize("series", SERIES.values(), ids=SERIES)


def assert_gradient(function, theta):
    steps = 1e-6 * np.eye(theta.size)
    numerical_gradient = [
        (function(theta + step)[0] - function(theta - step)[0]) / 2e-6 for step in steps
    ]
    np.testing.assert_allclose(function(theta)[1], numerical_gradient, rtol=1e-5, atol=1e-5)


@parametrize_mean_function
@parametrize_series
@pytest.mark.parametrize("timing", dual_loss.TIMING_LIKELIHOODS.values())
def test_dual_gradient(mean_function, series, timing):
    rng, loss = np.random.default_rng(1), dual_loss.DualLoss(mean_function, series, 8, 0.3, timing)
    theta = loss.pack_parameters(
        rng.normal(size=mean_function.term_count), rng.normal(0, 3, ROW_COUNT), 0.7, 0.3
    )
    assert_gradient(loss, theta)


@parametrize_mean_function
@parametrize_series
@pytest.mark.parametrize("fixed_sigma_t", [None, 0.4])
def test_marginal_gradient(mean_function, series, fixed_sigma_t):
    density = marginal.MarginalPosterior(
        mean_function, series, fixed_sigma_t, 3 * np.sin(np.arange(ROW_COUNT) / 9), 40, 0.6
    )
    coef = np.random.default_rng(1).normal(0, 0.3, mean_function.term_count)
    assert_gradient(density.compute_value_and_gradient, density.pack_parameters(coef, 0.9, 0.5))


def test_dual_loss_equals_weighted_log_likelihoods():
    series, rows = SERIES["unpinned"], np.arange(ROW_COUNT)
    loss = dual_loss.DualLoss(
        MEAN_FUNCTIONS["sine"], series, 3, 0.3, dual_loss.compute_walk_log_likelihood
    )
    offset = np.interp(rows, [0, 44, 89], [0, 2, -3])
    mean = 0.8 * np.sin(2 * np.pi * (rows + offset) / 30) + 0.1
    data_log_likelihood = norm.logpdf(series.values, mean, 0.6)[series.is_observed].sum()
    timing = norm.logpdf([2, -5], 0, 0.5 * np.sqrt([44, 45])).sum()
    value = loss(loss.pack_parameters([0.8, 0, 0.1], offset, 0.6, 0.5))[0]
    assert value == pytest.approx(-0.3 * data_log_likelihood - 0.7 * timing)


def test_bridge_likelihood_matches_monte_carlo():
    steps = np.random.default_rng(0).normal(0, 1.3, (40_000, 20))
    steps += 6 / 20 - steps.mean(axis=1, keepdims=True)
    expected = 20 * np.log(norm.pdf(steps, 0, 1.3).mean())
    assert dual_loss.compute_bridge_log_likelihood(np.array(6.0), 20, 1.3)[0] == pytest.approx(
        expected, rel=1e-3
    )


@pytest.mark.parametrize("pins", [(), (3,)])
def test_forward_backward_matches_path_enumeration(pins):
    y, mask = np.array([0.3, 1.1, np.nan, -0.9, 0.2]), np.array([1, 1, 0.5, 1, 1])
    series = WarpSeries(
        np.nan_to_num(y), np.isfinite(y), 0, 1, False, np.array([0, *pins]), mask, 1
    )
    mean_function = MeanFunction(5, X[:0], (5.0,), (1,))
    density = marginal.MarginalPosterior(
        mean_function, series, 0.4, np.array([0, 1, 1, -2, 0.5]), 8, 0.5
    )
    theta = density.pack_parameters(np.array([1.0, 0.0, 0.0]), 0.5, 0.4)

    cells = np.array([(0, *path) for path in itertools.product(range(-8, 9), repeat=4)])
    prior = special.ive(np.diff(cells), (0.4 / 0.5) ** 2 / mask[1:]).prod(axis=1)
    prior *= (cells[:, list(pins)] == 0).all(axis=1)
    means = np.sin(2 * np.pi * (np.arange(5) + 0.5 * cells) / 5)
    joint = prior / prior.sum() * np.nanprod(norm.pdf(y, means, 0.5), axis=1)
    priors = -0.5 / marginal.COEF_PRIOR_SD**2 + np.log(0.5) - 0.5 * 0.5**2
    forward_pass = density.run_forward_pass(theta)
    expected = np.log(joint.sum()) + 2 * np.log(2 * np.pi) + priors
    assert forward_pass.log_density == pytest.approx(expected, abs=1e-4)

    mean = np.average(0.5 * cells, axis=0, weights=joint)
    sd = np.sqrt(np.average((0.5 * cells - mean) ** 2, axis=0, weights=joint))
    np.testing.assert_allclose(density.compute_offset_moments(theta), [mean, sd], atol=1e-3)
    rng = np.random.default_rng(0)
    draws = np.array([density.sample_offsets(forward_pass, rng) for _ in range(4000)])
    np.testing.assert_allclose([draws.mean(axis=0), draws.std(axis=0)], [mean, sd], atol=0.04)


def test_perturbation_jacobian_matches_finite_differences():
    mean_function, rng = MEAN_FUNCTIONS["cycles"], np.random.default_rng(2)
    coef = rng.normal(size=mean_function.term_count)
    deviation = rng.normal(0, 0.3, mean_function.term_count)
    perturbed, jacobian = mean_function.perturb_coefficients(coef, deviation)
    neighbors = mean_function.perturb_coefficients(
        coef, deviation + 1e-7 * np.eye(mean_function.term_count)
    )[0]
    assert np.linalg.det((neighbors - perturbed) / 1e-7) == pytest.approx(jacobian, rel=1e-4)
