"""Order selection for an autoregression by AIC or BIC, from one factorized Gram matrix.

The columns are those of `autoregression`, so the model of order p uses columns 0 to p. All orders
are compared on the same rows, by n log(RSS) + p * penalty.
"""

import enum
import math

from streamts.kernels.arrays import Cube, Vector
from streamts.kernels.compiler.simd import LANES, Lanes, broadcast, load, store, where
from streamts.kernels.jit import inline


class Criterion(enum.IntEnum):
    FIXED = 0
    AIC = 1
    BIC = 2


@inline
def select_order(
    matrix: Cube, weight: Lanes, decay: float, criterion: int, scratch: Vector
) -> Lanes:
    """Return the best order, and remove the higher lags from the factors in `matrix`."""
    response = len(matrix) - 1
    # The effective sample size is (sum of weights)^2 / (sum of squared weights).
    store(scratch, 0, weight * (1.0 + decay) / (2.0 - weight * (1.0 - decay)))
    _convert_to_discounts(scratch, criterion)
    discount, total_discount = load(scratch, 0), broadcast(1.0)
    best_score = best_squares = squares = load(matrix, (response, response, 0))
    best_order = broadcast(response - 1)
    for column in range(response - 1, 0, -1):
        change = load(matrix, (response, column, 0)) - _get_null_coefficient(column)
        squares += change * change * load(matrix, (column, column, 0))
        total_discount *= discount
        is_better = squares * total_discount <= best_score
        best_score = where(is_better, squares * total_discount, best_score)
        best_squares = where(is_better, squares, best_squares)
        best_order = where(is_better, column - 1, best_order)
    store(matrix, (response, response, 0), best_squares)
    for column in range(1, response):
        coefficient = where(
            best_order >= column, load(matrix, (response, column, 0)), _get_null_coefficient(column)
        )
        store(matrix, (response, column, 0), coefficient)
    return best_order


@inline
def _convert_to_discounts(sample_sizes: Vector, criterion: int) -> None:
    """Replace each sample size by the RSS ratio below which another lag lowers `criterion`."""
    for i in range(LANES):
        n = sample_sizes[i]
        sample_sizes[i] = math.exp(-(2.0 if criterion == Criterion.AIC else math.log(n)) / n)


@inline
def _get_null_coefficient(column: int) -> float:
    """Return the coefficient of an unused `column`.

    The response is a difference, so a model of order 0 has a coefficient of -1 on the level.
    """
    return -1.0 if column == 1 else 0.0
