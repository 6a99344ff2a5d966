"""The dual loss of a path that is piecewise linear between knots:

    J = weight * -log p(y | mean, sigma_y) + (1 - weight) * -log p(path | sigma_t)

The parameter vector `theta` holds the coefficients of the mean function, the offsets at the
unpinned knots, log sigma_y and log sigma_t.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize, sparse, special
from scipy.sparse.linalg import splu

from streamts.kernels.arrays import Matrix, Vector
from streamts.warp.marginal import COEF_PRIOR_SD, MIN_SCALE
from streamts.warp.mean_function import MeanFunction
from streamts.warp.series import WarpSeries

# Maps each segment's change of offset, its length and sigma to its log likelihood and the
# derivatives of that with respect to the change and to log sigma.
type TimingLikelihood = Callable[[Vector, Vector, float], tuple[Vector, Vector, Vector]]


def compute_normal_log_density(x: Vector, variance: Any) -> tuple[Vector, Vector, Vector]:
    """Return the normal log density of `x`, and its derivatives in `x` and in log sd."""
    squares = x * x / variance
    return -0.5 * (squares + np.log(math.tau * variance)), -x / variance, squares - 1


def compute_walk_log_likelihood(
    change: Vector, length: Vector, sigma: float
) -> tuple[Vector, Vector, Vector]:
    """Return the random-walk log likelihood of each segment, and its derivatives."""
    return compute_normal_log_density(change, length * sigma**2)


def compute_bridge_log_likelihood(
    change: Vector, length: Vector, sigma: float
) -> tuple[Vector, Vector, Vector]:
    """Return the Brownian-bridge log likelihood of each segment, and its derivatives.

    Each step contributes the log of its expected density under a Brownian bridge between the knots.
    That is unbounded as `sigma` goes to 0, so a log-sigmoid caps each segment's total at 0.
    """
    step_log_density, d_step, d_scale = compute_normal_log_density(
        change / length, sigma**2 * (2 * length - 1) / length
    )
    cap_derivative = special.expit(-length * step_log_density)
    return (
        special.log_expit(length * step_log_density),
        cap_derivative * d_step,
        cap_derivative * length * d_scale,
    )


TIMING_LIKELIHOODS: dict[str, TimingLikelihood] = {
    "walk": compute_walk_log_likelihood,
    "bridge": compute_bridge_log_likelihood,
}


class DualLoss:
    """The dual loss of `series` as a function of `theta`."""

    def __init__(
        self,
        mean_function: MeanFunction,
        series: WarpSeries,
        knot_count: int,
        weight: float,
        timing: TimingLikelihood,
    ):
        self.mean_function = mean_function
        self.series = series
        self.weight = weight
        self.timing = timing
        uniform_knots = np.linspace(0, mean_function.row_count - 1, knot_count).round().astype(int)
        self.knots = np.union1d(uniform_knots, series.pins)
        self.lengths = np.diff(self.knots).astype(float)
        self._segment_weights = np.diff(np.cumsum(series.mask)[self.knots]) / self.lengths
        self._is_free = ~np.isin(self.knots, series.pins)
        # Linear maps from the free knots' offsets to the row offsets and the segment changes.
        self._row_matrix = _build_interpolation_matrix(self.knots)[:, self._is_free]
        self._change_matrix = self._row_matrix[self.knots[1:]] - self._row_matrix[self.knots[:-1]]

    def pack_parameters(
        self, coef: Vector, offset: Vector, sigma_y: float, sigma_t: float
    ) -> Vector:
        return np.concatenate([coef, offset[self.knots[self._is_free]], np.log([sigma_y, sigma_t])])

    def unpack_parameters(self, theta: Vector) -> tuple[Vector, Vector, float, float]:
        """Return the coefficients, the row offsets, sigma_y and sigma_t in `theta`."""
        term_count = self.mean_function.term_count
        sigma_y, sigma_t = np.exp(theta[-2:])
        return theta[:term_count], self._row_matrix @ theta[term_count:-2], sigma_y, sigma_t

    def __call__(self, theta: Vector) -> tuple[float, Vector]:
        """Return the loss at `theta` and its gradient."""
        coef, offset, sigma_y, sigma_t = self.unpack_parameters(theta)
        rows, is_observed = self.series.rows, self.series.is_observed
        design = self.mean_function.build_design(rows, rows + offset)
        data_log_likelihood, d_mean, d_sigma_y = (
            self.weight * is_observed * part
            for part in compute_normal_log_density(coef @ design - self.series.values, sigma_y**2)
        )
        timing_log_likelihood, d_change, d_sigma_t = (
            (1 - self.weight) * self._segment_weights * part
            for part in self.timing(np.diff(offset[self.knots]), self.lengths, sigma_t)
        )
        d_offset = d_mean * self.mean_function.compute_slope(coef, rows, rows + offset)
        d_knot = d_offset @ self._row_matrix + d_change @ self._change_matrix
        gradient = np.concatenate([design @ d_mean, d_knot, [d_sigma_y.sum(), d_sigma_t.sum()]])
        return -data_log_likelihood.sum() - timing_log_likelihood.sum(), -gradient

    def find_minimum(self, start: Vector, fits_sigma_y: bool, fits_sigma_t: bool) -> Vector:
        """Minimize the loss from `start` by L-BFGS-B, and return the optimal `theta`.

        `fits_sigma_y` and `fits_sigma_t` select which scales are free.
        """
        # Diagonal preconditioning by the precision matrix reduces the iteration count.
        curvatures = np.append(
            self._compute_precision(start).diagonal(), [self.mean_function.row_count] * 2
        )
        scales = curvatures**-0.5

        def compute_scaled_loss(scaled_step: Vector) -> tuple[float, Vector]:
            value, gradient = self(start + scales * scaled_step)
            return value, scales * gradient

        bounds = np.full((start.size, 2), [-np.inf, np.inf])
        for i, is_free in (-2, fits_sigma_y), (-1, fits_sigma_t):
            bounds[i] = is_free * (np.log([MIN_SCALE, 1 / MIN_SCALE]) - start[i]) / scales[i]
        result = optimize.minimize(
            compute_scaled_loss,
            np.zeros(start.size),
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options={"maxiter": 500, "ftol": 1e-8},
        )
        return start + scales * result.x

    def compute_forecast_covariance(self, theta: Vector) -> Matrix:
        """Return the covariance of the coefficients and the last offset, under a random walk."""
        term_count = self.mean_function.term_count
        selection = sparse.block_diag(
            [sparse.eye_array(term_count), self._row_matrix[[-1]]]
        ).toarray()
        covariance = selection @ splu(self._compute_precision(theta)).solve(selection.T)
        # Add the variance of the random walk around the last linear segment.
        covariance[-1, -1] += (
            self._is_free[-1] * math.exp(2 * theta[-1]) * (self.lengths[-1] - 1) / 6
        )
        return covariance

    def _compute_precision(self, theta: Vector) -> Any:
        """Return the Gauss-Newton precision matrix of the coefficients and the free knots."""
        coef, offset, sigma_y, sigma_t = self.unpack_parameters(theta)
        rows = self.series.rows
        slopes = sparse.diags_array(self.mean_function.compute_slope(coef, rows, rows + offset))
        design = sparse.csr_array(self.mean_function.build_design(rows, rows + offset).T)
        jacobian = sparse.hstack([design, slopes @ self._row_matrix])
        segment_precision = sparse.diags_array(self._segment_weights / self.lengths / sigma_t**2)
        walk_precision = self._change_matrix.T @ segment_precision @ self._change_matrix
        prior = sparse.block_diag([sparse.eye_array(coef.size) / COEF_PRIOR_SD**2, walk_precision])
        data_precision = (
            jacobian.T @ sparse.diags_array(self.series.is_observed / sigma_y**2) @ jacobian
        )
        return (self.series.likelihood_power * data_precision + prior).tocsc()


def _build_interpolation_matrix(knots: Any) -> Any:
    """Return the sparse matrix that interpolates values at `knots` linearly to every row."""
    rows = np.arange(knots[-1] + 1)
    position = np.interp(rows, knots, np.arange(knots.size))
    left = np.minimum(position.astype(int), knots.size - 2)
    weights = np.append(left + 1 - position, position - left)
    return sparse.csr_array((weights, (np.tile(rows, 2), np.append(left, left + 1))))
