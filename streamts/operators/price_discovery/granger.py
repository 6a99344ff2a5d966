"""Granger's test of whether the lags of x help to predict y, on a sliding window. It compares

    y[t]  on  1,  y[t-1], ..., y[t-lags]

with the regression that adds x[t-1], ..., x[t-lags]. The lags of each input enter as one level and
`lags` - 1 differences, which span the same space and are far from collinear.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

from streamts.durations import Span, is_duration
from streamts.kernels.arrays import Cube, Matrix, Vector
from streamts.kernels.compiler.simd import LANES, Lanes, broadcast, extract_lane, load, where
from streamts.kernels.jit import inline, kernel
from streamts.kernels.regression.f_distribution import compute_f_tail
from streamts.kernels.regression.gram import reserve_group_rows
from streamts.kernels.regression.vector_autoregression import VectorAutoregression, fit_group
from streamts.kernels.status import DEGENERATE, WARMING, get_result_status
from streamts.operators.base import Operator
from streamts.operators.driver import State
from streamts.operators.fields import Number

if TYPE_CHECKING:
    from streamts.graph.nodes import GrangerCausalityNode  # noqa: F401

X, Y, X_DIFFERENCE, Y_DIFFERENCE = range(4)  # series indices in `History.values`
MAX_LAGS = 128


class GrangerCausalityResult(NamedTuple):
    stat: Number
    pvalue: Number


class GrangerCausalityState(State):
    lags: int
    regression: VectorAutoregression


@kernel
def update_granger_causality(
    state: GrangerCausalityState, x: Vector, y: Vector, out: GrangerCausalityResult
) -> int:
    regression, history = state.regression, state.regression.gram.history
    offset, is_fitted = 0, False
    while offset < x.size:
        row_count = min(reserve_group_rows(regression.gram), x.size - offset, LANES)
        for i in range(row_count):
            history.values[X, history.filled + i] = x[offset + i]
            history.values[Y, history.filled + i] = y[offset + i]
        first_lane = fit_group(regression, state.rows + offset, row_count)
        stats, residual_dfs = _compute_f_ratios(regression.gram.matrix, state.lags)
        for i in range(row_count):
            lane = first_lane + i
            is_fitted = regression.is_fitted[lane] > 0.0
            stat = out.stat[offset + i] = extract_lane(stats, lane) if is_fitted else math.nan
            residual_df = extract_lane(residual_dfs, lane)
            out.pvalue[offset + i] = compute_f_tail(stat, float(state.lags), residual_df)
        offset += row_count
    return get_result_status(out.stat[-1], DEGENERATE if is_fitted else WARMING)


@inline
def _compute_f_ratios(factors: Cube, lags: int) -> tuple[Lanes, Lanes]:
    """Return the statistic and the residual degrees of freedom. The last regressors are x's."""
    response = len(factors) - 1
    residual_df = load(factors, (0, 0, 0)) - 1.0
    explained = x_variation = broadcast(0.0)
    for column in range(1, response):
        pivot, slope = load(factors, (column, column, 0)), load(factors, (response, column, 0))
        residual_df -= where(pivot > 0.0, 1.0, 0.0)
        if column > lags:
            explained += slope * pivot * slope
            x_variation += pivot
    residual = load(factors, (response, response, 0))
    stat = explained / residual * residual_df / lags
    return where((residual > 0.0) & (x_variation > 0.0), stat, math.nan), residual_df


class GrangerCausality(Operator["GrangerCausalityNode", GrangerCausalityResult]):
    """Granger's F test of whether the first input helps to predict the second.

    It equals `ssr_ftest` of statsmodels' `grangercausalitytests` on a sliding window, which takes
    the columns in the opposite order. The p-value assumes stationary inputs, such as returns. A
    constant input or an exact fit is degenerate.

    Parameters
    ----------
    window : int or duration
        The number of latest pairs to test or, in a graph with bars, the window's length in time.
        A duration omits each row on which a value or one of its lags is missing.
    lags : int or duration
        The number of lags of each input, from 1 to 128.

    Returns
    -------
    stat : float
        The F ratio of the first input's lags.
    pvalue : float
        The probability of a larger `stat` if their coefficients are all zero.

    Notes
    -----
    The test adds ``x[t-1], ..., x[t-lags]`` to the regression of ``y[t]`` on a constant and its own
    lags. Results start when the window is full, and the rows of a duration must span half of it. A
    row takes O(lags^3) time for any `window`.

    The p-value assumes errors of constant variance, so volatility clustering makes it too small. A
    series that is only sampled more often also predicts a stale one.

    Examples
    --------
    >>> import numpy as np
    >>> x, noise = np.random.default_rng(1).normal(size=(2, 300))
    >>> y = 0.5 * np.roll(x, 2) + noise
    >>> GrangerCausality(window=300, lags=3).update_many(x, y).pvalue[-1].item() < 0.001
    True
    >>> GrangerCausality(window=300, lags=3).update_many(y, x).pvalue[-1].item() < 0.05
    False
    """

    window: Span
    lags: Span

    kernel = update_granger_causality
    examples = ({"window": 30, "lags": 3}, {"window": "21s", "lags": 1})
    level_free = scale_free = GrangerCausalityResult._fields

    def new_state(self) -> GrangerCausalityState:
        lags = self.rows_in("lags", self.lags, 1, MAX_LAGS)
        columns = []
        for level, difference in (Y, Y_DIFFERENCE), (X, X_DIFFERENCE):
            columns += [(level, 1), *((difference, lag) for lag in range(1, lags))]
        return GrangerCausalityState(
            lags=lags,
            regression=VectorAutoregression.create(
                2, [*columns, (Y_DIFFERENCE, 0)], lags, self.lookback, self.counts_rows
            ),
        )

    def recent(self) -> Matrix:
        return self.state.regression.gram.history.recent(Y + 1)

    @property
    def counts_rows(self) -> bool:
        return is_duration(self.window)

    @property
    def lookback(self) -> int:
        return self.rows_in("window", self.window)

    memory = lookback
