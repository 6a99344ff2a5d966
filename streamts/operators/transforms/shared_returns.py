"""Log returns of several price series over common intervals (refresh-time sampling).

An interval ends when every series has had a tick since the previous interval ended. Forward-filling
a stale price instead would add spurious zero returns, which bias a correlation toward zero.
"""

import math
from typing import Any

import numpy as np

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.correlation.log_returns import GapDetector, compute_log_return, detect_gap
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Saved
from streamts.kernels.status import MISSING, WARMING, get_result_status
from streamts.operators.arguments import real, validate_choice, validate_integer
from streamts.operators.base import Operator
from streamts.operators.driver import State
from streamts.operators.fields import Numbers

MAX_SERIES = 10_000


class SharedReturnsState(State):
    is_log: int
    open_prices: Saved[Vector]  # the prices at the start of the interval
    last_prices: Saved[Vector]  # NaN for a series with no tick in the interval
    last_tick_times: Saved[Vector]
    spans_gap: Saved[int]
    spacings: GapDetector

    stored_keys = {
        "open_prices": "opening",
        "last_prices": "latest",
        "last_tick_times": "ticked_at",
    }


@kernel
def compute_shared_returns(
    state: SharedReturnsState, time: Vector, prices: Matrix, out: Numbers
) -> int:
    open_prices, last_prices = state.open_prices, state.last_prices
    has_started = True
    for row in range(time.size):
        has_started = not math.isnan(open_prices[0])
        if _record_ticks(state, time[row], prices[row]):
            for i in range(last_prices.size):
                if state.spans_gap:
                    out[row, i] = math.nan
                elif state.is_log:
                    out[row, i] = compute_log_return(open_prices[i], last_prices[i])
                else:
                    out[row, i] = last_prices[i] - open_prices[i]
                open_prices[i], last_prices[i] = last_prices[i], math.nan
            state.spans_gap = False
        else:
            out[row] = math.nan
    return get_result_status(out[-1, 0], MISSING if has_started else WARMING)


@inline
def _record_ticks(state: SharedReturnsState, time: float, prices: Vector) -> bool:
    """Record one row of `prices`. Return whether every series now has a tick in the interval."""
    last_prices, last_tick_times, is_complete = state.last_prices, state.last_tick_times, True
    lower_bound = 0.0 if state.is_log else -math.inf
    for i, price in enumerate(prices):
        if price > lower_bound and not math.isnan(time):
            if time > last_tick_times[i]:
                state.spans_gap |= detect_gap(state.spacings, i, time - last_tick_times[i])
            last_prices[i], last_tick_times[i] = price, time
        is_complete &= not math.isnan(last_prices[i])
    return is_complete


class SharedReturns(Operator[Any, Vector, Matrix]):
    """Log returns over common intervals. This operator implements `returns`.

    Its inputs are the row's time, followed by one price for each series.

    Parameters
    ----------
    series : int
        The number of price series.
    max_gap : float, optional
        The longest interval between two ticks of a series that a return may span, in the unit of
        the time input. The default is about 50 times that series' mean tick interval.
    log : bool, default True
        Whether to return log returns, which need positive prices, or else differences.

    Returns
    -------
    value : numpy.ndarray
        The log return of each series on a row that ends an interval, and NaN on other rows.

    Notes
    -----
    This is refresh-time sampling: an interval ends when every series has ticked since the previous
    one ended. No return spans a gap, because one overnight return can make unrelated series look
    correlated. The mean tick interval is over about the last 256 ticks, with a wider margin at the
    start. ``max_gap=math.inf`` disables the rule.

    Examples
    --------
    >>> returns = SharedReturns(series=2)
    >>> returns.update_many([0, 1, 2], [100, 105, 110], [10, None, 11]).round(4).tolist()
    [[nan, nan], [nan, nan], [0.0953, 0.0953]]
    """

    series: int
    max_gap: float | None = None
    log: bool = True

    kernel = compute_shared_returns
    counts_rows = True
    examples = {"series": 2}, {"series": 3, "max_gap": 1.5}, {"series": 2, "log": False}

    def new_state(self) -> SharedReturnsState:
        all_nan = np.full(validate_integer("series", self.series, 1, MAX_SERIES), math.nan)
        max_gap = 0.0 if self.max_gap is None else real("max_gap", self.max_gap, 1e-9)
        spacings = GapDetector(max_gap=max_gap, mean_spacing=self.series, spacing_count=self.series)
        return SharedReturnsState(
            is_log=validate_choice("log", self.log, (True, False)),
            open_prices=all_nan,
            last_prices=all_nan,
            last_tick_times=all_nan,
            spacings=spacings,
        )

    def example_inputs(self, prices: Matrix) -> Matrix:
        return np.vstack([np.arange(prices.shape[1]), prices[1:]])

    def width(self, field: str) -> int:
        return self.series

    @property
    def extra_inputs(self) -> int:
        return self.series
