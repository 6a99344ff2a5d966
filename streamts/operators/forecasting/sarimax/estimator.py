"""The recursive prediction-error method: one Gauss-Newton step per row on the coefficients.

    R = decay R + g g',    coefficients += (R + ridge)^-1 g e,    g = -de/d(coefficients)

It updates R rather than its inverse, so constant input causes no covariance windup. The entries of
g are the intercept, beta, and then each polynomial of the `SARIMAModel`.
"""

import math
from typing import Self

import numpy as np

from streamts.kernels.arrays import Cube, Matrix, Vector
from streamts.kernels.compiler.simd import LANES, broadcast, store
from streamts.kernels.jit import inline, jit_optsize
from streamts.kernels.record import Record, Saved, Shared
from streamts.kernels.regression.ewma import WeightedMean, apply_decay, update_mean
from streamts.kernels.regression.least_squares import factorize_ldl
from streamts.operators.forecasting.sarimax.recursion import (
    DIFFERENCE,
    ERROR,
    MA,
    SARIMAModel,
    apply_lags,
    expand_polynomials,
    filter_input,
    get_input_column,
    wrap_index,
)

# The first gradients are computed from poor coefficients, so they are forgotten faster.
EARLY_FORGETTING, EARLY_DECAY = 0.05, 0.99
RIDGE = 4.0  # in noise variances: a prior standard deviation of 1/2 on each polynomial coefficient
# With forgetting, a constant input becomes collinear with the intercept, and its beta would drift.
# A large ridge fixes beta once the weight of the input's last change is below this minimum.
MIN_INPUT_ACTIVITY, CONSTANT_INPUT_RIDGE = 0.05, 1e9
# Bounds on the reflection coefficients. Near 1, an MA filter never forgets its initial state.
AR_LIMIT, MA_LIMIT = 0.99999, 0.995
MAX_STEP_HALVINGS = 8


class SARIMAEstimator(Record):
    has_intercept: int
    decay: float
    update_count: Saved[int]
    early_forgetting: Saved[float]
    noise_variance: WeightedMean
    input_activity: Saved[Vector]  # [input]: the decayed weight of its last change
    information: Saved[Matrix]  # the lower triangle of R
    gradients: Saved[Matrix]  # a ring buffer, indexed like `SARIMAModel.history`
    system: Shared[Cube]
    pivot_thresholds: Shared[Matrix]
    step: Shared[Vector]
    candidate: Shared[Vector]

    stored_keys = {
        "update_count": "updates",
        "noise_variance": "noise",
        "input_activity": "activity",
    }

    @classmethod
    def create(cls, model: SARIMAModel, has_intercept: bool, decay: float) -> Self:
        size = has_intercept + model.beta.size + int(model.degrees.sum())
        return cls(
            has_intercept=has_intercept,
            decay=decay,
            early_forgetting=EARLY_FORGETTING,
            noise_variance=WeightedMean(),
            input_activity=np.ones(model.beta.size),
            information=(size, size),
            gradients=(len(model.history), size),
            system=(size + 1, size + 1, LANES),
            pivot_thresholds=(size + 1, LANES),
            step=size,
            candidate=model.polynomials.shape[1],
        )


@inline
def update_coefficients(
    estimator: SARIMAEstimator,
    model: SARIMAModel,
    error: float,
    weight: float,
    update_polynomials: bool,
) -> float:
    """Update the coefficients from the current row's `error`, and return its a posteriori error.

    The row's gradient must be filled first. Unless `update_polynomials` is set, only the intercept
    and beta change.
    """
    gradient = estimator.gradients[wrap_index(estimator.gradients, model.current_row)]
    linear_count = estimator.has_intercept + model.beta.size
    has_initial_fit = _has_initial_fit(estimator, model)
    decay = min(estimator.decay, 1.0 - estimator.early_forgetting)
    estimator.early_forgetting = apply_decay(estimator.early_forgetting, EARLY_DECAY)
    estimator.update_count += 1
    noise_variance, squared_error = estimator.noise_variance, weight * error * error
    ridge = RIDGE * (noise_variance.total + squared_error) / (noise_variance.weight + 1.0)
    residual_fraction = _factorize_system(estimator, gradient, weight, decay, linear_count, ridge)
    if has_initial_fit:
        update_mean(noise_variance, squared_error * residual_fraction, decay)
    _apply_step(estimator, model, weight * error, update_polynomials)
    expand_polynomials(model)
    for j in range(gradient.size):
        error -= gradient[j] * estimator.step[j]
    return error


@inline
def update_input_activity(estimator: SARIMAEstimator, j: int, has_changed: bool) -> None:
    estimator.input_activity[j] = (
        1.0 if has_changed else apply_decay(estimator.input_activity[j], estimator.decay)
    )


@jit_optsize
def reset_estimator(estimator: SARIMAEstimator, model: SARIMAModel) -> None:
    model.history[:] = model.polynomials[:, 1:] = model.beta[:] = model.intercept = 0.0
    estimator.information[:] = estimator.gradients[:] = 0.0
    estimator.noise_variance.total = estimator.noise_variance.weight = 0.0
    estimator.early_forgetting = EARLY_FORGETTING
    estimator.update_count = model.current_row = 0
    expand_polynomials(model)


@inline
def _has_initial_fit(estimator: SARIMAEstimator, model: SARIMAModel) -> bool:
    """Return whether the regression has a fit, which the polynomials and noise variance require."""
    return estimator.update_count >= estimator.has_intercept + model.beta.size


