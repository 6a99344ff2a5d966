"""Batch warp regression:

    y[t] = mean_function(t + offset[t]) + noise with sd sigma_y

The offset starts at 0, and is a random walk whose steps have sd sigma_t.
"""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from streamts.errors import ArgumentError
from streamts.kernels.arrays import Matrix
from streamts.operators.arguments import MAX_ROWS, real, validate_choice, validate_integer
from streamts.operators.indexes import get_index, require_same_index, require_time_order
from streamts.warp.dual_loss import TIMING_LIKELIHOODS, DualLoss
from streamts.warp.forecast import ParameterDraws, Seed, WarpForecaster
from streamts.warp.limits import MAX_HARMONICS, compute_min_period
from streamts.warp.mean_function import MeanFunction, validate_covariates
from streamts.warp.posterior import Posterior
from streamts.warp.sampler import MetropolisSampler
from streamts.warp.search import CoarseToFineSearch
from streamts.warp.series import WarpSeries

MAX_CYCLES, MAX_TERMS = 4, 64
MAX_DESIGN_SIZE = 500_000  # rows times terms
MAX_POSTERIOR_SIZE = 100_000_000  # chains times draws times rows
VALUES_PER_TERM = 3
MIN_SIGMA_T = 1e-9  # the sigma_t that replaces timing_scale=0
KNOTS_PER_TIMESCALE, MIN_KNOT_SPACING = 8, 2


