"""The kernel of `SARIMAX`: model updates for observations, gaps and exogenous inputs."""

import math
from typing import Any, NamedTuple

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.jit import inline, jit_entry, jit_optsize, kernel
from streamts.kernels.record import Saved
from streamts.kernels.regression.ewma import WeightedMean, get_mean, update_mean
from streamts.kernels.regression.forecast_intervals import (
    record_forecasts,
    replace_infinity,
    update_multipliers,
    write_interval,
)
from streamts.kernels.status import WARMING, get_result_status
from streamts.operators.fields import Number, Numbers
from streamts.operators.forecasting.forecaster import ForecastState, write_undefined
from streamts.operators.forecasting.sarimax.estimator import (
    SARIMAEstimator,
    reset_estimator,
    update_coefficients,
    update_input_activity,
)
from streamts.operators.forecasting.sarimax.imputation import (
    assimilate_error,
    can_update_polynomials,
    count_imputed_rows,
    fill_corrected_gradient,
    forecast_horizon,
    get_correction_and_variance,
    impute_gap,
    skip_presample_row,
)
from streamts.operators.forecasting.sarimax.kalman_correction import (
    KalmanCorrections,
    reset_corrections,
)
from streamts.operators.forecasting.sarimax.recursion import (
    AR,
    DIFFERENCE,
    ERROR,
    LEVEL,
    MA,
    SEASONAL_AR,
    SEASONAL_MA,
    SARIMAModel,
    forecast_row,
    get_input_column,
    predict_difference,
    wrap_index,
    write_level,
)

DIVERGENCE_THRESHOLD = 1e290  # a larger sum of squares is close to overflow


class SARIMAXResult(NamedTuple):
    forecast: Number
    low: Number
    high: Number
    residual: Number
    sigma: Number
    coef: Numbers
    intercept: Number


class SARIMAXState(ForecastState):
    model: SARIMAModel
    estimator: SARIMAEstimator
    corrections: KalmanCorrections
    forecast_corrections: KalmanCorrections  # scratch space for forecasts
    first_update_row: int  # earlier rows are used only as lags
    exog_lag: int
    next_row: Saved[int]  # the first row that is not in the model's history
    # Subtracted from y and each input: their first values, if there is an intercept.
    origin: Saved[Vector]
    inputs: Saved[Vector]  # the latest exogenous inputs
    inputs_end_row: Saved[int]  # the row of `inputs`, plus 1
    # The mean squared effect on y of a row's change in the inputs.
    input_change_variance: WeightedMean

    stored_keys = {
        "corrections": "revisions",
        "inputs_end_row": "inputs_until",
        "input_change_variance": "surprise",
    }

    def get_saved_fields(self) -> dict[str, Any]:
        """Return the values to store. `corrections` is large, so it is omitted while inactive."""
        omitted = {"forecast_corrections"}
        if not self.corrections.remaining_rows:
            omitted.add("corrections")
        return {
            name: value for name, value in super().get_saved_fields().items() if name not in omitted
        }

    def load(self, saved: dict[str, Any]) -> None:
        self.corrections.remaining_rows = self.stored_keys["corrections"] in saved
        super().load(saved)


@inline
def forecast_sarimax(state: SARIMAXState, row: int, means: Vector, standard_errors: Vector) -> None:
    """Fill `means` and `standard_errors` from `row` on, holding the last observed inputs."""
    model, sigma = state.model, math.sqrt(get_mean(state.estimator.noise_variance))
    if math.isnan(sigma):
        means[:] = standard_errors[:] = math.nan
        return
    variances = standard_errors  # in units of sigma^2, until the last loop converts them
    if row == state.next_row and means.size == 1:
        correction, variances[0] = get_correction_and_variance(state.corrections, model.current_row)
        # This overwrites only an unused entry of the history.
        means[0] = forecast_row(model, model.history, model.current_row, correction)
    else:
        gap_length = count_imputed_rows(model, row - state.next_row)
        forecast_horizon(
            model, state.corrections, state.forecast_corrections, gap_length, means, variances
        )
    for h in range(means.size):
        means[h] += state.origin[0]
        standard_errors[h] = sigma * math.sqrt(variances[h])


sarimax_forecast_entry = jit_entry(forecast_sarimax)


@kernel
def update_sarimax(state: SARIMAXState, y: Vector, exog: Matrix, out: SARIMAXResult) -> int:
    return _update_rows(state, y, exog, out)


@jit_optsize  # has no effect on `update_sarimax` itself, which the driver inlines
def _update_rows(state: SARIMAXState, y: Vector, exog: Matrix, out: SARIMAXResult) -> int:
    for i in range(y.size):
        row, has_inputs = state.rows + i, True
        for j in range(state.inputs.size):
            has_inputs &= not math.isnan(exog[i, j])
        has_regressors = 0 < row == state.inputs_end_row if state.exog_lag else has_inputs
        value = y[i] if has_regressors else math.nan
        residual = math.nan
        if has_inputs and not state.exog_lag:
            _store_inputs(state, row, exog[i])
        if not math.isnan(value):
            residual = _process_observation(state, row, value)
        if has_inputs and state.exog_lag:
            _store_inputs(state, row, exog[i])
        if has_inputs and not math.isnan(y[i]) and state.estimator.noise_variance.weight > 0.0:
            _write_forecast(state, row, y[i], out, i)
            _write_coefficients(state, out, i)
            out.residual[i] = residual
            continue
        if not math.isnan(residual):  # score the earlier forecasts, but record no new ones
            state.intervals.margins[update_multipliers(state.intervals, row, value)] = math.nan
        write_undefined(out, i)
        out.coef[i] = out.intercept[i] = math.nan
    return get_result_status(out.forecast[-1], WARMING)