@inline
def fill_gradient(estimator: SARIMAEstimator, model: SARIMAModel) -> None:
    """Store the derivatives of the current row's forecast with respect to each coefficient."""
    gradient = estimator.gradients[wrap_index(estimator.gradients, model.current_row)]
    index, has_initial_fit = estimator.has_intercept, _has_initial_fit(estimator, model)
    if index:
        gradient[0] = 1.0
    for j in range(model.beta.size):
        gradient[index] = filter_input(model, model.history, model.current_row, j)
        index += 1
    for polynomial in range(len(model.polynomials)):
        for power in range(1, model.degrees[polynomial] + 1):
            gradient[index] = (
                _compute_derivative(model, polynomial, power) if has_initial_fit else 0.0
            )
            index += 1
    for j in range(gradient.size):
        gradient[j] -= apply_lags(model.ma, estimator.gradients, model.current_row, j)


@inline
def _compute_derivative(model: SARIMAModel, polynomial: int, power: int) -> float:
    """Return the direct derivative of the forecast for the coefficient `power` of `polynomial`.

    The coefficient multiplies the partner polynomial: the seasonal one for a regular one, and vice
    versa.
    """
    history, partner, total = model.history, polynomial ^ 1, 0.0
    power_stride, partner_stride = (model.season, 1) if polynomial & 1 else (1, model.season)
    for i in range(model.degrees[partner] + 1):
        lag_index = wrap_index(
            history, model.current_row - power * power_stride - i * partner_stride
        )
        if polynomial >= MA:
            value = history[lag_index, ERROR]
        else:
            value = -history[lag_index, DIFFERENCE]
            for j in range(model.beta.size):
                value += model.beta[j] * history[lag_index, get_input_column(DIFFERENCE, j)]
        total += model.polynomials[partner, i] * value
    return total


@inline
def _factorize_system(
    estimator: SARIMAEstimator,
    gradient: Vector,
    weight: float,
    decay: float,
    linear_count: int,
    ridge: float,
) -> float:
    """Update and factorize R, and return 1 minus the leverage of `gradient`."""
    information, system, size = estimator.information, estimator.system, gradient.size
    for i in range(size):
        for j in range(i + 1):
            information[i, j] = (
                apply_decay(information[i, j], decay) + weight * gradient[i] * gradient[j]
            )
            store(system, (i, j, 0), broadcast(information[i, j]))
        penalty = ridge if i >= linear_count else 0.0
        if estimator.has_intercept <= i < linear_count:
            is_constant = estimator.input_activity[i - estimator.has_intercept] < MIN_INPUT_ACTIVITY
            penalty = CONSTANT_INPUT_RIDGE * information[i, i] if is_constant else 0.0
        store(system, (i, i, 0), broadcast(information[i, i] + penalty))
        store(system, (size, i, 0), broadcast(gradient[i]))
    store(system, (size, size, 0), broadcast(1.0 / weight))
    factorize_ldl(system, 0, size + 1, 0, broadcast(0.0), estimator.pivot_thresholds)
    return weight * system[size, size, 0]


@inline
def _apply_step(
    estimator: SARIMAEstimator, model: SARIMAModel, error: float, update_polynomials: bool
) -> None:
    """Solve for the step by back substitution, and add it to the coefficients.

    If a polynomial's step is shortened, the steps of the preceding coefficients compensate.
    """
    step, end = estimator.step, estimator.step.size
    for polynomial in range(len(model.polynomials) - 1, -1, -1):
        start = end - model.degrees[polynomial]
        if start < end:
            # An error of 0 makes the step 0.
            _back_substitute(estimator, start, end, error if update_polynomials else 0.0)
            limit = MA_LIMIT if polynomial >= MA else AR_LIMIT
            _apply_stable_step(
                model.polynomials[polynomial, 1:], step[start:end], limit, estimator.candidate
            )
        end = start
    _back_substitute(estimator, 0, end, error)
    if estimator.has_intercept:
        model.intercept += step[0]
    for j in range(model.beta.size):
        model.beta[j] += step[estimator.has_intercept + j]


@inline
def _back_substitute(estimator: SARIMAEstimator, start: int, end: int, error: float) -> None:
    system, step = estimator.system, estimator.step
    for j in range(end - 1, start - 1, -1):
        change = error * system[step.size, j, 0]
        for i in range(j + 1, step.size):
            change -= system[i, j, 0] * step[i]
        step[j] = change


@inline
def _apply_stable_step(coefficients: Vector, step: Vector, limit: float, candidate: Vector) -> None:
    """Add `step` to `coefficients`, halving it until all roots stay outside the unit circle."""
    for _ in range(MAX_STEP_HALVINGS):
        for i in range(step.size):
            candidate[i] = coefficients[i] + step[i]
        if _is_stable(candidate[: step.size], limit):
            for i in range(step.size):
                coefficients[i] += step[i]
            return
        for i in range(step.size):
            step[i] *= 0.5
    step[:] = 0.0


@inline
def _is_stable(coefficients: Vector, limit: float) -> bool:
    """Apply the Schur-Cohn test, a reverse Levinson recursion that overwrites `coefficients`."""
    for last in range(coefficients.size - 1, -1, -1):
        reflection = coefficients[last]
        if not math.fabs(reflection) <= limit:
            return False
        for i in range((last + 1) // 2):
            scale = 1.0 / (1.0 - reflection * reflection)
            low, high = coefficients[i], coefficients[last - 1 - i]
            coefficients[i] = (low - reflection * high) * scale
            coefficients[last - 1 - i] = (high - reflection * low) * scale
    return True
