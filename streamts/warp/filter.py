"""Online warp regression. At row t:

    y[t] = intercept + amplitude * sin(2 pi (t + offset[t]) / period) + harmonics + noise

The offset is a random walk. The first block of observations, one period long, determines the
standardization and the initial estimates. After each later block, the filter restarts if it no
longer fits the stream.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamts.durations import Duration, is_duration
from streamts.errors import ArgumentError
from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.compiler.simd import LANES
from streamts.kernels.jit import inline, jit_optsize, kernel
from streamts.kernels.record import Saved
from streamts.kernels.regression.forecast_intervals import compute_normal_multiplier
from streamts.kernels.status import CONSTANT, MISSING, OK, WARMING
from streamts.operators.arguments import MAX_ROWS, real, validate_integer
from streamts.operators.base import Operator
from streamts.operators.driver import State
from streamts.operators.fields import Number
from streamts.operators.forecasting.forecaster import LEVEL_RANGE
from streamts.warp import filter_bank
from streamts.warp.block_statistics import BlockStatistics, add_to_block
from streamts.warp.limits import MAX_HARMONICS, compute_min_period

if TYPE_CHECKING:
    from streamts.graph.nodes import WarpNode  # noqa: F401

MIN_BLOCK_SIZE = 16
HALFLIFE_PERIODS = 20  # the default half-life
OUTLIER_THRESHOLD = 6.0  # in sds from the forecast
MAX_OUTLIER_FRACTION = 0.25  # of the observations in a block
MIN_INITIAL_NOISE = 0.05  # as a fraction of the first block's variance


class WarpResult(NamedTuple):
    offset: Number
    amplitude: Number
    intercept: Number
    sigma_y: Number
    sigma_t: Number
    forecast: Number
    low: Number
    high: Number
    next_peak: Number


class WarpState(State):
    stored_keys = {
        "filter_status": "stage",
        "center": "centre",
        "predicted_mean": "expected",
        "predicted_sd": "sd",
    }

    period: float
    block_size: int
    z_critical: float  # the half-width of the prediction interval, in sds
    filter_status: Saved[int]  # OK while the bank is running, otherwise WARMING or CONSTANT
    origin: Saved[float]
    center: Saved[float]  # the bank's input is (y - origin - center) / scale
    scale: Saved[float]
    next_row: Saved[int]  # the row of the bank's current prediction
    predicted_mean: Saved[float]
    predicted_sd: Saved[float]
    phase: Saved[float]  # the unwrapped offset, in radians
    block: BlockStatistics
    bank: filter_bank.FilterBank


@kernel
def update_warp_filter(state: WarpState, y: Vector, out: WarpResult) -> int:
    status = MISSING
    for i in range(y.size):
        status = MISSING if math.isnan(y[i]) else _process_observation(state, state.rows + i, y[i])
        if status == OK:
            _write_result(state, state.rows + i, out, i)
        else:
            for field in out:
                field[i] = math.nan
    return status


@jit_optsize
def _process_observation(state: WarpState, row: int, y: float) -> int:
    """Update `state` with the observation `y` at `row`, and return the status."""
    block, angle = state.block, _compute_angle(state, row)
    if state.filter_status == OK:
        if row > state.next_row:
            _advance_bank(state, row - state.next_row, row)
        standardized = (y - state.origin - state.center) / state.scale
        if abs(standardized - state.predicted_mean) <= OUTLIER_THRESHOLD * state.predicted_sd:
            filter_bank.set_angle(state.bank, angle)
            filter_bank.update_bank(state.bank, standardized)
        else:
            block.outlier_count += 1
    elif block.count == 0:
        state.origin = y
    add_to_block(block, y - state.origin, angle)
    if state.filter_status == CONSTANT and block.maximum > block.minimum:
        state.filter_status = WARMING
    if block.count >= state.block_size:
        state.filter_status = (
            _check_block(state) if state.filter_status == OK else _initialize_bank(state)
        )
        block.count = 0
    if state.filter_status == OK:
        _advance_bank(state, 1, row + 1)
    return state.filter_status


@jit_optsize
def _initialize_bank(state: WarpState) -> int:
    """Initialize the bank from the completed warm-up block, and return the new status."""
    block = state.block
    mean = block.sum_x / block.count
    variance = block.sum_xx / block.count - mean * mean
    if not variance > 0.0:
        return CONSTANT
    state.center, state.scale = mean, math.sqrt(variance)
    sine, cosine = block.sum_x_sin - mean * block.sum_sin, block.sum_x_cos - mean * block.sum_cos
    amplitude = 2 * math.hypot(sine, cosine) / block.count / state.scale
    noise_variance = max(1 - amplitude**2 / 2, MIN_INITIAL_NOISE)
    filter_bank.reset_bank(state.bank, amplitude, math.atan2(cosine, sine), noise_variance)
    return OK


@jit_optsize
def _check_block(state: WarpState) -> int:
    """Return WARMING if the completed block requires a restart, otherwise OK.

    Many outliers indicate a structural break. A range below the noise sd indicates that the
    variance of the stream has collapsed.
    """
    block, outlier_count = state.block, state.block.outlier_count
    block.outlier_count = 0
    noise_sd = state.scale * filter_bank.estimate_scales(state.bank)[0]
    has_collapsed = block.maximum - block.minimum < noise_sd
    return WARMING if has_collapsed or outlier_count > MAX_OUTLIER_FRACTION * block.count else OK


@jit_optsize
def _advance_bank(state: WarpState, row_count: int, target_row: int) -> None:
    """Advance the bank by `row_count` rows, and store its prediction for `target_row`."""
    filter_bank.apply_transition(state.bank, row_count)
    filter_bank.set_angle(state.bank, _compute_angle(state, target_row))
    state.predicted_mean, state.predicted_sd = filter_bank.predict_observation(state.bank)
    state.next_row = target_row


@jit_optsize
def _write_result(state: WarpState, row: int, out: WarpResult, i: int) -> None:
    """Write the estimates at `row` to index `i` of `out`, in the units of y."""
    bank, scale, rows_per_radian = state.bank, state.scale, state.period / math.tau
    mean_phase = filter_bank.compute_mean_phase(bank)
    state.phase += (mean_phase - state.phase + math.pi) % math.tau - math.pi
    noise_sd, step_sd = filter_bank.estimate_scales(bank)
    forecast = state.origin + (state.center + scale * state.predicted_mean)
    peak_angle = filter_bank.find_peak_angle(bank)
    angle_to_peak = (peak_angle - _compute_angle(state, row) - state.phase) % math.tau
    out.offset[i] = state.phase * rows_per_radian
    out.amplitude[i] = scale * abs(filter_bank.estimate_coefficient(bank, filter_bank.AMPLITUDE))
    out.intercept[i] = state.origin + (
        state.center + scale * filter_bank.estimate_coefficient(bank, filter_bank.INTERCEPT)
    )
    out.sigma_y[i] = scale * noise_sd
    out.sigma_t[i] = step_sd * state.period / bank.regressors.shape[1]
    out.forecast[i] = forecast
    out.low[i] = forecast - state.z_critical * scale * state.predicted_sd
    out.high[i] = forecast + state.z_critical * scale * state.predicted_sd
    out.next_peak[i] = angle_to_peak * rows_per_radian


@inline
def _compute_angle(state: WarpState, row: int) -> float:
    """Return the unwarped phase of `row`, in radians."""
    return math.tau * (row % state.period) / state.period


class WarpFilter(Operator["WarpNode", WarpResult]):
    """Track a cycle whose time offset is a random walk, estimating all parameters online.

    Parameters
    ----------
    period : float or duration
        The period, in rows or as a duration. At least 4 rows, and 2 * `harmonics` + 1.
    harmonics : int, default 1
        The number of harmonics, including the fundamental. At most 8.
    halflife : float, optional
        The half-life of the estimates, in observations. The default is 20 periods.
    level : float, default 0.95
        The coverage probability of the prediction interval.
    cells : int, default 64
        The number of grid cells for the offset: a multiple of 8 from 16 to 1,024, and at least
        8 per harmonic.

    Returns
    -------
    offset : float
        The unwrapped offset in rows, relative to sin(2 pi row / period).
    amplitude : float
        The amplitude of the fundamental.
    intercept : float
        The mean of the series over a cycle.
    sigma_y : float
        The standard deviation of the observation noise.
    sigma_t : float
        The standard deviation of one step of the offset, in rows.
    forecast : float
        The predictive mean of the next row.
    low, high : float
        The bounds of the prediction interval of the next row.
    next_peak : float
        The number of rows until the next peak.

    Notes
    -----
    It runs a Kalman filter at each of `cells` offsets, for each of eleven values of `sigma_t` from
    0.01 to 0.32 sqrt(`period`). The grid adds about 2 * `amplitude` / `cells` to `sigma_y`.

    Results start after one period of observations, and at least 16. A missing row has no result,
    but advances time. A value more than 6 standard deviations from its forecast is ignored. If over
    a quarter of a period's values are ignored, or they span less than `sigma_y`, the filter resets.

    Examples
    --------
    >>> wave = 5 + 2 * np.sin(2 * np.pi * (np.arange(400) + 3) / 40)
    >>> last = WarpFilter(period=40).update_many(wave + 0.1 * (-1) ** np.arange(400))
    >>> [round(field[-1].item()) for field in (last.amplitude, last.offset, last.next_peak)]
    [2, 3, 8]
    """

    period: float | Duration
    harmonics: int = 1
    halflife: float | None = None
    level: float = 0.95
    cells: int = 64

    kernel = update_warp_filter
    counts_rows = True
    examples = (
        {"period": 24.5, "cells": 32},
        {"period": "30s", "harmonics": 2, "halflife": 90, "level": 0.8, "cells": 24},
    )
    example_rows = 200
    level_free = ("offset", "amplitude", "sigma_y", "sigma_t", "next_peak")
    scale_free = ("offset", "sigma_t", "next_peak")

    def new_state(self) -> WarpState:
        harmonic_count = validate_integer("harmonics", self.harmonics, 1, MAX_HARMONICS)
        cell_count = validate_integer("cells", self.cells, max(16, LANES * harmonic_count), 1024)
        if cell_count % LANES:
            raise ArgumentError("cells", f"a multiple of {LANES}", cell_count)
        z_critical = compute_normal_multiplier(real("level", self.level, *LEVEL_RANGE))
        halflife = (
            None if self.halflife is None else real("halflife", self.halflife, MIN_BLOCK_SIZE)
        )
        period_rows = (
            self.rows_in("period", self.period) if is_duration(self.period) else self.period
        )
        period = real("period", period_rows, compute_min_period(harmonic_count), MAX_ROWS)
        return WarpState(
            period=period,
            block_size=max(math.ceil(period), MIN_BLOCK_SIZE),
            z_critical=z_critical,
            filter_status=WARMING,
            block=BlockStatistics(),
            bank=filter_bank.FilterBank.create(
                period, harmonic_count, cell_count, halflife or HALFLIFE_PERIODS * period
            ),
        )

    def example_inputs(self, prices: Matrix) -> Matrix:
        angles = math.tau * (np.arange(prices.shape[1]) + prices) / self.state.period
        return prices + np.round(8 * np.sin(angles) * 2**20) / 2**20