@dataclass(eq=False)
class WarpRegression(WarpForecaster):
    """Regression on cycles and covariates whose common time offset is a random walk.

    Parameters
    ----------
    period : float or sequence of float, optional
        The periods of up to four cycles, in rows: at least 4, and 2 * `harmonics` + 1. By
        default they are estimated.
    cycles : int, optional
        The number of periods to estimate. The default is 1, or 0 if `fit` receives `x`.
    harmonics : int or sequence of int, default 1
        The number of harmonics, up to 8, for all cycles or for each.
    trend : {None, "linear", "log"}, default None
        An unwarped trend. "log" is log(t + age), with an estimated age.
    envelope : bool, default False
        Whether the warped terms grow or decay exponentially. Amplitudes are at the last row.
    log : bool, default False
        Whether to fit log y. `fitted` and forecasts are in the units of y, and the rest in logs.
    knots : int, optional
        The number of knots of the piecewise linear path. The default is 8 per shortest period.
    weight : float, default 0.5
        The weight of the observation likelihood in the loss. The path has 1 - `weight`.
    timing : {"walk", "bridge"}, default "walk"
        The likelihood of the path: a random walk, or Brownian bridges between the knots.
    timing_scale : float, optional
        A fixed `sigma_t`, where 0 disables warping. By default it is estimated.

    Attributes
    ----------
    amplitudes : numpy.ndarray
        Each cycle's amplitude, then each covariate's coefficient. `amplitude` is the first.
    periods, phases : sequence of float
        Each cycle's period in rows, and its phase in radians.
    intercept, sigma_y, sigma_t : float
        The intercept, and the standard deviations of the noise and of one step of the offset.
    offset, path, fitted : numpy.ndarray
        Each row's offset, warped position (row + offset) and fitted value.
    knot_rows : numpy.ndarray
        The rows of the knots.

    Notes
    -----
    A fit needs 12 values, three for each term, and one whole period (1.5 of an estimated one). It
    takes up to 64 terms, of which a harmonic is two, and 500,000 rows times terms. A forecast holds
    up to 20 million values, and the paths of a posterior 100 million.

    Examples
    --------
    >>> from streamts.warp.simulate import warped_sine
    >>> model = WarpRegression(period=100).fit(warped_sine(amplitude=2.0, seed=1).y)
    >>> round(model.amplitude), round(model.sigma_y, 1)
    (2, 0.2)
    >>> forecast = model.predict(horizon=50)
    >>> bool((forecast.low < forecast.mean).all())
    True
    """

    period: float | Sequence[float] | None = None
    _: KW_ONLY
    cycles: int | None = None
    harmonics: int | Sequence[int] = 1
    trend: str | None = None
    envelope: bool = False
    log: bool = False
    knots: int | None = None
    weight: float = 0.5
    timing: str = "walk"
    timing_scale: float | None = None

    def __post_init__(self) -> None:
        # cycles=0 requires covariates, which only `fit` can check.
        self._validate_cycles(has_covariates=self.cycles == 0)
        validate_choice("trend", self.trend, (None, "linear", "log"))
        validate_choice("envelope", self.envelope, (True, False))
        validate_choice("log", self.log, (True, False))
        validate_choice("timing", self.timing, TIMING_LIKELIHOODS)
        real("weight", self.weight, 1e-4, 1)
        if self.knots is not None:
            validate_integer("knots", self.knots, 2)
        if self.timing_scale is not None:
            real("timing_scale", self.timing_scale, 0, 1e6)

    def fit(self, y: Any, x: Any = None, *, pins: Any = (), mask: Any = None) -> Self:
        """Fit the model to `y`.

        Parameters
        ----------
        y : array_like
            Evenly spaced observations, with NaN for a missing row.
        x : array_like, optional
            A column or columns of covariates to warp, interpolated linearly between rows. To
            forecast, it must extend past `y`.
        pins : sequence of int, default ()
            The rows at which the offset is fixed at 0, such as the starts of campaigns.
        mask : array_like, optional
            Each row's weight in the timing likelihood, from 0 to 1, with a floor of 0.01. A low
            weight frees the path there. The default, and that of future rows, is 1.

        Returns
        -------
        WarpRegression
            This model, with its attributes set.
        """
        past_x = x if get_index(x) is None else x.iloc[: len(y)]
        require_same_index({"y": y, "x": past_x, "mask": mask})
        require_time_order({"y": y, "x": x})
        likelihood_power = self.weight / (1 - self.weight) if self.weight < 0.5 else 1.0
        series = WarpSeries.create(y, self.log, pins, mask, likelihood_power)
        mean_function = self._create_mean_function(series, validate_covariates(x, series.rows.size))
        estimates_periods = len(mean_function.periods) < len(mean_function.harmonics)
        fixed_sigma_t = None if self.timing_scale is None else max(self.timing_scale, MIN_SIGMA_T)
        search = CoarseToFineSearch(series, fixed_sigma_t, estimates_periods, self.envelope)
        estimate = search.find_estimate(mean_function)
        mean_function = estimate.marginal.mean_function
        spacing = max(mean_function.timescale / KNOTS_PER_TIMESCALE, MIN_KNOT_SPACING)
        knot_count = min(
            self.knots or math.ceil(mean_function.row_count / spacing) + 1, mean_function.row_count
        )
        loss = DualLoss(
            mean_function, series, knot_count, self.weight, TIMING_LIKELIHOODS[self.timing]
        )
        coef, sigma_y, sigma_t = estimate.marginal.unpack_parameters(estimate.mode)
        # The bridge's sigma is that of a segment's slope. With "walk" the scales stay fixed,
        # because that loss is unbounded below as the offsets and sigma_t go to 0 together.
        is_bridge = self.timing == "bridge"
        sigma_t_factor = math.sqrt(loss.lengths.mean()) if is_bridge else 1.0
        start = loss.pack_parameters(coef, estimate.offset, sigma_y, sigma_t / sigma_t_factor)
        theta = loss.find_minimum(start, is_bridge, is_bridge and self.timing_scale is None)
        coef, offset, sigma_y, sigma_t = loss.unpack_parameters(theta)

        self._mean_function = mean_function
        self._series = series
        self._estimates_periods = estimates_periods
        self._estimate, self._coef = estimate, coef
        self._covariance = loss.compute_forecast_covariance(
            loss.pack_parameters(coef, offset, sigma_y, sigma_t * sigma_t_factor)
        )
        self.periods, self.phases = mean_function.periods, mean_function.compute_phases(coef)
        self.amplitudes = series.scale * mean_function.compute_amplitudes(coef)
        self.amplitude = float(self.amplitudes[0])
        self.intercept = float(series.center + series.scale * mean_function.compute_intercept(coef))
        self.sigma_y, self.sigma_t = float(series.scale * sigma_y), float(sigma_t * sigma_t_factor)
        self.offset, self.path, self.knot_rows = offset, series.rows + offset, loss.knots
        self.fitted = series.restore_units(mean_function.compute_mean(coef, series.rows, self.path))
        return self

    def sample(self, draws: int = 1000, chains: int = 4, seed: Seed = 0) -> Posterior:
        """Sample the posterior for the fitted data, with a random-walk step in every row.

        It requires ``timing="walk"`` and a `weight` of at most 0.5.

        Parameters
        ----------
        draws : int, default 1000
            The number of draws per chain.
        chains : int, default 4
            The number of chains.
        seed : int, numpy.random.Generator or None, default 0
            The random seed.

        Returns
        -------
        Posterior
            The draws and their convergence diagnostics.
        """
        marginal, mode = self._estimate.marginal.copy_without_buffers(), self._estimate.mode
        if self.timing != "walk":
            raise ArgumentError("timing", "'walk' to sample the posterior", self.timing)
        if self.weight > 0.5:
            raise ArgumentError("weight", "at most 0.5 to sample the posterior", self.weight)
        chains = validate_integer("chains", chains, 1, 64)
        max_draws = MAX_POSTERIOR_SIZE // (chains * marginal.mean_function.row_count)
        sampler = MetropolisSampler(
            marginal, mode, self._estimate.covariance, np.random.default_rng(seed)
        )
        thetas, offsets = sampler.sample_chains(
            chains, validate_integer("draws", draws, 8, max_draws)
        )
        return Posterior(marginal, thetas, offsets, self._estimates_periods)

    def _validate_cycles(self, has_covariates: bool) -> tuple[tuple[float, ...], tuple[int, ...]]:
        """Return the fixed periods, and the harmonic count of each fixed or estimated cycle."""
        if self.period is not None and self.cycles is not None:
            raise ArgumentError("cycles", "None when period is set", self.cycles)
        periods = [] if self.period is None else _convert_to_list(self.period)
        requested_count = int(not has_covariates) if self.cycles is None else self.cycles
        cycle_count = validate_integer("cycles", len(periods) or requested_count, 0, MAX_CYCLES)
        if not cycle_count and not has_covariates:
            raise ArgumentError("cycles", "at least 1 unless fit() receives x", cycle_count)
        harmonics = (
            _convert_to_list(self.harmonics)
            if np.ndim(self.harmonics)
            else [self.harmonics] * cycle_count
        )
        if len(harmonics) != cycle_count:
            expected = f"an integer or a sequence of {cycle_count}, one per cycle"
            raise ArgumentError("harmonics", expected, self.harmonics)
        harmonic_counts = tuple(
            validate_integer("harmonics", n, 1, MAX_HARMONICS) for n in harmonics
        )
        pairs = zip(periods, map(compute_min_period, harmonic_counts), strict=False)
        fixed_periods = tuple(
            real("period", period, minimum, MAX_ROWS) for period, minimum in pairs
        )
        return fixed_periods, harmonic_counts

    def _create_mean_function(self, series: WarpSeries, x: Matrix) -> MeanFunction:
        """Return the initial mean function, after checking that `series` can identify it."""
        periods, harmonics = self._validate_cycles(has_covariates=len(x) > 0)
        row_count, observed_rows = series.rows.size, np.flatnonzero(series.is_observed)
        term_count = 2 * sum(harmonics) + len(x) + bool(self.trend) + 1
        if term_count > MAX_TERMS or row_count * term_count > MAX_DESIGN_SIZE:
            raise ValueError(
                f"the fit has {row_count:,} rows and {term_count} terms, which exceed the limit of "
                f"{MAX_TERMS} terms or {MAX_DESIGN_SIZE:,} rows times terms; "
                "downsample y, drop terms or use WarpFilter"
            )
        if observed_rows.size < VALUES_PER_TERM * term_count:
            raise ValueError(
                f"y must have at least {VALUES_PER_TERM * term_count} non-missing values "
                f"for {term_count} terms, got {observed_rows.size}"
            )
        if (span := np.ptp(observed_rows) + 1) < max(periods, default=0):
            raise ValueError(
                f"y must span at least one period of {max(periods):g} rows, got {span}"
            )
        mean_function = MeanFunction(row_count, x, periods, harmonics, self.trend)
        design = mean_function.build_design(series.rows, series.rows)
        if np.linalg.matrix_rank(design, rtol=1e-9) < mean_function.term_count:
            raise ValueError("the terms are collinear; remove a period or a column of x")
        return mean_function

    def _sample_parameters(self, count: int, rng: np.random.Generator) -> ParameterDraws:
        """Sample a normal approximation at the fit, so forecasts include estimation error."""
        deviations = _sample_normal(self._covariance, count, rng)
        theta_deviations = _sample_normal(self._estimate.covariance, count, rng)
        log_scales = theta_deviations[:, self._mean_function.term_count :]
        # Make each scale's square root normal: a lognormal is too heavy-tailed at high variance.
        factors = (1 + log_scales / 2) ** 2
        return ParameterDraws(
            coef=self._mean_function.perturb_coefficients(self._coef, deviations[:, :-1])[0],
            sigma_y=self.sigma_y / self._series.scale * factors[:, 0],
            # If sigma_t is fixed, the product is empty and equals 1.
            sigma_t=self.sigma_t * factors[:, 1:].prod(axis=1),
            offset=self.offset[-1] + deviations[:, -1],
        )

    def __getattr__(self, name: str) -> Any:
        if "_estimate" not in vars(self):
            raise AttributeError("this WarpRegression is not fitted; call fit(y) first")
        return super().__getattribute__(name)


def _convert_to_list(value: Any) -> list[Any]:
    return list(value) if np.ndim(value) else [value]


def _sample_normal(covariance: Matrix, count: int, rng: np.random.Generator) -> Matrix:
    return rng.multivariate_normal(
        np.zeros(len(covariance)), covariance, count, check_valid="ignore"
    )
