"""Pearson's correlation of every pair among several streams, over a sliding window."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from streamts.durations import Span, is_duration
from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.compiler.simd import LANES, iota, load, maximum, minimum, sqrt, store, where
from streamts.kernels.coverage import (
    MIN_CORRELATION_ROWS,
    Coverage,
    add_complete_row,
    is_last_row_covered,
)
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Shared
from streamts.kernels.regression.gram import Gram, reserve_group_rows, update_gram
from streamts.kernels.status import CONSTANT, OK, WARMING
from streamts.operators.arguments import validate_integer
from streamts.operators.base import Operator
from streamts.operators.driver import State
from streamts.operators.fields import Field, Numbers

if TYPE_CHECKING:
    from streamts.graph.streams import Stream  # noqa: F401

MAX_INPUTS = 500


class CorrMatrixState(State):
    min_rows: int  # warm-up length in rows, including missing rows
    min_periods: int  # minimum number of complete rows in the window
    coverage: Coverage
    gram: Gram
    scales: Shared[Matrix]  # [column, lane]


@kernel
def compute_corr_matrix(state: CorrMatrixState, rows: Matrix, out: Numbers) -> int:
    gram, history = state.gram, state.gram.history
    values, offset, input_count = history.values, 0, rows.shape[1]
    while offset < len(rows):
        row_count = min(reserve_group_rows(gram), len(rows) - offset)
        first = history.filled
        for series in range(input_count):
            for i in range(row_count):
                value = values[series, first + i] = rows[offset + i, series]
                if math.isnan(value):
                    values[0, first + i] = value
        update_gram(gram, row_count)
        _normalize_products(state)
        for i in range(row_count):
            _write_matrix(state, first + i - gram.group_start, out, offset + i)
            is_complete = not math.isnan(values[0, first + i])
            if is_complete and not add_complete_row(state.coverage, state.rows + offset + i):
                out[offset + i] = math.nan
        offset += row_count
    for series in range(input_count):
        if out[-1, series * (input_count + 1)] == 1.0:
            return OK
    count = gram.matrix[0, 0, history.filled - 1 - gram.group_start]
    is_warming = history.filled < state.min_rows or count < state.min_periods
    return WARMING if is_warming or not is_last_row_covered(state.coverage) else CONSTANT


@inline
def _normalize_products(state: CorrMatrixState) -> None:
    """Convert the sums of products to correlations in place. Column 0 holds each input's sum."""
    gram, matrix, scales = state.gram, state.gram.matrix, state.scales
    n, is_complete = load(matrix, (0, 0, 0)), load(gram.entering_rows, (0, 0)) > 0.0
    is_ready = (
        is_complete & (n >= state.min_periods) & (iota(gram.group_start + 1) >= state.min_rows)
    )
    for i in range(1, len(matrix)):
        total = load(matrix, (i, 0, 0))
        mean = total / n
        sum_squares = load(matrix, (i, i, 0)) - mean * total
        is_defined = (sum_squares > 0.0) & is_ready
        scale = where(is_defined, 1.0 / sqrt(sum_squares), math.nan)
        store(scales, (i, 0), scale)
        store(matrix, (i, i, 0), where(is_defined, 1.0, math.nan))
        for j in range(1, i):
            products = load(matrix, (i, j, 0)) - mean * load(matrix, (j, 0, 0))
            correlation = products * scale * load(scales, (j, 0))
            store(matrix, (i, j, 0), minimum(1.0, maximum(-1.0, correlation)))


@inline
def _write_matrix(state: CorrMatrixState, lane: int, out: Numbers, row: int) -> None:
    """Write the symmetric matrix in SIMD lane `lane` to `out[row]`, in row-major order."""
    matrix, cells = state.gram.matrix, out[row]
    inputs = len(matrix) - 1
    for i in range(inputs):
        for j in range(i + 1):
            value = matrix[np.uint64(i + 1), np.uint64(j + 1), np.uint64(lane)]
            cells[np.uint64(i * inputs + j)] = cells[np.uint64(j * inputs + i)] = value


class CorrMatrix(Operator["Stream", Vector, Matrix]):
    """The Pearson correlation matrix of several streams over a sliding window.

    A row in which any input is missing is skipped, but still counts toward a duration `window`.

    Parameters
    ----------
    inputs : int
        The number of input streams, from 2 to 500.
    window : int or duration
        The number of observations in the window or, in a graph with bars, its length in time.
    min_periods : int, optional
        The minimum number of observations for a result. By default the window must be full, and
        the observations in a duration must span half of it.

    Returns
    -------
    value : numpy.ndarray
        The flattened `inputs` by `inputs` matrix. The entries of a constant input are NaN.

    Notes
    -----
    All entries use the same rows, so the matrix is positive semi-definite. Use ``.reshape(inputs,
    inputs)`` on a result, and in a graph pass ``*st.returns(a, b, c)``. A row takes O(inputs^2)
    time, and the state is about inputs^2 * `window` / 2 bytes.

    Examples
    --------
    >>> corr = CorrMatrix(inputs=3, window=4)
    >>> corr.update_many([1, 2, 3, 4], [2, 1, 4, 3], [8, 6, 4, 2])[-1].reshape(3, 3).round(6)
    array([[ 1. ,  0.6, -1. ],
           [ 0.6,  1. , -0.6],
           [-1. , -0.6,  1. ]])
    """

    inputs: int
    window: Span
    min_periods: int | None = None

    kernel = compute_corr_matrix
    examples = (
        {"inputs": 3, "window": 20},
        {"inputs": 5, "window": 33, "min_periods": 4},
        {"inputs": 3, "window": "21s"},
    )
    level_free = scale_free = ("value",)

    def new_state(self) -> CorrMatrixState:
        inputs = validate_integer("inputs", self.inputs, 2, MAX_INPUTS)
        window, min_periods = self.lookback, self.min_periods
        columns = [(series, 0) for series in range(inputs)]
        if min_periods is not None:
            min_periods = validate_integer("min_periods", min_periods, 2, window)
        return CorrMatrixState(
            min_rows=window if min_periods is None else 0,
            min_periods=min_periods or min(MIN_CORRELATION_ROWS, window),
            coverage=Coverage.create(window, self.counts_rows and min_periods is None),
            gram=Gram.create(columns, presample_size=0, window=window, decay=1.0, is_centered=True),
            scales=(inputs + 1, LANES),
        )

    def recent(self) -> Matrix:
        return self.state.gram.history.recent(self.inputs)

    def get_element_labels(self, field: Field, input_labels: list[Any]) -> list[str]:
        return [f"{first}_{second}" for first in input_labels for second in input_labels]

    def width(self, field: str) -> int:
        return self.inputs**2

    @property
    def extra_inputs(self) -> int:
        return self.inputs

    @property
    def counts_rows(self) -> bool:
        return is_duration(self.window)

    @property
    def lookback(self) -> int:
        return self.rows_in("window", self.window, 2)

    memory = lookback
