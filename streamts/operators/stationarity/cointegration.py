"""The Engle-Granger test on a sliding window. It fits

    y[t] = intercept + hedge_ratio x[t] + spread[t]

and runs a Dickey-Fuller regression with no constant on the spread. The spread's columns are linear
in those of y and x, so one joint Gram matrix is sufficient for any hedge ratio.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

from streamts.kernels.arrays import Cube, Matrix, Vector
from streamts.kernels.compiler.simd import (
    LANES,
    Lanes,
    broadcast,
    extract_lane,
    load,
    sqrt,
    store,
    where,
)
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Shared
from streamts.kernels.regression.autoregression import ROUNDING_ERROR, append_differences
from streamts.kernels.regression.dickey_fuller import (
    DickeyFuller,
    compute_t_ratios,
    load_presample_value,
)
from streamts.kernels.regression.gram import Gram, reserve_group_rows, update_gram
from streamts.kernels.regression.mackinnon import MacKinnonDistribution
from streamts.kernels.status import DEGENERATE, WARMING, get_result_status
from streamts.operators.arguments import validate_integer
from streamts.operators.base import Operator
from streamts.operators.driver import State
from streamts.operators.fields import Count, Number
from streamts.operators.stationarity.unit_root import resolve_max_lag, write_test_result

if TYPE_CHECKING:
    from streamts.graph.nodes import CointegrationNode  # noqa: F401

Y, X, Y_DIFFERENCE, X_DIFFERENCE = range(4)  # series indices in `History.values`
# Column i of the spread's matrix is the joint matrix's column 2i - 1 (y), minus hedge_ratio times
# its column 2i (x). So the levels of y and x are the joint columns 1 and 2.
LEVEL_COLUMN = 1
# If the spread has less than this fraction of y's variance, rounding distorts the statistic.
EXACT_FIT_TOLERANCE = 1e-10


class CointegrationResult(NamedTuple):
    stat: Number
    pvalue: Number
    hedge_ratio: Number
    intercept: Number
    zscore: Number
    half_life: Number
    lags: Count
    critical_1: Number
    critical_5: Number
    critical_10: Number


class CointegrationState(State):
    gram: Gram
    test: DickeyFuller
    distribution: MacKinnonDistribution
    matrix: Shared[Cube]  # the spread's Gram matrix
    # [column, lane]: the amount that centering removed from the spread's column.
    offsets: Shared[Matrix]


@kernel
def update_cointegration(
    state: CointegrationState, y: Vector, x: Vector, out: CointegrationResult
) -> int:
    gram, history = state.gram, state.gram.history
    values, offset = history.values, 0
    while offset < y.size:
        end, first = min(y.size, offset + reserve_group_rows(gram)), history.filled
        append_differences(y[offset:end], values[Y], values[Y_DIFFERENCE], first)
        append_differences(x[offset:end], values[X], values[X_DIFFERENCE], first)
        stats = lags = hedge = intercept = zscore = reversion = broadcast(math.nan)
        if update_gram(gram, end - offset) and history.filled >= history.past:
            hedge, centered_intercept, zscore, noise = _fit_hedge_ratio(gram)
            _build_spread_matrix(state, hedge, centered_intercept)
            has_spread = zscore == zscore  # false for NaN
            stats, lags = compute_t_ratios(state.test, state.matrix, has_spread, noise)
            intercept = gram.origin[1] - hedge * gram.origin[2] + centered_intercept
            reversion = _compute_reversion_slope(state)
        for row in range(offset, end):
            position = first + row - offset
            lane = (position - gram.group_start) % LANES
            stat = extract_lane(stats, lane) if position >= history.past - 1 else math.nan
            write_test_result(state.distribution, out, row, stat, extract_lane(lags, lane))
            nan_mask = math.nan if math.isnan(stat) else 1.0
            out.hedge_ratio[row] = extract_lane(hedge, lane) * nan_mask
            out.intercept[row] = extract_lane(intercept, lane) * nan_mask
            out.zscore[row] = extract_lane(zscore, lane) * nan_mask
            out.half_life[row] = _compute_half_life(extract_lane(reversion, lane) * nan_mask)
        offset = end
    return get_result_status(out.stat[-1], WARMING if history.filled < history.past else DEGENERATE)


@inline
def _fit_hedge_ratio(gram: Gram) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the hedge ratio, the centered intercept, the z-score and the rounding noise."""
    matrix, values, n = gram.matrix, gram.history.values, gram.history.past
    level_y, level_x = load(values, (Y, gram.group_start)), load(values, (X, gram.group_start))
    last_y, last_x = level_y - gram.origin[1], level_x - gram.origin[2]
    sum_y, sum_x = load(matrix, (1, 0, 0)) + last_y, load(matrix, (2, 0, 0)) + last_x
    yy = load(matrix, (1, 1, 0)) + last_y * last_y
    xy = load(matrix, (2, 1, 0)) + last_x * last_y
    xx = load(matrix, (2, 2, 0)) + last_x * last_x
    # The matrix omits the window's last values, which are added above, and the presample rows.
    for row in range(gram.presample_size - 1):
        y, x = load_presample_value(gram, row, 1), load_presample_value(gram, row, 2)
        sum_y, sum_x, yy, xy, xx = sum_y + y, sum_x + x, yy + y * y, xy + x * y, xx + x * x
    mean_y, mean_x = sum_y / n, sum_x / n
    yy, xy, xx = yy - mean_y * sum_y, xy - mean_x * sum_y, xx - mean_x * sum_x
    hedge = xy / xx
    centered_intercept, squares = mean_y - hedge * mean_x, yy - hedge * xy
    error = (abs(level_y) + abs(hedge * level_x)) * ROUNDING_ERROR
    noise = error * error * n
    zscore = (last_y - hedge * last_x - centered_intercept) / sqrt(squares / (n - 1))
    has_spread = squares > yy * EXACT_FIT_TOLERANCE + noise
    return hedge, centered_intercept, where(has_spread, zscore, math.nan), noise


