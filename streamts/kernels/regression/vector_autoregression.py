"""A regression on the lagged levels and differences of several inputs, over a sliding window.

The series of the history are the inputs' levels, their differences, any series that the caller
derives from the levels, and a copy of the first regressor. That copy is NaN on a row that has a
missing value in any column, which makes `Gram` omit the row.

The caller writes at most `reserve_group_rows` rows of levels, and then calls `fit_group`.
"""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from streamts.errors import ArgumentError
from streamts.kernels.arrays import Ints, Matrix, Vector
from streamts.kernels.compiler.simd import LANES, broadcast, load, store, where
from streamts.kernels.coverage import Coverage, add_complete_row
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Record, Shared
from streamts.kernels.regression.autoregression import ROUNDING_ERROR, append_differences
from streamts.kernels.regression.gram import Gram, update_gram
from streamts.kernels.regression.least_squares import factorize_ldl


class VectorAutoregression(Record):
    input_count: int
    first_series: int  # of the first regressor
    first_lag: int
    complete_streak: int  # the number of consecutive rows that have every input
    coverage: Coverage
    gram: Gram
    column_inputs: Shared[Ints]  # [column]: the input whose rounding error it has
    is_fitted: Shared[Vector]  # [lane]: 1 if the row's window has enough rows for a result
    pivot_thresholds: Shared[Matrix]

    @classmethod
    def create(
        cls,
        input_count: int,
        columns: Sequence[tuple[int, int]],
        presample_size: int,
        window: int,
        has_missing_rows: bool,
    ) -> Self:
        """Create the regression on `window` rows, of which the first `presample_size` are lags.

        `columns` has the (series, lag) of the regressors, and then of the responses. Series s
        belongs to the input s % `input_count`.
        """
        size, row_count = len(columns) + 1, window - presample_size
        if row_count < size:
            expected = f"at least {size + presample_size} rows for these lags and inputs"
            raise ArgumentError("window", expected, window)
        masked_column = (1 + max(series for series, _ in columns), 0)
        return cls(
            input_count=input_count,
            first_series=columns[0][0],
            first_lag=columns[0][1],
            coverage=Coverage.create(row_count, has_missing_rows),
            gram=Gram.create([masked_column, *columns[1:]], presample_size, row_count, 1.0, True),
            column_inputs=np.array([0, *(series % input_count for series, _ in columns)]),
            is_fitted=LANES,
            pivot_thresholds=(size, LANES),
        )


@kernel
def fit_group(regression: VectorAutoregression, first_row: int, row_count: int) -> int:
    """Commit `row_count` rows of levels, and return the lane of the first, which is `first_row`.

    In each lane that `is_fitted`, `gram.matrix` then holds the factors from `factorize_ldl`.
    """
    gram, history = regression.gram, regression.gram.history
    values, first = history.values, history.filled
    for series in range(regression.input_count):
        levels, differences = values[series], values[regression.input_count + series]
        append_differences(levels[first : first + row_count], levels, differences, first)
    for index in range(first, first + row_count):
        _mask_incomplete_row(regression, index)
    regression.is_fitted[:] = 0.0
    if not update_gram(gram, row_count):
        return 0
    first_lane, size = first - gram.group_start, len(gram.matrix)
    for i in range(row_count):
        if not math.isnan(values[-1, first + i]):
            is_covered = add_complete_row(regression.coverage, first_row + i)
            has_enough_rows = gram.matrix[0, 0, first_lane + i] >= size
            is_full = first + i + 1 >= history.past
            regression.is_fitted[first_lane + i] = is_covered and has_enough_rows and is_full
    if history.filled >= history.past:
        _drop_constant_columns(regression)
        factorize_ldl(gram.matrix, 0, size, size, broadcast(0.0), regression.pivot_thresholds)
    return first_lane


@inline
def _mask_incomplete_row(regression: VectorAutoregression, index: int) -> None:
    values = regression.gram.history.values
    regression.complete_streak += 1
    for series in range(regression.input_count):
        if math.isnan(values[series, index]):
            regression.complete_streak = 0
    values[-1, index] = (
        values[regression.first_series, index - regression.first_lag]
        if regression.complete_streak > regression.gram.presample_size
        else math.nan
    )


@inline
def _drop_constant_columns(regression: VectorAutoregression) -> None:
    """Zero the pivot of each column that varies no more than the rounding of its input's level."""
    gram, matrix = regression.gram, regression.gram.matrix
    row_count = load(matrix, (0, 0, 0))
    for column in range(1, len(matrix)):
        level = load(gram.history.values, (regression.column_inputs[column], gram.group_start))
        error = level * ROUNDING_ERROR
        total, squares = load(matrix, (column, 0, 0)), load(matrix, (column, column, 0))
        is_variable = squares - total / row_count * total > error * error * row_count
        store(matrix, (column, column, 0), where(is_variable, squares, 0.0))
