"""Forecasts and event times, from simulating the future path as a random walk."""

import abc
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamts.kernels.arrays import Matrix, Vector
from streamts.operators.arguments import real, validate_integer
from streamts.warp.mean_function import MeanFunction
from streamts.warp.series import WarpSeries

DEFAULT_SAMPLES, MAX_SAMPLES = 2000, 100_000
MAX_FORECAST_SIZE = 20_000_000  # samples times rows
LENGTH_RANGE = 1e-6, 1e12  # of the unwarped duration of an effect, in rows
type Seed = int | np.random.Generator | None


def compute_central_interval(draws: Any, level: float) -> Any:
    """Return the central interval with probability `level`, along axis 0 of `draws`."""
    tail_probability = (1 - real("level", level, 0, 1)) / 2
    return np.quantile(draws, [tail_probability, 1 - tail_probability], axis=0)


@dataclass(frozen=True)
class WarpForecast:
    """The result of `predict`, in the units of y.

    Attributes
    ----------
    mean : numpy.ndarray
        The predictive mean of each future row.
    low, high : numpy.ndarray
        The bounds of the prediction interval of each future row.
    timing_low, timing_high : numpy.ndarray
        The bounds of the interval of `curves`, which excludes only the observation noise.
    paths : numpy.ndarray
        The simulated warped positions, as [sample, row].
    curves : numpy.ndarray
        The mean function along each path, as [sample, row].
    samples : numpy.ndarray
        `curves` with observation noise, as [sample, row].

    Examples
    --------
    >>> import streamts as st
    >>> from streamts.warp.simulate import warped_sine
    >>> forecast = st.WarpRegression(period=100).fit(warped_sine().y).predict(5, samples=10)
    >>> forecast.mean.shape, forecast.paths.shape
    ((5,), (10, 5))
    """

    mean: Vector
    low: Vector
    high: Vector
    timing_low: Vector
    timing_high: Vector
    paths: Matrix
    curves: Matrix
    samples: Matrix


class ParameterDraws(NamedTuple):
    """Draws of the parameters that determine a forecast, for the standardized series."""

    coef: Matrix
    sigma_y: Vector
    sigma_t: Vector
    offset: Vector  # at the last row