@inline
def _build_spread_matrix(
    state: CointegrationState, hedge: Lanes, centered_intercept: Lanes
) -> None:
    """Fill the Gram matrix and the presample rows of the spread."""
    gram, joint_matrix, matrix, offsets = state.gram, state.gram.matrix, state.matrix, state.offsets
    row_count, presample = load(joint_matrix, (0, 0, 0)), state.test.presample
    store(matrix, (0, 0, 0), row_count)
    for i in range(LEVEL_COLUMN, len(matrix)):
        y, x = 2 * i - 1, 2 * i
        offset = (
            -centered_intercept if i == LEVEL_COLUMN else gram.origin[y] - hedge * gram.origin[x]
        )
        total = load(joint_matrix, (y, 0, 0)) - hedge * load(joint_matrix, (x, 0, 0))
        store(offsets, (i, 0), offset)
        store(matrix, (i, 0, 0), total + row_count * offset)
        for j in range(LEVEL_COLUMN, i + 1):
            yx = load(joint_matrix, (y, 2 * j, 0) if j < i else (x, y, 0))  # the lower triangle
            xx = load(joint_matrix, (x, 2 * j, 0))
            with_y = load(joint_matrix, (y, 2 * j - 1, 0)) - hedge * yx
            with_x = load(joint_matrix, (x, 2 * j - 1, 0)) - hedge * xx
            shift = offset * load(matrix, (j, 0, 0)) + total * load(offsets, (j, 0))
            store(matrix, (i, j, 0), with_y - hedge * with_x + shift)
        for row in range(len(presample)):
            value = load_presample_value(gram, row, y) - hedge * load_presample_value(gram, row, x)
            store(presample, (row, i, 0), value + offset)
    for row in range(len(presample)):
        store(presample, (row, 0, 0), broadcast(1.0))


@inline
def _compute_reversion_slope(state: CointegrationState) -> Lanes:
    """Return the slope of the spread's difference on its lagged level, over the whole window."""
    presample, difference = state.test.presample, len(state.matrix) - 1
    products = load(state.matrix, (difference, LEVEL_COLUMN, 0))
    squares = load(state.matrix, (LEVEL_COLUMN, LEVEL_COLUMN, 0))
    for row in range(len(presample)):
        level = load(presample, (row, LEVEL_COLUMN, 0))
        products += level * load(presample, (row, difference, 0))
        squares += level * level
    return products / squares


