"""The kernel of `AR`: least-squares fits for eight rows at once, and their forecasts.

    d[t] = y[t] - y[t-1] = intercept + b[1] y[t-1] + b[2] d[t-1] + ... + b[order] d[t-order+1]

That is the autoregression in a form that stays well conditioned for a near-integrated series. The
columns of the Gram matrix are the constant, those regressors and d[t], and each lane is a row. The
matrix is updated rather than its inverse, so constant input causes no covariance windup.
"""

import math
from typing import NamedTuple

import numpy as np

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.compiler.simd import (
    LANES,
    Lanes,
    Mask,
    broadcast,
    extract_lane,
    iota,
    load,
    sqrt,
    store,
    store_masked,
    where,
)
from streamts.kernels.history import copy_values
from streamts.kernels.jit import inline, jit_entry, jit_optsize, kernel
from streamts.kernels.record import Saved, Shared
from streamts.kernels.regression.autoregression import (
    DIFFERENCE,
    LEVEL,
    append_levels,
    compute_rounding_noise,
)
from streamts.kernels.regression.forecast_intervals import record_forecasts, update_multipliers
from streamts.kernels.regression.gram import Gram, update_gram
from streamts.kernels.regression.least_squares import factorize_ldl, solve_coefficients
from streamts.kernels.regression.order_selection import Criterion, select_order
from streamts.kernels.status import CONSTANT, DEGENERATE, WARMING, get_result_status
from streamts.operators.fields import Count, Number, Numbers
from streamts.operators.forecasting.forecaster import ForecastState

LEVEL_COLUMN = 1


class ARResult(NamedTuple):
    coef: Numbers
    intercept: Number
    sigma: Number
    forecast: Number
    residual: Number
    low: Number
    high: Number
    order: Count


class ARState(ForecastState):
    order: int  # the maximum order, if `criterion` selects one
    criterion: int  # a `Criterion`
    first_column: int  # 1 if the model has no intercept
    min_values: int
    value_count: Saved[int]
    coef: Saved[Vector]
    intercept: Saved[float]
    sigma: Saved[float]
    forecast: Saved[float]
    gram: Gram
    solution: Shared[Matrix]  # [column, lane]

    stored_keys = {"value_count": "values"}


@kernel
def update_ar(state: ARState, levels: Vector, out: ARResult) -> int:
    gram = state.gram
    adaptive_horizons = state.intervals.adaptive_horizons
    multiplier = state.intervals.multipliers[0]
    # Multi-step forecasts need the state after each row.
    chunk_size = 1 if adaptive_horizons > 1 else LANES
    offset, status_if_nan, previous_forecast = 0, WARMING, state.forecast
    while offset < levels.size:
        row_count = append_levels(gram, levels[offset : offset + chunk_size])
        state.value_count += row_count
        if update_gram(gram, row_count) and state.value_count >= state.min_values:
            status_if_nan = _fit_group(state, out, offset, offset + row_count)
        else:
            for row in range(offset, offset + row_count):
                out.coef[row] = out.intercept[row] = out.sigma[row] = math.nan
                out.forecast[row] = out.order[row] = math.nan
        if adaptive_horizons:
            _adapt_intervals(state, levels, out, offset, offset + row_count)
        offset += row_count
    out.residual[0] = levels[0] - previous_forecast
    for row in range(1, levels.size):
        out.residual[row] = levels[row] - out.forecast[row - 1]
    if not adaptive_horizons:
        for row in range(levels.size):
            margin = multiplier * out.sigma[row]
            out.low[row], out.high[row] = out.forecast[row] - margin, out.forecast[row] + margin
    _store_fit(state, out, levels.size - 1)
    return get_result_status(state.forecast, status_if_nan)


@jit_optsize
def forecast_ar(state: ARState, _row: int, means: Vector, standard_errors: Vector) -> None:
    """Fill `means` and `standard_errors` with the forecasts of the next rows."""
    coef, history = state.coef, state.gram.history
    if math.isnan(state.forecast) or history.filled < coef.size:
        means[:] = standard_errors[:] = math.nan
        return
    means[0], standard_errors[0] = state.forecast, state.sigma
    for h in range(1, means.size):  # `standard_errors` first holds the impulse response
        means[h], standard_errors[h] = state.intercept, 0.0
        for lag in range(1, coef.size + 1):
            if lag <= h:
                means[h] += coef[lag - 1] * means[h - lag]
                standard_errors[h] += coef[lag - 1] * standard_errors[h - lag]
            else:
                means[h] += coef[lag - 1] * history.values[LEVEL, history.filled + h - lag]
    for h in range(1, means.size):
        standard_errors[h] = math.sqrt(standard_errors[h - 1] ** 2 + standard_errors[h] ** 2)


