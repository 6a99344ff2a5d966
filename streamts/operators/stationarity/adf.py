"""The augmented Dickey-Fuller test on a sliding window. Its statistic is the t-ratio of g in

y[t] - y[t-1] = trend + g y[t-1] + sum of d[j] (y[t-j] - y[t-j-1]) over j = 1..lags + e[t]
"""

import math
from typing import TYPE_CHECKING, NamedTuple

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.compiler.simd import Lanes, broadcast, extract_lane, load, store
from streamts.kernels.jit import inline, kernel
from streamts.kernels.regression.autoregression import (
    LEVEL,
    TIME,
    append_levels,
    build_difference_columns,
    compute_rounding_noise,
)
from streamts.kernels.regression.dickey_fuller import (
    DickeyFuller,
    compute_t_ratios,
    load_presample_value,
)
from streamts.kernels.regression.gram import Gram, update_gram
from streamts.kernels.regression.least_squares import COLLINEARITY_TOLERANCE
from streamts.kernels.regression.mackinnon import MacKinnonDistribution
from streamts.kernels.status import DEGENERATE, WARMING, get_result_status
from streamts.operators.arguments import validate_choice, validate_integer
from streamts.operators.base import Operator
from streamts.operators.driver import State
from streamts.operators.fields import Count, Number
from streamts.operators.stationarity.unit_root import resolve_max_lag, write_test_result

if TYPE_CHECKING:
    from streamts.graph.nodes import ADFNode  # noqa: F401

TREND_TERMS = {"n": 0, "c": 1, "ct": 2}
# Differences that agree to ten digits are treated as a straight line with rounding errors.
LINEARITY_TOLERANCE = 1e-20


class ADFResult(NamedTuple):
    stat: Number
    pvalue: Number
    lags: Count
    critical_1: Number
    critical_5: Number
    critical_10: Number


class ADFState(State):
    gram: Gram
    test: DickeyFuller
    distribution: MacKinnonDistribution


@kernel
def update_adf(state: ADFState, levels: Vector, out: ADFResult) -> int:
    gram, history = state.gram, state.gram.history
    offset = 0
    while offset < levels.size:
        row_count = append_levels(gram, levels[offset:])
        stats = lags = broadcast(math.nan)
        if update_gram(gram, row_count) and history.filled >= history.past:
            stats, lags = _test_group(state)
        for row in range(offset, offset + row_count):
            position = history.filled - row_count + row - offset
            if position < history.past - 1:
                write_test_result(state.distribution, out, row, math.nan, 0.0)
            else:
                i = position - gram.group_start
                write_test_result(
                    state.distribution, out, row, extract_lane(stats, i), extract_lane(lags, i)
                )
        offset += row_count
    return get_result_status(out.stat[-1], WARMING if history.filled < history.past else DEGENERATE)


@inline
def _test_group(state: ADFState) -> tuple[Lanes, Lanes]:
    """Return the statistic and the number of lags for the eight rows of the current group."""
    gram = state.gram
    response = gram.origin.size - 1
    rows, difference_sum = load(gram.matrix, (0, 0, 0)), load(gram.matrix, (response, 0, 0))
    squares, slope = load(gram.matrix, (response, response, 0)), gram.origin[response]
    noise = compute_rounding_noise(gram) + rows * (slope * slope * LINEARITY_TOLERANCE)
    is_nonlinear = (
        squares - difference_sum * difference_sum / rows > squares * COLLINEARITY_TOLERANCE + noise
    )
    presample = state.test.presample
    for row in range(len(presample) if state.test.lag_penalty else 0):
        store(presample, (row, 0, 0), broadcast(1.0))
        for column in range(1, response + 1):
            store(presample, (row, column, 0), load_presample_value(gram, row, column))
    return compute_t_ratios(state.test, gram.matrix, is_nonlinear, noise)


class ADF(Operator["ADFNode", ADFResult]):
    """The augmented Dickey-Fuller test: statsmodels' `adfuller` on a sliding window.

    A low p-value rejects a unit root. A constant or exactly linear window is degenerate. So is one
    in which a regression that `lags` considers is singular to 12 digits. That can occur for a few
    rows at either end of a constant stretch, or as a spike of over 1e6 standard deviations enters
    or leaves the window.

    Parameters
    ----------
    window : int
        The number of latest observations to test.
    lags : int, "aic" or "bic", default "aic"
        The number of lagged differences, or the criterion that selects it on each row.
    trend : {"n", "c", "ct"}, default "c"
        The deterministic terms: none, a constant, or a constant and a linear trend.
    max_lag : int, optional
        The most lags that a criterion may select. By default, Schwert's rule sets it.

    Returns
    -------
    stat : float
        The t-ratio of the lagged level.
    pvalue : float
        MacKinnon's approximate p-value.
    lags : int
        The number of lagged differences in the regression.
    critical_1, critical_5, critical_10 : float
        The critical values of `stat` at the 1%, 5% and 10% levels.

    Notes
    -----
    The statistic is the t-ratio of g in::

        y[t] - y[t-1] = trend + g y[t-1] + sum(d[j] (y[t-j] - y[t-j-1]), j = 1..lags) + e[t]

    A row takes O(lags^3) time for any `window`, and `lags` is at most 256. A criterion costs as
    much as `max_lag`, so a fixed number of lags is several times as fast. Schwert's rule is
    ``ceil(12 (window / 100)^(1/4))``: 18 lags for a window of 500, 38 for 10,000 and 68 for
    100,000.

    Examples
    --------
    >>> import numpy as np
    >>> noise = np.random.default_rng(1).normal(size=200)
    >>> ADF(window=200).update_many(noise).pvalue[-1].round(3).item()
    0.0
    >>> ADF(window=200).update_many(noise.cumsum()).pvalue[-1].item() > 0.1
    True
    """

    window: int
    lags: int | str = "aic"
    trend: str = "c"
    max_lag: int | None = None

    kernel = update_adf
    examples = (
        {"window": 40},
        {"window": 51, "lags": 2, "trend": "ct"},
        {"window": 30, "lags": "bic", "trend": "n", "max_lag": 3},
        {"window": 9, "lags": 0},
    )
    scale_free = ADFResult._fields

    @property
    def level_free(self) -> tuple[str, ...]:  # type: ignore[override]
        return () if self.trend == "n" else ADFResult._fields

    def new_state(self) -> ADFState:
        window = validate_integer("window", self.window, 4)
        trend_terms = TREND_TERMS[validate_choice("trend", self.trend, TREND_TERMS)]
        max_lag = resolve_max_lag(window, self.lags, self.max_lag, trend_terms)
        rows = window - 1 - max_lag
        columns = [(TIME, 0)] * (trend_terms == 2) + build_difference_columns(max_lag)
        return ADFState(
            gram=Gram.create(columns, max_lag + 1, rows, decay=1.0, is_centered=trend_terms > 0),
            test=DickeyFuller.create(max_lag, trend_terms, rows, str(self.lags)),
            distribution=MacKinnonDistribution.create(
                self.trend, 1, range(window - 1, rows - 1, -1)
            ),
        )

    def recent(self) -> Matrix:
        return self.state.gram.history.recent(LEVEL + 1)

    @property
    def lookback(self) -> int:
        return self.window