class WarpForecaster(abc.ABC):
    """The forecasting methods shared by `WarpRegression` and `Posterior`."""

    _mean_function: MeanFunction
    _series: WarpSeries
    _estimates_periods: bool

    @abc.abstractmethod
    def _sample_parameters(self, count: int, rng: np.random.Generator) -> ParameterDraws:
        """Return `count` draws of the parameters."""

    def predict(
        self, horizon: int, level: float = 0.95, samples: int = DEFAULT_SAMPLES, seed: Seed = 0
    ) -> WarpForecast:
        """Forecast the next `horizon` rows.

        Parameters
        ----------
        horizon : int
            The number of rows to forecast.
        level : float, default 0.95
            The coverage probability of the intervals.
        samples : int, default 2000
            The number of paths to simulate.
        seed : int, numpy.random.Generator or None, default 0
            The random seed.

        Returns
        -------
        WarpForecast
            The mean, the intervals and the simulated paths.
        """
        parameters, drift, rng = self._prepare_simulation(samples, seed)
        mean_function, series = self._mean_function, self._series
        horizon = validate_integer("horizon", horizon, 1, MAX_FORECAST_SIZE // samples)
        rows = mean_function.row_count + np.arange(horizon)
        if mean_function.x.size and mean_function.x.shape[1] <= rows[-1]:
            raise ValueError(
                f"horizon={horizon} needs {horizon} rows of x after the end of y, "
                f"got {mean_function.x.shape[1] - mean_function.row_count}; "
                "pass a longer x to fit()"
            )
        increments = rng.normal(drift[:, None], parameters.sigma_t[:, None], (samples, horizon))
        paths = mean_function.row_count - 1 + parameters.offset[:, None] + increments.cumsum(axis=1)
        means = mean_function.compute_mean(parameters.coef, rows, paths)
        noise_sd = parameters.sigma_y[:, None]
        curves = series.restore_units(means)
        observations = series.restore_units(rng.normal(means, noise_sd))
        # With log=True, apply the lognormal mean correction, sigma² / 2.
        mean_correction = series.log * series.scale * noise_sd**2 / 2
        expected = series.restore_units(means + mean_correction).mean(axis=0)
        curve_interval = compute_central_interval(curves, level)
        prediction_interval = compute_central_interval(observations, level)
        low = np.minimum(curve_interval[0], prediction_interval[0])
        high = np.maximum(curve_interval[1], prediction_interval[1])
        return WarpForecast(
            expected, low, high, curve_interval[0], curve_interval[1], paths, curves, observations
        )

    def next_peak(self, cycle: int = 0, samples: int = DEFAULT_SAMPLES, seed: Seed = 0) -> Vector:
        """Sample the time from the last row to the next peak of a cycle.

        Parameters
        ----------
        cycle : int, default 0
            The index of the cycle in `periods`.
        samples : int, default 2000
            The number of draws.
        seed : int, numpy.random.Generator or None, default 0
            The random seed.

        Returns
        -------
        numpy.ndarray
            Draws of the time, in rows.
        """
        parameters, drift, rng = self._prepare_simulation(samples, seed)
        period = self._get_period(cycle)
        last_position = self._mean_function.row_count - 1 + parameters.offset
        peak_position = self._mean_function.find_peak_position(parameters.coef, cycle)
        distance_since_peak = (last_position - peak_position) % period
        return _sample_first_passage(period - distance_since_peak, drift, parameters.sigma_t, rng)

    def cycle_length(
        self, cycle: int = 0, samples: int = DEFAULT_SAMPLES, seed: Seed = 0
    ) -> Vector:
        """Sample the time from the next peak of a cycle to the peak after it.

        Parameters
        ----------
        cycle : int, default 0
            The index of the cycle in `periods`.
        samples : int, default 2000
            The number of draws.
        seed : int, numpy.random.Generator or None, default 0
            The random seed.

        Returns
        -------
        numpy.ndarray
            Draws of the time, in rows.
        """
        return self.effect_duration(self._get_period(cycle), samples, seed)

    def effect_duration(
        self, length: float, samples: int = DEFAULT_SAMPLES, seed: Seed = 0
    ) -> Vector:
        """Sample the duration of a future effect.

        Parameters
        ----------
        length : float
            The unwarped duration, in rows.
        samples : int, default 2000
            The number of draws.
        seed : int, numpy.random.Generator or None, default 0
            The random seed.

        Returns
        -------
        numpy.ndarray
            Draws of the warped duration, in rows.
        """
        parameters, drift, rng = self._prepare_simulation(samples, seed)
        return _sample_first_passage(
            real("length", length, *LENGTH_RANGE), drift, parameters.sigma_t, rng
        )

    def _prepare_simulation(
        self, samples: int, seed: Seed
    ) -> tuple[ParameterDraws, Vector, np.random.Generator]:
        """Return parameter draws, the drift per row of each draw's path, and the generator."""
        rng = np.random.default_rng(seed)
        parameters = self._sample_parameters(
            validate_integer("samples", samples, 1, MAX_SAMPLES), rng
        )
        # An estimated period has the same relative error as the estimated drift of the walk.
        log_drift_sd = (
            self._estimates_periods * parameters.sigma_t / np.sqrt(self._mean_function.row_count)
        )
        return parameters, rng.lognormal(0.0, log_drift_sd), rng

    def _get_period(self, cycle: int) -> float:
        periods = self._mean_function.periods
        if not periods:
            raise ValueError("the model has no cycle; use effect_duration() for covariate effects")
        return periods[validate_integer("cycle", cycle, 0, len(periods) - 1)]


def _sample_first_passage(
    distance: Any, drift: Vector, sigma: Vector, rng: np.random.Generator
) -> Vector:
    """Sample the inverse Gaussian first-passage time to `distance` of a walk with `drift`."""
    return rng.wald(distance / drift, (distance / sigma) ** 2)
