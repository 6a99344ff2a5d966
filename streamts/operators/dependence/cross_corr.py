"""The sample cross-correlation, with one mean for each series over the whole window:

    corr[h] = sum of (x[t] - mean x) (y[t+h] - mean y)  /  (n sd(x) sd(y))

A positive lag means that x leads. A missing row keeps its time index and belongs to no pair. Each
lag's sum is rescaled for its missing pairs, or else gaps would bias the peak toward lag 0.
"""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from streamts.durations import Span
from streamts.errors import ArgumentError
from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.compiler.simd import (
    LANES,
    iota,
    load,
    minimum,
    sqrt,
    store,
    store_masked,
    where,
)
from streamts.kernels.correlation.centered_pair import (
    COUNT,
    XX,
    YY,
    X,
    Y,
    append_pairs,
    compute_window_total,
)
from streamts.kernels.correlation.cross_products import (
    PAIR_COUNT,
    SCALE,
    CrossProducts,
    write_stride,
)
from streamts.kernels.correlation.lagged_products import (
    MAX_LAGS,
    NORMAL_975,
    STRIDE,
    get_stride_offset,
)
from streamts.kernels.coverage import (
    MIN_CORRELATION_ROWS,
    Coverage,
    is_last_row_covered,
    mask_uncovered_rows,
)
from streamts.kernels.history import reserve_rows
from streamts.kernels.jit import inline, kernel
from streamts.kernels.status import CONSTANT, WARMING, get_result_status
from streamts.operators.arguments import validate_integer
from streamts.operators.base import Operator
from streamts.operators.driver import BLOCK_ROWS, State
from streamts.operators.fields import Field, Number, Numbers

if TYPE_CHECKING:
    from streamts.graph.nodes import CrossCorrNode  # noqa: F401


class CrossCorrResult(NamedTuple):
    corr: Numbers
    band: Number


class CrossCorrState(State):
    min_rows: int  # warm-up length in rows, including missing rows
    min_periods: int  # minimum number of complete rows in the window
    coverage: Coverage
    cross: CrossProducts


@kernel
def compute_cross_corr(state: CrossCorrState, x: Vector, y: Vector, out: CrossCorrResult) -> int:
    cross, pair, history = state.cross, state.cross.pair, state.cross.pair.history
    offset = 0
    while offset < x.size:
        end = min(x.size, offset + reserve_rows(history))
        first = history.filled
        if append_pairs(pair, x[offset:end], y[offset:end]):
            cross.summed_end = cross.gaps_summed_end = 0 if first < history.past else history.past
        if math.isnan(pair.origin_x):
            out.corr[offset:end] = out.band[offset:end] = math.nan
        else:
            _compute_row_stats(state, first, out.band[offset:end])
            _write_correlations(cross, first, out.corr[offset:end], out.band[offset:end])
        offset = end
    mask_uncovered_rows(state.coverage, state.rows, x, y, out.band)
    for row in range(x.size):
        if math.isnan(out.band[row]):
            out.corr[row] = math.nan
    counts, filled = pair.prefix_sums[COUNT], history.filled
    count = counts[filled] - counts[max(filled - history.past, 0)]
    is_warming = count < state.min_periods or filled < state.min_rows
    is_warming |= not is_last_row_covered(state.coverage)
    return get_result_status(out.band[-1], WARMING if is_warming else CONSTANT)


@inline
def _compute_row_stats(state: CrossCorrState, first: int, band: Vector) -> None:
    """Fill `row_stats` and `band` for the rows from history index `first`."""
    pair, row_stats = state.cross.pair, state.cross.row_stats
    for row in range(0, band.size, LANES):
        t = first + row
        n = compute_window_total(pair, COUNT, t)
        x, y = compute_window_total(pair, X, t), compute_window_total(pair, Y, t)
        inverse_count = 1.0 / n
        xx = compute_window_total(pair, XX, t) - x * x * inverse_count
        yy = compute_window_total(pair, YY, t) - y * y * inverse_count
        is_defined = (xx > 0.0) & (yy > 0.0) & (load(pair.centered, (COUNT, t)) > 0.0)
        is_defined &= (n >= state.min_periods) & (iota(t + 1) >= state.min_rows)
        store(row_stats, (X, row), x * inverse_count)
        store(row_stats, (Y, row), y * inverse_count)
        store(row_stats, (COUNT, row), n)
        store(row_stats, (SCALE, row), where(is_defined, 1.0 / (sqrt(xx) * sqrt(yy)), math.nan))
        store_masked(band, row, where(is_defined, NORMAL_975 * sqrt(inverse_count), math.nan))