@inline
def _store_inputs(state: SARIMAXState, row: int, inputs: Vector) -> None:
    for j in range(inputs.size):
        update_input_activity(state.estimator, j, inputs[j] != state.inputs[j])
        state.inputs[j], state.inputs_end_row = inputs[j], row + 1


@inline
def _process_observation(state: SARIMAXState, row: int, value: float) -> float:
    """Update the model with `value` at `row`, and return its forecast error, or NaN if none."""
    model, estimator = state.model, state.estimator
    history, inputs = model.history, state.inputs
    if model.current_row == 0:
        _initialize_origin(state, row, value)
    gap_length = count_imputed_rows(model, row - state.next_row)
    was_defined = estimator.noise_variance.weight > 0.0
    if inputs.size and was_defined:
        _record_input_change(state, _compute_input_effect(state))
    if gap_length:
        impute_gap(model, estimator, state.corrections, gap_length, state.first_update_row)
    t, error, shock = model.current_row, math.nan, 0.0
    for j in range(inputs.size):
        write_level(model, history, t, get_input_column(LEVEL, j), inputs[j] - state.origin[j + 1])
    write_level(model, history, t, LEVEL, value - state.origin[0])
    if t >= state.first_update_row:
        error, shock = _fit_observation(model, estimator, state.corrections)
    elif state.corrections.remaining_rows:
        skip_presample_row(model, state.corrections)
    history[wrap_index(history, t), ERROR] = shock
    model.current_row, state.next_row = t + 1, row + 1
    _restart_if_diverged(state, shock)
    return error if was_defined else math.nan


@inline
def _fit_observation(
    model: SARIMAModel, estimator: SARIMAEstimator, corrections: KalmanCorrections
) -> tuple[float, float]:
    """Update the coefficients, and return the current row's forecast error and estimated shock."""
    history, t = model.history, model.current_row
    correction, variance = get_correction_and_variance(corrections, t)
    difference = history[wrap_index(history, t), DIFFERENCE]
    error = difference - predict_difference(model, history, t) - model.intercept - correction
    fill_corrected_gradient(model, estimator, corrections)
    posterior_error = update_coefficients(
        estimator, model, error, 1.0 / variance, can_update_polynomials(corrections, t)
    )
    if corrections.remaining_rows:
        return error, assimilate_error(model, estimator, corrections, posterior_error)
    return error, posterior_error


@inline
def _restart_if_diverged(state: SARIMAXState, shock: float) -> None:
    estimator = state.estimator
    magnitude = shock * shock + estimator.noise_variance.total
    for j in range(len(estimator.information)):
        magnitude += estimator.information[j, j]
    if not magnitude < DIVERGENCE_THRESHOLD:
        reset_estimator(estimator, state.model)
        reset_corrections(state.corrections)
        state.input_change_variance.total = state.input_change_variance.weight = 0.0


@inline
def _initialize_origin(state: SARIMAXState, row: int, value: float) -> None:
    state.next_row = row
    if state.estimator.has_intercept:
        state.origin[0] = value
        for j in range(state.inputs.size):
            state.origin[j + 1] = state.inputs[j]


@inline
def _record_input_change(state: SARIMAXState, effect: float) -> None:
    means = state.intervals.means
    if not state.exog_lag:
        update_mean(
            state.input_change_variance,
            min(effect * effect, DIVERGENCE_THRESHOLD),
            state.estimator.decay,
        )
    for ring_index in range(len(means)):  # intervals adapt to the errors conditional on the inputs
        for h in range(len(means)):
            means[ring_index, h] += effect


@inline
def _compute_input_effect(state: SARIMAXState) -> float:
    """Return the effect on y of the change from the history's last inputs to `state.inputs`."""
    model, inputs, effect = state.model, state.inputs, 0.0
    latest = model.history[wrap_index(model.history, model.current_row - 1)]
    for j in range(inputs.size):
        effect += model.beta[j] * (
            inputs[j] - state.origin[j + 1] - latest[get_input_column(LEVEL, j)]
        )
    return effect


@inline
def _write_forecast(
    state: SARIMAXState, row: int, value: float, out: SARIMAXResult, i: int
) -> None:
    intervals = state.intervals
    ring_index = update_multipliers(intervals, row, value)
    forecast_sarimax(state, row + 1, intervals.means[ring_index], intervals.standard_errors)
    record_forecasts(intervals, ring_index, out, i)
    if state.inputs.size:
        input_change_variance = (
            get_mean(state.input_change_variance) if state.input_change_variance.weight else 0.0
        )
        margin = intervals.multipliers[0] * math.sqrt(
            intervals.standard_errors[0] ** 2 + input_change_variance
        )
        write_interval(out.forecast[i] + _compute_input_effect(state), margin, out, i)
    out.sigma[i] = math.sqrt(get_mean(state.estimator.noise_variance))


@inline
def _write_coefficients(state: SARIMAXState, out: SARIMAXResult, i: int) -> None:
    model, index = state.model, 0
    out.coef[i, 0] = math.nan  # the placeholder for a model without coefficients
    for polynomial in AR, MA, SEASONAL_AR, SEASONAL_MA:
        for power in range(1, model.degrees[polynomial] + 1):
            coefficient = model.polynomials[polynomial, power]
            out.coef[i, index] = coefficient if polynomial >= MA else 0.0 - coefficient
            index += 1
    offset = state.origin[0]
    for j in range(model.beta.size):
        out.coef[i, index + j] = model.beta[j]
        offset -= model.beta[j] * state.origin[j + 1]
    shift = 0.0 if model.differencing_rows else offset * (1.0 + model.ar.weights.sum())
    out.intercept[i] = replace_infinity(model.intercept + shift)
