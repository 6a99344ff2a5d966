"""The recursion of a regression with seasonal ARIMA errors, for fixed coefficients:

    a(B) A(B^s) w[t] = intercept + c(B) C(B^s) e[t],    w = (1 - B)^d (1 - B^s)^D (y - beta' x)

Every polynomial has the form 1 + p[1] B + p[2] B^2 + ..., and only its nonzero terms are stored, so
a long season costs memory but no time. The history is a ring buffer whose size is a power of two.
"""

import math
from typing import Self

import numpy as np

from streamts.kernels.arrays import Ints, Matrix, Vector
from streamts.kernels.jit import inline, jit_optsize
from streamts.kernels.record import Record, Saved, Shared

AR, SEASONAL_AR, MA, SEASONAL_MA = range(4)  # indices in `SARIMAModel.polynomials`
# Column indices in a ring buffer. A LEVEL and a DIFFERENCE column follow for each input.
ERROR, LEVEL, DIFFERENCE = range(3)


class LagPolynomial(Record):
    """The product of a polynomial in B and one in B^season, without its leading 1."""

    lags: Shared[Ints]
    weights: Saved[Vector]

    @classmethod
    def create(cls, degree: int, seasonal_degree: int, season: int) -> Self:
        lags = np.add.outer(np.arange(degree + 1), season * np.arange(seasonal_degree + 1))
        return cls(lags=lags.ravel()[1:], weights=lags.size - 1)


class SARIMAModel(Record):
    season: int
    differencing_rows: int  # d + D * season
    degrees: Shared[Ints]  # [polynomial]
    differencing: Shared[Ints]  # d and D
    binomials: Shared[Matrix]  # [d or D, power]
    polynomials: Saved[Matrix]  # [polynomial, power]
    intercept: Saved[float]
    beta: Saved[Vector]
    current_row: Saved[int]  # the number of rows written to `history`
    history: Saved[Matrix]  # [row mod size, column]
    differences: LagPolynomial
    ar: LagPolynomial  # `expand_polynomials` computes `ar` and `ma`
    ma: LagPolynomial
    forecast_ring: Shared[Matrix]  # a copy of `history` that forecasts extend
    impulse_ring: Shared[Matrix]  # for the impulse response; all zeros between uses

    stored_keys = {"current_row": "now", "history": "past"}

    @classmethod
    def create(
        cls, order: tuple[int, ...], seasonal: tuple[int, ...], season: int, input_count: int
    ) -> Self:
        (p, d, q), (sp, sd, sq) = order, seasonal
        max_lag = max(p + sp * season, d + sd * season, q + sq * season)
        ring_shape = 1 << max_lag.bit_length(), 3 + 2 * input_count
        polynomials = np.zeros((4, 1 + max(p, sp, q, sq)))
        polynomials[:, 0] = 1.0
        differences = LagPolynomial.create(d, sd, season)
        powers = range(max(d, sd) + 1)
        binomials = np.array([[(-1) ** k * math.comb(n, k) for k in powers] for n in (d, sd)])
        differences.weights[:] = np.outer(binomials[0, : d + 1], binomials[1, : sd + 1]).ravel()[1:]
        return cls(
            season=season,
            differencing_rows=d + sd * season,
            degrees=np.array([p, sp, q, sq]),
            differencing=np.array([d, sd]),
            binomials=binomials,
            polynomials=polynomials,
            beta=input_count,
            history=ring_shape,
            differences=differences,
            ar=LagPolynomial.create(p, sp, season),
            ma=LagPolynomial.create(q, sq, season),
            forecast_ring=ring_shape,
            impulse_ring=ring_shape,
        )

    def get_latest_inputs(self) -> Vector:
        """Return the exogenous inputs of the last row, which forecasts hold constant."""
        return self.history[(self.current_row - 1) % len(self.history), DIFFERENCE + 1 :: 2]


@inline
def wrap_index(ring: Matrix, t: int) -> np.uint64:
    return np.uint64(t & (len(ring) - 1))


@inline
def apply_lags(polynomial: LagPolynomial, ring: Matrix, t: int, column: int) -> float:
    """Return the weighted sum of the lagged values of `column` at row `t`."""
    lags, weights, total = polynomial.lags, polynomial.weights, 0.0
    for i in range(lags.size):
        total += weights[i] * ring[wrap_index(ring, t - lags[i]), np.uint64(column)]
    return total


