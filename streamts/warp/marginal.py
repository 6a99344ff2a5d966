"""The posterior density of the coefficients and both scales, marginalized over the path.

The parameter vector `theta` holds the coefficients of the mean function, log sigma_y and, unless it
is fixed, log sigma_t. All refer to the standardized series.
"""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import optimize, special

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.compiler.simd import round_up_to_lanes
from streamts.warp import trellis
from streamts.warp.diffusion import MAX_STEP_SD
from streamts.warp.mean_function import MeanFunction
from streamts.warp.series import WarpSeries

# The priors are normal for the coefficients and half-normal for the scales, with these sds.
COEF_PRIOR_SD, NOISE_PRIOR_SD = 10.0, 1.0
TIMING_PRIOR_SD = 0.25  # the sd of the cycle length, as a fraction of the period

MIN_SCALE = 1e-3
MIN_CELLS, MAX_CELLS = 32, 256
MAX_GRID_SIZE = 32_000_000  # rows times terms times cells


class ForwardPass(NamedTuple):
    """The log density at one `theta`, with the arrays that the backward pass and sampling use."""

    log_density: float
    variances: Vector
    residuals: Matrix
    likelihood: Matrix
    weights: Matrix


@dataclass
class MarginalPosterior:
    """The density, summed over the paths within `half_width` rows of `reference_offset`."""

    mean_function: MeanFunction
    series: WarpSeries
    sigma_t: float | None  # None if it is estimated
    reference_offset: Vector
    half_width: float
    spacing: float  # between cells, in rows; increased if the cell limit requires it

    def __post_init__(self) -> None:
        max_cell_count = min(
            MAX_CELLS,
            MAX_GRID_SIZE // (self.mean_function.row_count * self.mean_function.term_count),
        )
        requested_count = np.clip(2 * self.half_width / self.spacing, MIN_CELLS, max_cell_count)
        self.cell_count = round_up_to_lanes(requested_count)
        self.spacing = max(self.spacing, 2 * self.half_width / self.cell_count)
        self._centers = np.round(
            self.series.pin_offset(self.reference_offset) / self.spacing
        ).astype(np.int64)
        self._is_pin = np.isin(self.series.rows, self.series.pins).view(np.uint8)
        self._effective_count = self.series.likelihood_power * self.series.is_observed.sum()
        self._prior_sds = np.array(
            [NOISE_PRIOR_SD, compute_timing_prior(self.mean_function)][: 1 if self.sigma_t else 2]
        )

    def copy_without_buffers(self) -> Self:
        """Return a copy without cached buffers, which are large, thread-unsafe and unpicklable."""
        return replace(self)

    def pack_parameters(self, coef: Vector, sigma_y: float, sigma_t: float) -> Vector:
        return np.append(coef, np.log([max(sigma_y, MIN_SCALE), sigma_t])[: self._prior_sds.size])

    def unpack_parameters(self, theta: Any) -> tuple[Any, Any, Any]:
        """Return the coefficients, sigma_y and sigma_t from the last axis of `theta`."""
        scales = np.exp(theta[..., self.mean_function.term_count :])
        sigma_t = np.full(theta.shape[:-1], self.sigma_t) if self.sigma_t else scales[..., 1]
        return theta[..., : self.mean_function.term_count], scales[..., 0], sigma_t

    def run_forward_pass(self, theta: Vector) -> ForwardPass:
        """Run the forward algorithm, which evaluates the unnormalized log density at `theta`."""
        coef, sigma_y, sigma_t = self.unpack_parameters(theta)
        residuals = (coef @ self._design).reshape(-1, self.cell_count)
        np.subtract(self.series.values[:, None], residuals, out=residuals)
        likelihood, weights = np.empty_like(residuals), np.empty_like(residuals)
        variances = (sigma_t / self.spacing) ** 2 / self.series.mask
        variances = np.minimum(variances, (MAX_STEP_SD * self.cell_count) ** 2)
        log_scales = theta[coef.size :]
        log_density = (
            trellis.compute_likelihood(
                residuals, self._is_pin, self.series.likelihood_power / sigma_y**2, likelihood
            )
            + trellis.run_forward_pass(self._trellis, variances, likelihood, weights)
            - self._effective_count * math.log(sigma_y)
            - np.log(special.i0e(self._sum_between_pins(variances))).sum()
            - 0.5 * coef @ coef / COEF_PRIOR_SD**2
            + (log_scales - 0.5 * (np.exp(log_scales) / self._prior_sds) ** 2).sum()
        )
        return ForwardPass(log_density, variances, residuals, likelihood, weights)

    def compute_value_and_gradient(self, theta: Vector) -> tuple[float, Vector]:
        """Return the log density at `theta` and its gradient, by Fisher's identity.

        The gradient is the posterior mean, over paths, of the gradient of the joint log density.
        """
        coef, sigma_y, _ = self.unpack_parameters(theta)
        forward_pass, d_log_variance = self._run_forward_backward(theta)
        weighted_residuals = (forward_pass.weights * forward_pass.residuals).ravel()
        weighted_residuals *= self.series.likelihood_power / sigma_y**2
        pin_variances = self._sum_between_pins(forward_pass.variances)
        d_log_variance -= pin_variances @ (
            special.i1e(pin_variances) / special.i0e(pin_variances) - 1
        )
        scale_gradient = np.array(
            [
                weighted_residuals @ forward_pass.residuals.ravel() - self._effective_count,
                2 * d_log_variance,
            ]
        )
        prior_gradient = 1 - (np.exp(theta[coef.size :]) / self._prior_sds) ** 2
        coef_gradient = self._design @ weighted_residuals - coef / COEF_PRIOR_SD**2
        scale_gradient = scale_gradient[: prior_gradient.size] + prior_gradient
        return forward_pass.log_density, np.append(coef_gradient, scale_gradient)

    def find_mode(self, start: Vector) -> Vector:
        """Return the posterior mode, found by L-BFGS-B from `start`."""

        def compute_loss(theta: Vector) -> tuple[float, Vector]:
            log_density, gradient = self.compute_value_and_gradient(theta)
            return -log_density / self._effective_count, -gradient / self._effective_count

        scale_bounds = np.log(np.outer(self._prior_sds, [MIN_SCALE, 5])).tolist()
        return optimize.minimize(
            compute_loss,
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=[(None, None)] * self.mean_function.term_count + scale_bounds,
            options={"maxcor": 30, "maxiter": 200, "ftol": 1e-4 / self._effective_count},
        ).x

    def compute_covariance(self, mode: Vector) -> Matrix:
        """Return the covariance of the Laplace approximation at `mode`.

        The sd along each principal axis is capped at 1, in case the density is flat there.
        """
        gradient, step = self.compute_value_and_gradient(mode)[1], 1e-5
        perturbed_gradients = [
            self.compute_value_and_gradient(mode + perturbation)[1]
            for perturbation in step * np.eye(mode.size)
        ]
        hessian = (gradient - np.array(perturbed_gradients)) / step
        eigenvalues, eigenvectors = np.linalg.eigh((hessian + hessian.T) / 2)
        return eigenvectors / np.maximum(np.abs(eigenvalues), 1.0) @ eigenvectors.T

    def compute_offset_moments(self, theta: Vector) -> tuple[Vector, Vector]:
        """Return the posterior mean and sd of each row's offset at `theta`."""
        weights = self._run_forward_backward(theta)[0].weights
        cells = np.arange(self.cell_count)
        mean = weights @ cells
        variance = (weights * (cells - mean[:, None]) ** 2).sum(axis=1)
        return self._convert_to_offsets(mean), self.spacing * np.sqrt(variance)

    def sample_offsets(self, forward_pass: ForwardPass, rng: np.random.Generator) -> Vector:
        """Sample the offset of each row, conditional on `forward_pass`."""
        cells = np.empty(self.mean_function.row_count, np.int64)
        uniforms = rng.random(cells.size)
        trellis.sample_path(
            self._trellis, forward_pass.variances, forward_pass.weights, uniforms, cells
        )
        return self._convert_to_offsets(cells)

    def _convert_to_offsets(self, cells: Any) -> Any:
        """Convert the grid indices `cells`, with rows along the last axis, to offsets."""
        return self.spacing * (self._centers + cells - self.cell_count // 2)

    def _run_forward_backward(self, theta: Vector) -> tuple[ForwardPass, float]:
        """Return the smoothed pass, and the log likelihood's derivative in the log variance."""
        forward_pass = self.run_forward_pass(theta)
        return forward_pass, trellis.run_backward_pass(
            self._trellis, forward_pass.variances, forward_pass.likelihood, forward_pass.weights
        )

    def _sum_between_pins(self, variances: Vector) -> Vector:
        """Return the sum of `variances` between each pair of consecutive pins.

        The walk is conditioned on reaching every pin, and these sums determine that probability.
        """
        return np.diff(np.cumsum(variances)[self.series.pins])

    @functools.cached_property
    def _trellis(self) -> trellis.Trellis:
        return trellis.Trellis.create(self._centers, self.cell_count)

    @functools.cached_property
    def _design(self) -> Matrix:
        rows = self.series.rows[:, None]
        offsets = self._convert_to_offsets(np.arange(self.cell_count)[:, None]).T
        design = self.mean_function.build_design(rows, np.ascontiguousarray(rows + offsets))
        design[:, ~self.series.is_observed] = 0.0
        return design.reshape(self.mean_function.term_count, -1)


def compute_timing_prior(mean_function: MeanFunction) -> float:
    """Return the scale of the half-normal prior on sigma_t."""
    return TIMING_PRIOR_SD * math.sqrt(mean_function.timescale)
