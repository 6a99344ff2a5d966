"""The drawdown x / peak - 1, from the maximum of a sliding window or of all values so far."""

import math
from collections.abc import Callable

from streamts.durations import Span
from streamts.kernels.arrays import Vector
from streamts.kernels.compiler.pointers import prefetch
from streamts.kernels.compiler.simd import (
    LANES,
    broadcast,
    broadcast_lane,
    extract_lane,
    load_masked,
    maximum,
    shift_lanes,
    store_masked,
    to_bitmask,
)
from streamts.kernels.jit import kernel
from streamts.kernels.order_statistics.extremum import Extremum, compute_drawdown
from streamts.kernels.record import Saved
from streamts.kernels.status import DEGENERATE, WARMING, get_result_status
from streamts.operators.driver import State
from streamts.operators.fields import Number
from streamts.operators.order_statistics.base import validate_min_periods
from streamts.operators.order_statistics.extrema import ExtremumOperator


class PeakState(State):
    min_periods: int
    peak: Saved[float]


@kernel
def compute_running_drawdown(state: PeakState, x: Vector, out: Number) -> int:
    peak = broadcast(state.peak)
    for i in range(0, x.size, LANES):
        prefetch(x, i + x.size)
        values, peaks = load_masked(x, i, -math.inf), peak
        if to_bitmask(values > peak):
            peaks = maximum(values, shift_lanes(peak, values, 7))
            peaks = maximum(peaks, shift_lanes(peak, peaks, 6))
            peaks = maximum(peaks, shift_lanes(peak, peaks, 4))
            peaks = maximum(peaks, peak)
            peak = broadcast_lane(peaks, LANES - 1)
        store_masked(out, i, compute_drawdown(values, peaks))
    state.peak = extract_lane(peak, 0)
    warming_rows = max(state.min_periods - 1 - (state.rows - state.missing), 0)
    out[:warming_rows] = math.nan
    return get_result_status(out[-1], WARMING if warming_rows >= x.size else DEGENERATE)


class Drawdown(ExtremumOperator):
    """The relative loss from the highest value, as pandas' ``x / x.cummax() - 1``.

    Parameters
    ----------
    window : int or duration, optional
        Take the peak from this many observations or, on bars or ticks, this length of time. By
        default it is the highest value so far.
    min_periods : int, optional
        The minimum number of observations for a result. By default a `window` must be full, and
        the observations in a duration must span half of it.

    Returns
    -------
    value : float
        x / peak - 1: 0 at a peak and -0.25 a quarter below it. NaN unless the peak is positive.

    Notes
    -----
    For a series that can be negative, such as a profit, use ``x - RollingMax(window)(x)``.

    Examples
    --------
    >>> Drawdown().update_many([8, 16, 12, None, 4]).tolist()
    [0.0, 0.0, -0.25, nan, -0.75]
    >>> Drawdown(window=2).update_many([8, 16, 12, 6]).tolist()
    [nan, 0.0, -0.25, -0.5]
    """

    window: Span | None = None  # type: ignore[assignment]

    statistic = Extremum.DRAWDOWN
    examples = {}, {"window": 11}, {"window": "30s"}
    scale_free = ("value",)

    def new_state(self) -> State:
        if self.window is not None:
            return super().new_state()
        return PeakState(min_periods=validate_min_periods(self.min_periods) or 1, peak=-math.inf)

    def select_kernel(self) -> Callable[..., int]:
        return compute_running_drawdown if self.window is None else super().select_kernel()

    @property
    def lookback(self) -> int | None:
        return None if self.window is None else super().lookback