@inline
def _write_correlations(cross: CrossProducts, first: int, corr: Matrix, band: Vector) -> None:
    """Fill `corr` one stride at a time, and widen `band` for the windows that have gaps."""
    row = 0
    while row < band.size:
        end = min(band.size, row + STRIDE - get_stride_offset(cross.pair.history.past, first + row))
        if write_stride(cross, first + row, row, corr[row:end]):
            _widen_band(cross, corr.shape[1] // 2, first, row, band[:end])
        row = end


@inline
def _widen_band(
    cross: CrossProducts, max_lag: int, first: int, start_row: int, band: Vector
) -> None:
    """Recompute `band` from `start_row`, using the fraction of complete pairs over all lags."""
    row_stats = cross.row_stats
    for row in range(start_row, band.size, LANES):
        length = minimum(iota(first + row + 1), cross.pair.history.past)
        max_pairs = (2 * max_lag + 1) * length - max_lag * (max_lag + 1)
        pair_count = 2.0 * load(row_stats, (PAIR_COUNT, row)) - load(row_stats, (COUNT, row))
        width = NORMAL_975 * sqrt(max_pairs / (length * pair_count))
        store_masked(band, row, where(load(row_stats, (SCALE, row)) > 0.0, width, math.nan))


class CrossCorr(Operator["CrossCorrNode", CrossCorrResult]):
    """The cross-correlation of x[t] and y[t+h] over a sliding window.

    The inputs should be stationary: use returns, not prices.

    Parameters
    ----------
    max_lag : int or duration
        The maximum absolute lag h.
    window : int or duration
        The window length in rows, including missing rows. It must exceed `max_lag`.
    min_periods : int, optional
        The minimum number of complete rows for a result. By default a result requires `window`
        rows, of which more than `max_lag` are complete, and those must span half of the window.

    Returns
    -------
    corr : numpy.ndarray
        The correlations at lags -`max_lag` to `max_lag`. A peak at h > 0 means that x leads.
    band : float
        The half-width of the 95% confidence band for independent white noise.

    Notes
    -----
    With one mean and one standard deviation (ddof=0) for each series over the window::

        corr[max_lag + h] = sum((x[t] - mean(x)) (y[t+h] - mean(y))) / (n sd(x) sd(y))

    and `band` is 1.96 / sqrt(n). A row takes O(`max_lag`) time.

    A row with a missing input has no result and belongs to no pair, but it advances time, so a lag
    is always a duration. Each lag's sum is rescaled for its missing pairs and clipped to [-1, 1], a
    lag with no pair is undefined, and `band` widens to suit the average lag. For feeds that seldom
    tick in the same bar, use `LeadLag`.

    Examples
    --------
    >>> x = [0, 0, 1, -2, 3, 0, 0, 0, 0, 0]
    >>> corr = CrossCorr(max_lag=3, window=10).update_many(x, [0, 0, *x[:-2]]).corr[-1]
    >>> corr.argmax().item() - 3, corr.max().round(3).item()
    (2, 0.994)
    """

    max_lag: Span
    window: Span
    min_periods: int | None = None

    kernel = compute_cross_corr
    counts_rows = True
    examples = (
        {"max_lag": 3, "window": 50},
        {"max_lag": 9, "window": 12},
        {"max_lag": "16s", "window": "70s", "min_periods": 20},
    )
    level_free = scale_free = CrossCorrResult._fields

    def new_state(self) -> CrossCorrState:
        max_lag, window = self.rows_in("max_lag", self.max_lag, 1, MAX_LAGS), self.lookback
        if window <= max_lag:
            expected = f"at least {max_lag + 1} rows for {max_lag} lags"
            raise ArgumentError("window", expected, self.window)
        default_periods = max(max_lag + 1, min(MIN_CORRELATION_ROWS, window))
        min_periods = default_periods if self.min_periods is None else self.min_periods
        return CrossCorrState(
            min_rows=window if self.min_periods is None else 0,
            min_periods=validate_integer("min_periods", min_periods, max_lag + 1, window),
            coverage=Coverage.create(window, self.min_periods is None),
            cross=CrossProducts.create(max_lag, window, BLOCK_ROWS),
        )

    def recent(self) -> Matrix:
        return self.state.cross.pair.history.recent(2)

    def get_element_labels(self, field: Field, input_labels: list[Any]) -> range:
        return range(-(field.width // 2), field.width // 2 + 1)

    def width(self, field: str) -> int:
        return 2 * self.rows_in("max_lag", self.max_lag) + 1

    @property
    def lookback(self) -> int:
        return self.rows_in("window", self.window, 2)

    memory = lookback