ar_forecast_entry = jit_entry(forecast_ar)


@inline
def _store_fit(state: ARState, out: ARResult, row: int) -> None:
    copy_values(out.coef[row], state.coef)
    state.intercept, state.sigma = out.intercept[row], out.sigma[row]
    state.forecast = out.forecast[row]


@jit_optsize
def _adapt_intervals(state: ARState, levels: Vector, out: ARResult, first: int, end: int) -> None:
    intervals = state.intervals
    for row in range(first, end):
        ring_index = update_multipliers(intervals, state.value_count - end + row, levels[row])
        intervals.means[ring_index, 0] = out.forecast[row]
        intervals.standard_errors[0] = out.sigma[row]
        if intervals.adaptive_horizons > 1:
            _store_fit(state, out, row)
            forecast_ar(state, 0, intervals.means[ring_index], intervals.standard_errors)
        record_forecasts(intervals, ring_index, out, row)


@inline
def _fit_group(state: ARState, out: ARResult, first: int, end: int) -> int:
    """Solve the current group, whose latest lanes are the rows `first` to `end` of `out`.

    Return the status that applies if the result of the last row is undefined.
    """
    gram, order, solution = state.gram, state.order, state.solution
    matrix, response, lane_count = gram.matrix, order + 1, gram.history.filled - gram.group_start
    group_row = end - lane_count  # the row of lane 0; negative if an earlier call began the group
    weight = load(matrix, (0, 0, 0))
    factorize_ldl(
        matrix,
        state.first_column,
        response + 1,
        LEVEL_COLUMN,
        compute_rounding_noise(gram),
        solution,
    )
    selected_order = broadcast(order)
    if state.criterion != Criterion.FIXED:
        selected_order = select_order(matrix, weight, gram.decay, state.criterion, solution[0])
    store(solution, (0, 0), broadcast(0.0))
    solve_coefficients(matrix, state.first_column, response + 1, solution)
    is_defined = iota(state.value_count - lane_count + 1) >= state.min_values
    for column in range(LEVEL_COLUMN, response):
        is_defined &= load(matrix, (column, column, 0)) > 0.0
    intercept, forecast = _compute_intercept_and_forecast(state)
    sigma = sqrt(load(matrix, (response, response, 0)) / weight)
    store_masked(out.intercept, group_row, where(is_defined, intercept, math.nan))
    store_masked(out.sigma, group_row, where(is_defined, sigma, math.nan))
    store_masked(out.forecast, group_row, where(is_defined, forecast, math.nan))
    store_masked(out.order, group_row, where(is_defined, selected_order, math.nan))
    _convert_to_level_coefficients(solution, order, is_defined)
    for i in range(first - group_row, lane_count):
        for lag in range(order):
            out.coef[np.uint64(group_row + i), np.uint64(lag)] = solution[lag, np.uint64(i)]
    is_constant = extract_lane(load(matrix, (LEVEL_COLUMN, LEVEL_COLUMN, 0)), lane_count - 1) == 0.0
    return CONSTANT if is_constant else DEGENERATE


@inline
def _compute_intercept_and_forecast(state: ARState) -> tuple[Lanes, Lanes]:
    gram, solution = state.gram, state.solution
    values, origin = gram.history.values, gram.origin
    level = load(values, (LEVEL, gram.group_start))
    intercept = difference = load(solution, (0, 0)) + origin[-1]
    for column in range(LEVEL_COLUMN, state.order + 1):
        coefficient = load(solution, (column, 0))
        regressor = (
            level
            if column == LEVEL_COLUMN
            else load(values, (DIFFERENCE, gram.group_start - column + 2))
        )
        intercept -= coefficient * origin[column]
        difference += coefficient * (regressor - origin[column])
    return intercept, level + difference


@inline
def _convert_to_level_coefficients(solution: Matrix, order: int, is_defined: Mask) -> None:
    """Convert `solution` from b to the coefficients on lagged levels.

    Those are 1 + b[1] + b[2], then b[3] - b[2], b[4] - b[3], ..., and finally -b[order].
    """
    carry = 1.0 + load(solution, (LEVEL_COLUMN, 0))
    for lag in range(order):
        difference = load(solution, (lag + 2, 0)) if lag < order - 1 else broadcast(0.0)
        store(solution, (lag, 0), where(is_defined, carry + difference, math.nan))
        carry = -difference