@inline
def get_input_column(column: int, j: int) -> int:
    """Return the index of the LEVEL or DIFFERENCE `column` of exogenous input `j`."""
    return column + 2 * (j + 1)


@inline
def expand_polynomials(model: SARIMAModel) -> None:
    """Multiply the regular and seasonal polynomials into `model.ar` and `model.ma`."""
    _multiply_polynomials(model, AR, model.ar.weights)
    _multiply_polynomials(model, MA, model.ma.weights)


@inline
def _multiply_polynomials(model: SARIMAModel, first: int, weights: Vector) -> None:
    polynomials, term = model.polynomials, 0
    for i in range(model.degrees[first] + 1):
        for j in range(0 if i else 1, model.degrees[first + 1] + 1):
            weights[np.uint64(term)] = polynomials[first, i] * polynomials[first + 1, j]
            term += 1


@inline
def write_level(model: SARIMAModel, ring: Matrix, t: int, column: int, level: float) -> None:
    """Write `level` to `column` of row `t`, and its difference to the next column."""
    difference = (
        level + apply_lags(model.differences, ring, t, column)
        if t >= model.differencing_rows
        else 0.0
    )
    ring[wrap_index(ring, t), column], ring[wrap_index(ring, t), column + 1] = level, difference


@inline
def filter_input(model: SARIMAModel, ring: Matrix, t: int, j: int) -> float:
    """Return the differenced exogenous input `j` at row `t`, filtered by the AR polynomial."""
    column = get_input_column(DIFFERENCE, j)
    return ring[wrap_index(ring, t), column] + apply_lags(model.ar, ring, t, column)


@inline
def predict_difference(model: SARIMAModel, ring: Matrix, t: int) -> float:
    """Return the forecast of the differenced y at row `t`, without the intercept.

    The inputs of row `t` must be in `ring`.
    """
    difference = apply_lags(model.ma, ring, t, ERROR) - apply_lags(model.ar, ring, t, DIFFERENCE)
    for j in range(model.beta.size):
        difference += model.beta[j] * filter_input(model, ring, t, j)
    return difference


@jit_optsize
def simulate_row(model: SARIMAModel, ring: Matrix, t: int, intercept: float, shock: float) -> float:
    """Write and return the y of row `t` that results from `shock`. Its inputs must be in `ring`."""
    ring[wrap_index(ring, t), ERROR] = shock
    return _write_difference(
        model, ring, t, LEVEL, intercept + predict_difference(model, ring, t) + shock
    )


@inline
def _write_difference(
    model: SARIMAModel, ring: Matrix, t: int, column: int, difference: float
) -> float:
    """Write `difference` and the level that it implies to row `t`, and return that level.

    Within the first `differencing_rows` rows, the previous level is repeated.
    """
    if t >= model.differencing_rows:
        level = difference - apply_lags(model.differences, ring, t, column)
    else:
        level, difference = ring[wrap_index(ring, t - 1), column], 0.0
    ring[wrap_index(ring, t), column], ring[wrap_index(ring, t), column + 1] = level, difference
    return level


@inline
def forecast_row(model: SARIMAModel, ring: Matrix, t: int, correction: float) -> float:
    """Write and return the forecast of row `t`, with the inputs held constant."""
    for j in range(model.beta.size):
        column = get_input_column(LEVEL, j)
        write_level(model, ring, t, column, ring[wrap_index(ring, t - 1), column])
    return simulate_row(model, ring, t, model.intercept + correction, 0.0)


@inline
def impute_row(model: SARIMAModel, correction: float) -> None:
    """Write a forecast to the history for the missing row `model.current_row`."""
    history, t = model.history, model.current_row
    # Inputs that follow the AR recursion make the imputed y independent of beta, so a poor estimate
    # of beta has no lasting effect.
    for j in range(model.beta.size):
        difference = -apply_lags(model.ar, history, t, get_input_column(DIFFERENCE, j))
        _write_difference(model, history, t, get_input_column(LEVEL, j), difference)
    simulate_row(model, history, t, model.intercept + correction, 0.0)
