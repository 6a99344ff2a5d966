"""The unobserved rows of a `SARIMAModel`: imputation in gaps, and forecasts of future rows.

With the Kalman corrections, the innovations of the true model are uncorrelated with the past, as
they are without gaps. This makes the estimates consistent.
"""

import numpy as np

from streamts.kernels.arrays import Vector
from streamts.kernels.compiler.pointers import flatten_array
from streamts.kernels.history import copy_values
from streamts.kernels.jit import inline, jit_optsize
from streamts.operators.forecasting.sarimax.estimator import SARIMAEstimator, fill_gradient
from streamts.operators.forecasting.sarimax.kalman_correction import (
    KalmanCorrections,
    copy_corrections,
    propagate_corrections,
)
from streamts.operators.forecasting.sarimax.kalman_covariance import REGULAR, KalmanCovariance
from streamts.operators.forecasting.sarimax.recursion import (
    AR,
    DIFFERENCE,
    MA,
    SEASONAL_AR,
    SEASONAL_MA,
    SARIMAModel,
    forecast_row,
    impute_row,
    simulate_row,
    wrap_index,
)

MAX_IMPUTED_ROWS = 10_000  # a longer gap is shortened by whole seasons
DIFFUSE_VARIANCE = 1e4  # the variance of a row that is imputed before the first fit
MAX_UPDATE_VARIANCE = 300.0  # above this state variance, the polynomials are not updated
# Column indices in `KalmanCorrections.pending`: the correction to a row's forecast, the number of
# imputed rows in its difference, and the first of the corrections to its gradient.
FORECAST, IMPUTED_COUNT, GRADIENT = range(3)


def create_corrections(model: SARIMAModel, estimator: SARIMAEstimator) -> KalmanCorrections:
    p, sp, q, sq = model.degrees.tolist()
    d, sd = model.differencing.tolist()
    covariance = KalmanCovariance.create(max(p + d, q), max(sp + sd, sq), model.season)
    return KalmanCorrections.create(covariance, GRADIENT + estimator.step.size)


@inline
def count_imputed_rows(model: SARIMAModel, gap_length: int) -> int:
    """Return the number of rows to impute: `gap_length`, bounded without changing the phase."""
    if gap_length <= MAX_IMPUTED_ROWS:
        return max(gap_length, 0)
    return MAX_IMPUTED_ROWS + (gap_length - MAX_IMPUTED_ROWS) % model.season


@inline
def get_correction_and_variance(corrections: KalmanCorrections, t: int) -> tuple[float, float]:
    """Return the correction to the forecast of row `t`, and the relative variance of its error."""
    if not corrections.remaining_rows:
        return 0.0, 1.0
    correction = corrections.pending[wrap_index(corrections.pending, t), FORECAST]
    return correction, 1 + corrections.covariance.excess_variance


