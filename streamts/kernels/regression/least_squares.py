"""Least squares from eight Gram matrices at once, one in each SIMD lane.

The last column is the response. `factorize_ldl` overwrites the lower triangle with its L D L'
factors. Entry (j, j) is then the residual sum of squares of column j on the preceding columns, and
entry (i, j) is the coefficient of column i on those residuals.
"""

from streamts.kernels.arrays import Cube, Matrix
from streamts.kernels.compiler.simd import Lanes, load, store, where
from streamts.kernels.jit import inline
from streamts.kernels.regression.gram import UNDERFLOW_THRESHOLD

# A column is collinear if its pivot is below this fraction of its sum of squares.
COLLINEARITY_TOLERANCE = 1e-12


@inline
def factorize_ldl(
    matrix: Cube,
    first_column: int,
    size: int,
    exact_columns: int,
    noise: Lanes,
    pivot_thresholds: Matrix,
) -> None:
    """Factorize the columns of `matrix` from `first_column` to `size` - 1, in place.

    A column is dropped, with a pivot of 0, if it is collinear or if its pivot is within `noise`,
    the sum of squares that rounding the data can cause. The first `exact_columns`, such as the
    constant, have no rounding noise. `pivot_thresholds` is scratch space with a row per column.
    """
    for j in range(first_column, size):
        threshold = load(matrix, (j, j, 0)) * COLLINEARITY_TOLERANCE + UNDERFLOW_THRESHOLD
        store(pivot_thresholds, (j, 0), threshold if j < exact_columns else threshold + noise)
    for j in range(first_column, size):
        pivot = load(matrix, (j, j, 0))
        is_independent = pivot > load(pivot_thresholds, (j, 0))
        inverse = where(is_independent, 1.0 / pivot, 0.0)
        store(matrix, (j, j, 0), where(is_independent, pivot, 0.0))
        # Iterate from the last row, so that column j is still unscaled in the rows above.
        for i in range(size - 1, j, -1):
            coefficient = load(matrix, (i, j, 0)) * inverse
            for k in range(j + 1, i + 1):
                explained = coefficient * load(matrix, (k, j, 0))
                store(matrix, (i, k, 0), load(matrix, (i, k, 0)) - explained)
            store(matrix, (i, j, 0), coefficient)


@inline
def solve_coefficients(matrix: Cube, first_column: int, size: int, coefficients: Matrix) -> None:
    """Back-substitute in the factorized `matrix`, for columns `first_column` to `size` - 2."""
    response = size - 1
    for j in range(response - 1, first_column - 1, -1):
        coefficient = load(matrix, (response, j, 0))
        for i in range(response - 1, j, -1):
            coefficient -= load(matrix, (i, j, 0)) * load(coefficients, (i, 0))
        store(coefficients, (j, 0), coefficient)
