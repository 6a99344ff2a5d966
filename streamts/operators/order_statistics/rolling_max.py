"""The maximum of a sliding window."""

from streamts.kernels.order_statistics.extremum import Extremum
from streamts.operators.order_statistics.extrema import ExtremumOperator


class RollingMax(ExtremumOperator):
    """The maximum of the observations in a sliding window.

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
        The maximum.

    Notes
    -----
    A row takes amortized constant time. The state is 8 bytes per observation for an integer
    `window`. For a duration it is 24 bytes per row or tick, with their number rounded up to a power
    of two. The same holds for `RollingMin` and `Drawdown`.

    Examples
    --------
    >>> RollingMax(window=2).update_many([3, 1, None, 4, 5]).tolist()
    [nan, 3.0, nan, 4.0, 5.0]
    """

    statistic = Extremum.MAX
    examples = {"window": 43, "min_periods": 3}, {"window": "17s"}
