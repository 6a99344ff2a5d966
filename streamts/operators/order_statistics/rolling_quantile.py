"""A quantile of a sliding window: of n sorted values, the one at the index quantile * (n - 1)."""

from streamts.operators.order_statistics.quantiles import QuantileOperator


class RollingQuantile(QuantileOperator):
    """A quantile of the observations in a sliding window.

    Parameters
    ----------
    window : int or duration
        The number of observations in the window or, on bars or ticks, its length in time.
    quantile : float
        The quantile, from 0 for the minimum to 1 for the maximum.
    min_periods : int, optional
        The minimum number of observations for a result. By default the window must be full, and
        the observations in a duration must span half of it.

    Returns
    -------
    value : float
        The quantile, interpolated linearly between two observations, as in pandas and numpy.

    Notes
    -----
    The quantile is exact, and a row takes O(log `window`) time. The state is 88 bytes per row or
    tick, or 56 for `RollingMedian`, with their number rounded up to a power of two.

    Examples
    --------
    >>> RollingQuantile(window=3, quantile=0.75).update_many([1, 5, 3, 9]).tolist()
    [nan, nan, 4.0, 7.0]
    """

    quantile: float
    min_periods: int | None = None

    examples = {"window": 30, "quantile": 0.9}, {"window": "9s", "quantile": 0.2, "min_periods": 2}

    def get_quantile_arguments(self) -> tuple[float, int | None]:
        return self.quantile, self.min_periods
