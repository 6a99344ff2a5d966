"""The minimum of a sliding window."""

from streamts.kernels.order_statistics.extremum import Extremum
from streamts.operators.order_statistics.extrema import ExtremumOperator


class RollingMin(ExtremumOperator):
    """The minimum of the observations in a sliding window.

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
        The minimum.

    Examples
    --------
    >>> RollingMin(window=2).update_many([3, 1, None, 4, 5]).tolist()
    [nan, 1.0, nan, 1.0, 4.0]
    """

    statistic = Extremum.MIN
    examples = {"window": 21}, {"window": "12s", "min_periods": 2}