@inline
def can_update_polynomials(corrections: KalmanCorrections, t: int) -> bool:
    """Return whether the state variance at row `t` is small enough to update the polynomials.

    After a long gap, very large corrections cancel each other, but only under the coefficients that
    they were computed with.
    """
    if not corrections.remaining_rows:
        return True
    covariance = corrections.covariance
    matrix = covariance.matrices[t % covariance.season // covariance.phases_per_group]
    return bool(covariance.excess_variance + matrix[REGULAR, REGULAR] < MAX_UPDATE_VARIANCE)


@inline
def fill_corrected_gradient(
    model: SARIMAModel, estimator: SARIMAEstimator, corrections: KalmanCorrections
) -> None:
    fill_gradient(estimator, model)
    if corrections.remaining_rows:
        gradient = estimator.gradients[wrap_index(estimator.gradients, model.current_row)]
        index = wrap_index(corrections.pending, model.current_row)
        for j in range(gradient.size):
            gradient[j] += corrections.pending[index, GRADIENT + j]


@jit_optsize
def impute_gap(
    model: SARIMAModel,
    estimator: SARIMAEstimator,
    corrections: KalmanCorrections,
    gap_length: int,
    first_update_row: int,
) -> None:
    """Impute `gap_length` missing rows, and propagate their uncertainty."""
    _fill_filter_polynomials(model, corrections.covariance)
    pending, innovations = corrections.pending, corrections.innovations
    for t in range(model.current_row, model.current_row + gap_length):
        correction = pending[wrap_index(pending, t), FORECAST]
        impute_row(model, correction)
        _remove_imputation_error(model, corrections, correction)
        if t >= first_update_row:
            fill_corrected_gradient(model, estimator, corrections)
        gradient = estimator.gradients[wrap_index(estimator.gradients, t)]
        innovations[FORECAST] = 0.0
        # An imputed row has no error, so its gradient propagates with its y.
        for j in range(gradient.size):
            innovations[GRADIENT + j], gradient[j] = gradient[j], 0.0
        for lag in model.differences.lags:
            pending[wrap_index(pending, t + lag), IMPUTED_COUNT] += 1
        propagate_corrections(
            corrections, t, False, 1.0 if t >= first_update_row else DIFFUSE_VARIANCE
        )
        model.current_row = t + 1


@jit_optsize
def assimilate_error(
    model: SARIMAModel, estimator: SARIMAEstimator, corrections: KalmanCorrections, error: float
) -> float:
    """Split the current row's `error` between imputed rows and its shock, and return the shock."""
    correction, variance = get_correction_and_variance(corrections, model.current_row)
    _fill_filter_polynomials(model, corrections.covariance)
    gradient = estimator.gradients[wrap_index(estimator.gradients, model.current_row)]
    weight = 1 / variance
    corrections.innovations[FORECAST] = shock = error * weight
    _remove_imputation_error(model, corrections, correction + error - shock)
    for j in range(gradient.size):
        gradient[j] *= weight
        corrections.innovations[GRADIENT + j] = -gradient[j]
    propagate_corrections(corrections, model.current_row, True, 1.0)
    return shock


@jit_optsize
def skip_presample_row(model: SARIMAModel, corrections: KalmanCorrections) -> None:
    """Advance past an observed row that precedes the first fit.

    Such a row has no forecast, so it carries no information on the imputed rows.
    """
    _fill_filter_polynomials(model, corrections.covariance)
    corrections.innovations[:] = 0.0
    propagate_corrections(corrections, model.current_row, True, DIFFUSE_VARIANCE**2)


@jit_optsize
def forecast_horizon(
    model: SARIMAModel,
    corrections: KalmanCorrections,
    scratch: KalmanCorrections,
    gap_length: int,
    means: Vector,
    variances: Vector,
) -> None:
    """Fill `means` and `variances` for the rows that follow `gap_length` unobserved rows.

    The variances are in units of the variance of e. `scratch` is overwritten.
    """
    row_count, impulse_ring, total = gap_length + means.size, model.impulse_ring, 0.0
    copy_values(flatten_array(model.history), flatten_array(model.forecast_ring))
    scratch.remaining_rows = 0
    if corrections.remaining_rows:
        copy_corrections(corrections, scratch)
        _fill_filter_polynomials(model, scratch.covariance)
        scratch.innovations[:] = 0.0
    for h in range(row_count):
        correction, variance = get_correction_and_variance(scratch, model.current_row + h)
        means[max(h - gap_length, 0)] = forecast_row(
            model, model.forecast_ring, model.current_row + h, correction
        )
        response = simulate_row(
            model, impulse_ring, model.differencing_rows + h, 0.0, 0.0 if h else 1.0
        )
        total += response**2
        variances[max(h - gap_length, 0)] = total + (variance - 1)
        if scratch.remaining_rows:
            # `total` already includes the variance of future shocks.
            propagate_corrections(scratch, model.current_row + h, False, 0.0)
    for h in range(min(row_count, len(impulse_ring))):
        impulse_ring[wrap_index(impulse_ring, model.differencing_rows + h)] = 0.0


@inline
def _remove_imputation_error(
    model: SARIMAModel, corrections: KalmanCorrections, imputation_error: float
) -> None:
    """Move `imputation_error` from the current row's difference to the pending corrections.

    A difference from an imputed row contains that row's error, which would bias the AR estimates.
    """
    pending, ar, t = corrections.pending, model.ar, model.current_row
    if ar.lags.size and pending[wrap_index(pending, t), IMPUTED_COUNT]:
        model.history[wrap_index(model.history, t), DIFFERENCE] -= imputation_error
        for i, lag in enumerate(ar.lags):
            pending[wrap_index(pending, t + lag), FORECAST] -= ar.weights[i] * imputation_error


@inline
def _fill_filter_polynomials(model: SARIMAModel, covariance: KalmanCovariance) -> None:
    """Set `covariance.polynomials`, with the differencing multiplied into the AR polynomials."""
    polynomials, binomials, products = model.polynomials, model.binomials, covariance.polynomials
    for polynomial in AR, SEASONAL_AR:
        for power in range(products.shape[1]):
            products[polynomial, power] = 0.0
        for power in range(model.degrees[polynomial] + 1):
            for k in range(model.differencing[polynomial] + 1):
                products[polynomial, np.uint64(power + k)] += (
                    binomials[polynomial, k] * polynomials[polynomial, power]
                )
    for polynomial in MA, SEASONAL_MA:
        for power in range(model.degrees[polynomial] + 1):
            products[polynomial, power] = polynomials[polynomial, power]