@inline
def _compute_half_life(slope: float) -> float:
    if slope <= -1.0:  # the spread reverts completely within one row
        return 0.0
    return -math.log(2) / math.log1p(slope) if slope < 0.0 else math.nan


class Cointegration(Operator["CointegrationNode", CointegrationResult]):
    """The Engle-Granger test: statsmodels' `coint(y, x)` on a sliding window.

    A low p-value indicates that the fitted spread is stationary. The critical values account for
    the estimated hedge ratio. An exact linear relation or a constant input is degenerate, as is a
    spread with a singular `ADF` regression.

    Parameters
    ----------
    window : int
        The number of latest pairs to test.
    lags : int, "aic" or "bic", default "aic"
        The number of lagged differences, or the criterion that selects it on each row.
    max_lag : int, optional
        The most lags that a criterion may select. By default, Schwert's rule sets it.

    Returns
    -------
    stat : float
        The Dickey-Fuller t-ratio of the spread.
    pvalue : float
        MacKinnon's approximate p-value.
    hedge_ratio, intercept : float
        The coefficients of the regression of y on x.
    zscore : float
        The latest spread, divided by the standard deviation of the spread.
    half_life : float
        The half-life of the spread's mean reversion, in observations.
    lags : int
        The number of lagged differences in the regression.
    critical_1, critical_5, critical_10 : float
        The critical values of `stat` at the 1%, 5% and 10% levels.

    Notes
    -----
    The test fits ``y[t] = intercept + hedge_ratio x[t] + spread[t]``, and runs `ADF` with no trend
    on the spread. Fitting makes a spread look more stationary, so with 500 rows the 5% critical
    value is -3.35, against -2.87 for `ADF`. For a spread with a fixed ratio, such as ``a.log() -
    b.log()``, use `ADF`.

    `zscore` uses ddof=1. With phi the spread's AR(1) coefficient, `half_life` is ``-ln 2 / ln
    phi``; it is 0 if phi <= 0, and undefined if phi >= 1. A spread with less than 1e-10 of the
    variance of y is degenerate, whereas statsmodels returns -inf from about 1e-6.

    The time per row is as in `ADF`, and the state is quadratic in the longest lag. For a window of
    500 it is 48 kB with ``lags=1`` and 470 kB by default, so set `lags` or `max_lag` when you run
    many pairs.

    Examples
    --------
    >>> import numpy as np
    >>> steps, noise = np.random.default_rng(1).normal(size=(2, 300))
    >>> x = steps.cumsum()
    >>> result = Cointegration(window=300, lags=1).update_many(2 * x + noise, x)
    >>> result.hedge_ratio[-1].round(1).item(), result.pvalue[-1].round(3).item()
    (2.0, 0.0)
    """

    window: int
    lags: int | str = "aic"
    max_lag: int | None = None

    kernel = update_cointegration
    examples = (
        {"window": 40},
        {"window": 51, "lags": 2},
        {"window": 30, "lags": "bic", "max_lag": 3},
        {"window": 9, "lags": 0},
    )
    level_free = scale_free = tuple(f for f in CointegrationResult._fields if f != "intercept")

    def new_state(self) -> CointegrationState:
        window = validate_integer("window", self.window, 5)
        max_lag = resolve_max_lag(window, self.lags, self.max_lag, trend_terms=0)
        rows, size = window - 1 - max_lag, max_lag + 3
        differences = [
            (difference, lag)
            for lag in (*range(1, max_lag + 1), 0)
            for difference in (Y_DIFFERENCE, X_DIFFERENCE)
        ]
        return CointegrationState(
            gram=Gram.create(
                [(Y, 1), (X, 1), *differences], max_lag + 1, rows, decay=1.0, is_centered=True
            ),
            test=DickeyFuller.create(max_lag, 0, rows, str(self.lags)),
            distribution=MacKinnonDistribution.create("c", 2, [window - 1] * (max_lag + 1)),
            matrix=(size, size, LANES),
            offsets=(size, LANES),
        )

    def recent(self) -> Matrix:
        return self.state.gram.history.recent(X + 1)

    @property
    def lookback(self) -> int:
        return self.window
