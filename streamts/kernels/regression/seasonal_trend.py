"""Least squares on seasonal dummies and time, updated in constant time per row:

    y[t] = intercept[t mod season] + slope * t + e[t]

Without the slope, this fits seasonal means. With a season of one row, it fits a mean or a line. The
update is Welford's algorithm within each phase of the season. Each phase stores its means relative
to its last observation, so neither a large value nor a large row index costs accuracy.
"""

import math
from typing import Self

from streamts.kernels.arrays import Ints, Vector
from streamts.kernels.jit import inline
from streamts.kernels.record import Record, Saved
from streamts.kernels.regression.ewma import WeightedMean, apply_decay, update_mean


class SeasonalTrend(Record):
    has_slope: int
    decay: float  # per observation
    season_decay: float
    count: Saved[int]
    time_squares: Saved[float]  # about the mean row of each phase
    time_products: Saved[float]
    fit_variance: WeightedMean  # the mean squared in-sample residual
    noise_variance: WeightedMean  # the mean of each squared forecast error over its variance factor
    # The remaining fields are indexed by phase, and are as of that phase's last observation.
    weights: Saved[Vector]
    last_values: Saved[Vector]
    last_rows: Saved[Ints]
    last_counts: Saved[Ints]  # the value of `count`
    mean_value_offsets: Saved[Vector]  # the mean value minus `last_values`
    mean_row_offsets: Saved[Vector]  # the mean row minus `last_rows`

    stored_keys = {
        "fit_variance": "misfit",
        "noise_variance": "noise",
        "weights": "weight",
        "last_values": "value",
        "last_rows": "row",
        "last_counts": "number",
        "mean_value_offsets": "mean_value",
        "mean_row_offsets": "mean_row",
    }

    @classmethod
    def create(cls, season: int, decay: float, has_slope: bool) -> Self:
        phase_arrays = (
            "weights",
            "last_values",
            "last_rows",
            "last_counts",
            "mean_value_offsets",
            "mean_row_offsets",
        )
        return cls(
            has_slope=has_slope,
            decay=decay,
            season_decay=decay**season,
            fit_variance=WeightedMean(),
            noise_variance=WeightedMean(),
            **dict.fromkeys(phase_arrays, season),
        )


@inline
def get_phase(row: int, season: int) -> int:
    return row % season if season > 1 else 0


@inline
def get_slope(fit: SeasonalTrend) -> float:
    """Return the fitted slope, which is NaN until some phase has two observations."""
    return fit.time_products / fit.time_squares if fit.has_slope else 0.0


@inline
def predict_change(fit: SeasonalTrend, phase: int, row: int) -> float:
    """Return the fitted value at `row` minus the last value of `phase`, or NaN without a fit."""
    if fit.weights[phase] == 0.0:
        return math.nan
    return fit.mean_value_offsets[phase] + get_slope(fit) * _get_time_from_center(fit, phase, row)


@inline
def compute_variance_factor(fit: SeasonalTrend, phase: int, row: int) -> float:
    """Return the variance of the forecast error at `row`, divided by the noise variance."""
    slope_term = (
        _get_time_from_center(fit, phase, row) ** 2 / fit.time_squares if fit.has_slope else 0.0
    )
    return 1.0 + 1.0 / fit.weights[phase] + slope_term


@inline
def add_observation(fit: SeasonalTrend, phase: int, row: int, value: float) -> float:
    """Update the fit with `value` at `row`, and return the error of its previous forecast."""
    decay, change = fit.decay, value - fit.last_values[phase]
    error = change - predict_change(fit, phase, row)
    age = fit.count - fit.last_counts[phase]
    prior_weight = fit.weights[phase] * _compute_phase_decay(fit, age)
    prior_fraction = prior_weight / (prior_weight + 1.0)
    dt = _get_time_from_center(fit, phase, row)
    dy = change - fit.mean_value_offsets[phase]
    prior_squares = apply_decay(fit.time_squares, decay)
    if math.isnan(error):
        update_mean(fit.fit_variance, 0.0, decay)  # the fit passes through this observation
    else:
        update_mean(
            fit.noise_variance, error * (error / compute_variance_factor(fit, phase, row)), decay
        )
        slope_factor = (
            prior_squares / (prior_squares + prior_fraction * dt * dt)
            if prior_squares
            else 1.0 - fit.has_slope
        )
        update_mean(fit.fit_variance, error * (error * prior_fraction * slope_factor), decay)
    if fit.has_slope:
        fit.time_squares = prior_squares + prior_fraction * dt * dt
        fit.time_products = apply_decay(fit.time_products, decay) + prior_fraction * dt * dy
    fit.weights[phase], fit.last_counts[phase] = prior_weight + 1.0, fit.count
    fit.last_values[phase] = value
    fit.mean_value_offsets[phase] = apply_decay(-dy, prior_fraction)
    fit.last_rows[phase], fit.mean_row_offsets[phase] = row, -dt * prior_fraction
    fit.count += 1
    return error


@inline
def _get_time_from_center(fit: SeasonalTrend, phase: int, row: int) -> float:
    return (row - fit.last_rows[phase]) - fit.mean_row_offsets[phase]


@inline
def _compute_phase_decay(fit: SeasonalTrend, observation_count: int) -> float:
    if observation_count == fit.weights.size or fit.decay == 1.0:
        return fit.season_decay
    return fit.decay ** float(observation_count)
