"""The median of a sliding window."""

from streamts.operators.order_statistics.quantiles import QuantileOperator


class RollingMedian(QuantileOperator):
    """The median of the observations in a sliding window.

    Parameters
    ----------
    window : int or duration
        The number of observations in the window or, on bars or ticks, its length in time.
    min_periods : int, optional
        The minimum number of observations for a result. By default the window must be full, and
        the observations in a duration must span half of it.

    Returns
    -------
    value : float
        The middle observation or, of an even number, the mean of the middle two.

    Examples
    --------
    >>> RollingMedian(window=3).update_many([1, 90, 2, None, 3]).tolist()
    [nan, nan, 2.0, nan, 3.0]
    """

    min_periods: int | None = None

    examples = {"window": 20}, {"window": "17s"}

    def get_quantile_arguments(self) -> tuple[float, int | None]:
        return 0.5, self.min_periods
