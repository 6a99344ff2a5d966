"""The lead between two prices, by the Hayashi-Yoshida correlation:

    corr(lag) = sum of dx dy over the increments that overlap when x is delayed by lag
                / sqrt(sum of dx^2 * sum of dy^2)

An increment runs from one change of a price to the next. No price is held or interpolated, so the
estimate is not biased toward the more active feed. The lead is the lag at which |corr| peaks.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from streamts.durations import Duration, Span, is_duration
from streamts.errors import ArgumentError
from streamts.kernels.arrays import Vector
from streamts.kernels.correlation.hayashi_yoshida import (
    MAX_LAG,
    PRODUCT_DELTA,
    SQUARES,
    OverlapSums,
    recompute_sums,
)
from streamts.kernels.correlation.price_increments import (
    PriceIncrements,
    find_next_tick,
)
from streamts.kernels.coverage import get_min_span
from streamts.kernels.jit import jit_entry
from streamts.operators.arguments import validate_integer
from streamts.operators.base import reads_state
from streamts.operators.frames import align_vectors
from streamts.operators.leadlag.bar_window import LeadLagState, add_row_increments, compute_lead_lag
from streamts.operators.leadlag.peak import CorrelationPeak, LeadLagResult, find_peak
from streamts.operators.leadlag.prices import (
    PricePairOperator,
    convert_max_lag,
    create_increments,
    require_log_prices,
)
from streamts.operators.python_api import build_result
lazy from streamts.operators.leadlag.tick_lead_lag import TickLeadLag
lazy from streamts.operators.leadlag.tick_sample import estimate_timestamped_lead

if TYPE_CHECKING:
    from streamts.graph.nodes import LeadLagNode  # noqa: F401

MAX_BUFFER_CAPACITY = 2**20


class LeadLag(PricePairOperator["LeadLagNode", LeadLagResult]):
    """The lead of the first price over the second, from their increments in a sliding window.

    A missing or repeated price does not count as a tick. On tick streams it uses exact timestamps,
    and adds the fields `seconds`, `low_seconds`, `high_seconds` and `beyond_range`.

    Parameters
    ----------
    max_lag : int or duration
        The longest lead to consider, in either direction.
    window : int or duration
        The window length, of at least `max_lag` + 2 rows.
    min_periods : int, duration or None, default None
        The number of rows before the first result. The default is `window`, and after a gap each
        price must then span half of the window.
    max_gap : int, duration, math.inf or None, default None
        The longest span of an increment. The default is about 50 mean tick spacings of that price.
    log : bool, default True
        Whether increments are log returns, which need positive prices, or else differences.

    Returns
    -------
    lag : int
        The lag at which the absolute correlation peaks. It is positive if the first price leads.
    corr : float
        The correlation at `lag`, which may be negative.
    low, high : float
        A 95% confidence interval for the lag. It is the full range unless `significant`.
    significant : bool
        Whether the prices are related, at the 5% level over all lags.
    pvalue : float
        The p-value of that test.
    leader : int
        1 if the interval is above 0, -1 if it is below 0, and otherwise 0.
    refined : float
        The lag, interpolated to a fraction of a row.
    ratio : float
        The sum of squared correlations at positive lags over that at negative lags.
    at_edge : bool
        Whether the peak is at `max_lag` or -`max_lag`, so that the true one may be out of range.
    instant_corr : float
        The correlation at lag 0.
    seconds, low_seconds, high_seconds : float
        On exact timestamps, the lead and its interval in seconds.
    beyond_range : bool
        On exact timestamps, whether a significant interval reaches `max_lag` or -`max_lag`.

    Examples
    --------
    >>> from streamts import simulate
    >>> x, y = simulate.market(2000, lag=3, corr=0.6, seed=1)
    >>> found = LeadLag(max_lag=10, window=1000).update_many(x, y)
    >>> found.lag[-1].item(), found.low[-1].item(), found.high[-1].item()
    (3.0, 2.5, 3.5)
    """

    max_lag: Span
    window: Span
    min_periods: Span | None = None
    max_gap: Span | float | None = None
    log: bool = True

    kernel = compute_lead_lag
    examples = (
        {"max_lag": 4, "window": 60},
        {"max_lag": "9s", "window": "33s", "min_periods": 12, "max_gap": 1},
        {"max_lag": 3, "window": 64, "log": False},
    )
    scale_free = LeadLagResult._fields

    @property
    def level_free(self) -> tuple[str, ...]:  # type: ignore[override]
        return () if self.log else LeadLagResult._fields

    def new_state(self) -> LeadLagState:
        max_lag, window = convert_max_lag(self, self.max_lag), self.lookback
        if window < max_lag + 2:
            expected = f"at least {max_lag + 2} rows for a max_lag of {max_lag}"
            raise ArgumentError("window", expected, self.window)
        min_periods = window if self.min_periods is None else self.min_periods
        return LeadLagState(
            window=window,
            min_rows=self.rows_in("min_periods", min_periods, 2, window),
            min_span=get_min_span(window) if self.min_periods is None else 0,
            max_squares=2,
            increments=create_increments(self, self.log, self.max_gap),
            overlaps=OverlapSums.create(max_lag, window),
            peak=CorrelationPeak.create(max_lag),
        )

    def for_ticks(self, every: int | None) -> Any:
        return TickLeadLag(**self.get_arguments()).copy_for_graph(every)

    @reads_state
    def correlations(self) -> Vector:
        """Return the Hayashi-Yoshida correlations of the current window.

        Returns
        -------
        numpy.ndarray
            The correlation at each lag from -`max_lag` to `max_lag`.
        """
        overlaps = self.state.overlaps
        if self.state.recompute_countdown <= 0:
            _recompute_sums(overlaps)
        scale = math.sqrt(overlaps.totals[:, SQUARES].prod()) or math.nan
        return np.clip(overlaps.deltas[:-1, PRODUCT_DELTA].cumsum() / scale, -1, 1)

    @property
    def lookback(self) -> int:
        return self.rows_in("window", self.window)

    memory = lookback


@jit_entry
def _recompute_sums(overlaps: OverlapSums) -> None:
    recompute_sums(overlaps)


@jit_entry
def _estimate_full_sample(
    increments: PriceIncrements, overlaps: OverlapSums, peak: CorrelationPeak, x: Vector, y: Vector
) -> None:
    row = find_next_tick(increments, x, y, 0, x.size)
    while row < x.size:
        add_row_increments(increments, overlaps, x[row], y[row], row, 0)
        row = find_next_tick(increments, x, y, row + 1, x.size)
    find_peak(peak, overlaps)


def lead_lag(
    x: Any,
    y: Any,
    max_lag: Span,
    *,
    max_gap: Span | float | None = None,
    log: bool = True,
    every: Duration = "1s",
) -> Any:
    """Return the fields of `LeadLag` for two complete price series.

    If `max_lag` is a duration, it uses the series' own timestamps, and adds the fields `seconds`,
    `low_seconds`, `high_seconds` and `beyond_range`.

    Parameters
    ----------
    x, y : array-like
        Prices on the same evenly spaced rows. NaN or a repeated price means no tick. pandas Series
        are aligned on the union of their indexes, in time order. With a duration, each is a pandas
        Series with a DatetimeIndex, or a table with a time column and a `value` or `price` column.
    max_lag : int or duration
        The longest lead to consider, in either direction.
    max_gap : int, duration, math.inf or None, default None
        The longest span of an increment. The default is about 50 mean tick spacings. Keep the
        rows of a gap, as NaN: a change between adjacent rows is taken for a real one.
    log : bool, default True
        Whether increments are log returns, which need positive prices, or else differences.
    every : duration, default "1s"
        If `max_lag` is a duration, the unit of `lag`, `low`, `high` and `refined`.

    Returns
    -------
    lag : int
        The lag at which the absolute correlation peaks. It is positive if the first price leads.
    corr : float
        The correlation at `lag`, which may be negative.
    low, high : float
        A 95% confidence interval for the lag. It is the full range unless `significant`.
    significant : bool
        Whether the prices are related, at the 5% level over all lags.
    pvalue : float
        The p-value of that test.
    leader : int
        1 if the interval is above 0, -1 if it is below 0, and otherwise 0.
    refined : float
        The lag, interpolated to a fraction of a row.
    ratio : float
        The sum of squared correlations at positive lags over that at negative lags.
    at_edge : bool
        Whether the peak is at `max_lag` or -`max_lag`, so that the true one may be out of range.
    instant_corr : float
        The correlation at lag 0.
    seconds, low_seconds, high_seconds : float
        On exact timestamps, the lead and its interval in seconds.
    beyond_range : bool
        On exact timestamps, whether a significant interval reaches `max_lag` or -`max_lag`.

    Examples
    --------
    >>> from streamts import simulate
    >>> x, y = simulate.market(20_000, lag=-5, corr=-0.7, activity=(1, 0.3), seed=1)
    >>> found = lead_lag(x, y, max_lag=20)
    >>> found.lag, round(found.corr, 1), found.leader
    (-5, -0.7, -1)
    """
    if is_duration(max_lag):
        return estimate_timestamped_lead(x, y, max_lag, every, max_gap, log)
    x, y = align_vectors({"x": x, "y": y})
    if x.size != y.size:
        raise ValueError(f"x and y must have equal lengths, got {x.size} and {y.size}")
    max_lag = validate_integer("max_lag", max_lag, 1, MAX_LAG)
    if max_lag > x.size - 2:
        raise ArgumentError("max_lag", f"at least 2 less than the series length, {x.size}", max_lag)
    operator = LeadLag(max_lag, max_lag + 2, max_gap=max_gap, log=log)
    require_log_prices(log, x, y)
    state, overlaps = operator.state, OverlapSums.create(max_lag, min(x.size, MAX_BUFFER_CAPACITY))
    _estimate_full_sample(state.increments, overlaps, state.peak, x, y)
    return build_result(operator, state.peak.result)
