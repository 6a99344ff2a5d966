"""Initial estimates by least squares on a fixed path: periods, nonlinear parameters and offsets."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import fft, optimize

from streamts.kernels.arrays import Vector
from streamts.warp.limits import compute_min_period
from streamts.warp.mean_function import MAX_NONLINEAR_PARAMETER, MeanFunction
from streamts.warp.series import WarpSeries

MIN_CYCLE_COUNT = 1.5  # the minimum number of cycles in the series for an estimated period
OVERSAMPLING = 16
RELATIVE_BANDWIDTH = 0.1  # the half-width of a spectral band, as a fraction of its frequency
SMOOTHING_SDS = (1.5, 0.4)  # in periods: for a weak cycle, and for a strong one
MAX_PERIOD_FACTOR = 1.3  # the maximum factor on a period in one optimization


def solve_least_squares(
    mean_function: MeanFunction, series: WarpSeries, offset: Vector
) -> tuple[Vector, Vector]:
    """Return the coefficients at the fixed `offset`, and the residuals, with 0 in missing rows."""
    design = (
        mean_function.build_design(series.rows, series.rows + offset).T
        * series.is_observed[:, None]
    )
    coef = np.linalg.lstsq(design, series.values, rcond=1e-6)[0]
    return coef, series.values - design @ coef


def add_dominant_period(
    mean_function: MeanFunction, series: WarpSeries, offset: Vector
) -> MeanFunction:
    """Return `mean_function` with the dominant period of its residuals, in warped time, added."""
    positions = np.round(series.rows + offset).astype(int)
    residuals = np.bincount(
        positions - positions.min(), solve_least_squares(mean_function, series, offset)[1]
    )
    power = np.abs(np.fft.rfft(residuals, OVERSAMPLING * residuals.size)) ** 2
    frequencies = np.fft.rfftfreq(OVERSAMPLING * residuals.size)
    min_period = compute_min_period(mean_function.harmonics[len(mean_function.periods)])
    min_frequency = MIN_CYCLE_COUNT / mean_function.row_count
    is_allowed = (frequencies >= min_frequency) & (frequencies <= 1 / min_period)
    for existing_frequency in mean_function.frequencies / math.tau:
        is_allowed &= np.abs(frequencies - existing_frequency) > 1 / mean_function.row_count
    if not is_allowed.any():
        raise ValueError(
            f"y is too short to estimate {len(mean_function.periods) + 1} period(s), "
            f"got {mean_function.row_count} rows"
        )
    peak_index = _find_spectral_peak(power, is_allowed)
    return replace(
        mean_function, periods=(*mean_function.periods, float(1 / frequencies[peak_index]))
    )


def _find_spectral_peak(power: Vector, is_allowed: Any) -> int:
    """Return the index of the peak in the band with the most `power` above the noise floor.

    Bands are compared instead of single frequencies, because warping broadens a spectral line.
    """
    cumulative_excess = np.append(
        0.0, np.cumsum(is_allowed * (power - np.median(power) / math.log(2)))
    )
    centers = np.flatnonzero(is_allowed)
    half_widths = np.maximum(RELATIVE_BANDWIDTH * centers, OVERSAMPLING / 2).astype(int)
    starts = np.maximum(centers - half_widths, 0)
    ends = np.minimum(centers + half_widths + 1, power.size)
    best = (cumulative_excess[ends] - cumulative_excess[starts]).argmax()
    return starts[best] + np.where(is_allowed, power, -1.0)[starts[best] : ends[best]].argmax()


def compute_period_factor_bounds(mean_function: MeanFunction) -> tuple[Vector, Vector]:
    """Return the minimum and the maximum factor on each period.

    A period beyond the maximum would be indistinguishable from a trend.
    """
    periods = np.array(mean_function.periods)
    min_periods = np.array([compute_min_period(n) for n in mean_function.harmonics[: periods.size]])
    min_factors = min_periods / periods
    max_factors = mean_function.row_count / MIN_CYCLE_COUNT / periods
    return (
        min_factors.clip(1 / MAX_PERIOD_FACTOR, 1 - 1e-9),
        max_factors.clip(1 + 1e-9, MAX_PERIOD_FACTOR),
    )


def fit_nonlinear_parameters(
    mean_function: MeanFunction,
    series: WarpSeries,
    offset: Vector,
    fits_periods: bool,
    parameter_names: list[str],
) -> MeanFunction:
    """Optimize the parameters in `parameter_names` and, if `fits_periods`, the periods."""
    period_count = len(mean_function.periods) if fits_periods else 0
    lower, upper = np.log(compute_period_factor_bounds(mean_function))[:, :period_count]
    start = np.array(
        [*np.zeros(period_count), *(getattr(mean_function, name) for name in parameter_names)]
    )
    if not start.size:
        return mean_function

    def build_mean_function(values: Vector) -> MeanFunction:
        scaled_periods = np.array(mean_function.periods) * np.exp(
            values[:period_count] if fits_periods else 0.0
        )
        parameters = dict(zip(parameter_names, values[period_count:], strict=True))
        return replace(mean_function, periods=tuple(scaled_periods.tolist()), **parameters)

    limits = np.full(len(parameter_names), MAX_NONLINEAR_PARAMETER)
    result = optimize.least_squares(
        lambda values: solve_least_squares(build_mean_function(values), series, offset)[1],
        start,
        bounds=(np.append(lower, -limits), np.append(upper, limits)),
        x_scale="jac",
        ftol=1e-5,
    )
    return build_mean_function(result.x)


def propose_initial_offsets(mean_function: MeanFunction, series: WarpSeries) -> list[Vector]:
    """Return candidate initial offsets: zero, then the local phase of the dominant cycle.

    The local phase is estimated by complex demodulation, once for each of `SMOOTHING_SDS`.
    """
    paths = [np.zeros(mean_function.row_count)]
    if not mean_function.periods:
        return paths
    residuals = solve_least_squares(replace(mean_function, periods=()), series, paths[0])[1]

    def demodulate_cycle(period: float, smoothing: float) -> Vector:
        demodulated = residuals * np.exp(-1j * math.tau * series.rows / period)
        return _smooth_gaussian(demodulated, smoothing * period)

    period = max(
        mean_function.periods,
        key=lambda period: np.abs(demodulate_cycle(period, SMOOTHING_SDS[-1])).sum(),
    )
    phases = (
        np.unwrap(np.angle(demodulate_cycle(period, smoothing))) for smoothing in SMOOTHING_SDS
    )
    return paths + [series.pin_offset(phase * period / math.tau) for phase in phases]


def _smooth_gaussian(values: Any, sd: float) -> Any:
    """Convolve `values` with a Gaussian truncated at 3 times `sd`.

    This uses the FFT, because direct convolution would cost O(rows * period).
    """
    radius = round(3 * sd)
    window = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sd) ** 2)
    size = fft.next_fast_len(values.size + 2 * radius)
    smoothed = fft.ifft(fft.fft(values, size) * fft.fft(window / window.sum(), size))
    smoothed = smoothed[radius : radius + values.size]
    # Inside a long gap the result is only rounding error, whose phase is arbitrary.
    return np.where(np.abs(smoothed) > 1e-12 * np.abs(values).max(), smoothed, 0.0)
