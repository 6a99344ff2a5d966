"""Initial estimates of the mean function, scales and path, for the dual loss and the sampler.

Gradient descent on a path stops at the nearest local minimum, which may be misaligned by a full
cycle. Marginalizing over all paths removes those minima, so the search maximizes the marginal
posterior, on successively finer grids.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from streamts.kernels.arrays import Matrix, Vector
from streamts.warp import initialization, nonlinear_parameters
from streamts.warp.marginal import MarginalPosterior, compute_timing_prior
from streamts.warp.mean_function import MeanFunction
from streamts.warp.series import WarpSeries

MAX_ROUNDS = 8
CELLS_PER_TIMESCALE = 32  # the minimum grid resolution


@dataclass(frozen=True)
class WarpEstimate:
    marginal: MarginalPosterior
    mode: Vector
    covariance: Matrix
    offset: Vector  # the posterior mean


@dataclass(frozen=True)
class CoarseToFineSearch:
    series: WarpSeries
    sigma_t: float | None
    estimates_periods: bool
    has_envelope: bool

    def find_estimate(self, mean_function: MeanFunction) -> WarpEstimate:
        """Fit `mean_function`, first estimating any periods that it lacks, one at a time."""
        # Add every period first: a free path would distort one cycle to fit an omitted one.
        offset = np.zeros(mean_function.row_count)
        while len(mean_function.periods) < len(mean_function.harmonics):
            mean_function = self._fit_nonlinear_parameters(
                initialization.add_dominant_period(mean_function, self.series, offset), offset
            )
            if len(mean_function.periods) < len(mean_function.harmonics):
                offset = self._propose_offsets(mean_function)[-1]
        mean_function = self._fit_nonlinear_parameters(mean_function, offset)
        candidates = (
            self._create_coarse_grid(mean_function, reference_offset)
            for reference_offset in self._propose_offsets(mean_function)
        )
        marginal, theta = max(
            candidates, key=lambda pair: pair[0].run_forward_pass(pair[1]).log_density
        )
        return self._refine_estimate(marginal, theta)

    def _propose_offsets(self, mean_function: MeanFunction) -> list[Vector]:
        """Return the candidate initial offsets whose range is plausible for sigma_t."""
        max_range = 8 * self._compute_prior_offset_sd(self.sigma_t or math.inf)
        return [
            path
            for path in initialization.propose_initial_offsets(mean_function, self.series)
            if np.ptp(path) < max_range
        ]

    def _create_coarse_grid(
        self, mean_function: MeanFunction, reference_offset: Vector
    ) -> tuple[MarginalPosterior, Vector]:
        """Return the density on a coarse grid around `reference_offset`, and an initial `theta`."""
        sigma_t = self.sigma_t or compute_timing_prior(mean_function) / 2
        offset_sd, timescale = self._compute_prior_offset_sd(sigma_t), mean_function.timescale
        # Without a cycle there is no phase estimate, so the grid must cover the entire walk.
        half_width = (
            timescale
            if mean_function.periods
            else np.clip(3 * offset_sd, timescale, 12 * timescale)
        )
        half_width = min(half_width, 8 * offset_sd)
        spacing = self._compute_max_spacing(mean_function, sigma_t)
        marginal = MarginalPosterior(
            mean_function, self.series, self.sigma_t, reference_offset, half_width, spacing
        )
        coef, residuals = initialization.solve_least_squares(
            mean_function, self.series, reference_offset
        )
        sigma_y = max(residuals[self.series.is_observed].std(), 0.05)
        return marginal, marginal.pack_parameters(coef, sigma_y, sigma_t)

    def _refine_estimate(self, marginal: MarginalPosterior, theta: Vector) -> WarpEstimate:
        """Alternate between finding the mode and refining the grid, until the grid is adequate."""
        min_rounds = 3 if self.estimates_periods else 2
        for round_number in range(1, MAX_ROUNDS + 1):
            marginal, theta = nonlinear_parameters.find_joint_mode(
                marginal, theta, self.has_envelope
            )
            offset, sd = marginal.compute_offset_moments(theta)
            finer = self._create_fine_grid(marginal, theta, offset, sd)
            max_deviation = (np.abs(offset - marginal.reference_offset) + 4 * sd).max()
            has_converged = (
                round_number >= min_rounds
                and max_deviation < marginal.half_width
                and marginal.spacing < 1.5 * finer.spacing
            )
            if has_converged or round_number == MAX_ROUNDS:
                break
            marginal, theta = (
                self._refit_periods(finer, theta) if self.estimates_periods else (finer, theta)
            )
        return WarpEstimate(
            marginal.copy_without_buffers(), theta, marginal.compute_covariance(theta), offset
        )

    def _create_fine_grid(
        self, marginal: MarginalPosterior, theta: Vector, offset: Vector, sd: Vector
    ) -> MarginalPosterior:
        """Return the density on a grid around `offset` that covers the probable paths.

        The spacing is finer than the observations can resolve.
        """
        mean_function, rows = marginal.mean_function, self.series.rows
        coef, sigma_y, sigma_t = marginal.unpack_parameters(theta)
        slopes = mean_function.compute_slope(coef, rows, rows + offset)
        rms_slope = math.sqrt(self.series.likelihood_power * np.mean(slopes**2))
        # The standard error of the offset, estimated from one observation.
        offset_error = sigma_y / max(rms_slope, 1e-12)
        spacing = min(
            offset_error / 2,
            math.sqrt(offset_error * sigma_t) / 2,
            self._compute_max_spacing(mean_function, sigma_t),
        )
        half_width = min(
            8 * sd.max() + 4 * max(sigma_t, marginal.spacing), 3 * mean_function.timescale
        )
        return replace(marginal, reference_offset=offset, half_width=half_width, spacing=spacing)

    def _compute_prior_offset_sd(self, sigma_t: float) -> float:
        """Return the prior sd of the last row's offset."""
        return sigma_t * math.sqrt(np.sum(1 / self.series.mask))

    def _compute_max_spacing(self, mean_function: MeanFunction, sigma_t: float) -> float:
        return min(
            mean_function.timescale / CELLS_PER_TIMESCALE,
            self._compute_prior_offset_sd(sigma_t) / 8,
        )

    def _refit_periods(
        self, marginal: MarginalPosterior, theta: Vector
    ) -> tuple[MarginalPosterior, Vector]:
        """Re-estimate the periods along `marginal.reference_offset`, and update `theta`."""
        mean_function = marginal.mean_function
        offset = marginal.reference_offset
        rows = self.series.rows
        if self.series.pins.size == 1 and not mean_function.x.size:
            # A linear drift in the offset indicates an error in the periods, so rescale them.
            min_factors, max_factors = initialization.compute_period_factor_bounds(mean_function)
            speed = np.clip(1 + offset[-1] / rows[-1], 1 / max_factors.min(), 1 / min_factors.max())
            offset = (rows + offset) / speed - rows
            mean_function = replace(
                mean_function, periods=tuple((mean_function.periods / speed).tolist())
            )
        mean_function = initialization.fit_nonlinear_parameters(
            mean_function, self.series, offset, fits_periods=True, parameter_names=[]
        )
        coef = initialization.solve_least_squares(mean_function, self.series, offset)[0]
        marginal = replace(marginal, mean_function=mean_function, reference_offset=offset)
        return marginal, np.append(coef, theta[coef.size :])

    def _fit_nonlinear_parameters(
        self, mean_function: MeanFunction, offset: Vector
    ) -> MeanFunction:
        parameter_names = nonlinear_parameters.list_free_parameters(
            mean_function, self.has_envelope
        )
        return initialization.fit_nonlinear_parameters(
            mean_function, self.series, offset, self.estimates_periods, parameter_names
        )
