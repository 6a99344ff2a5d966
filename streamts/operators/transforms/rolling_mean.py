"""The mean of a sliding window."""

from streamts.kernels.correlation.statistic import Statistic
from streamts.operators.rolling_base import RollingOperator, compute_mean


class RollingMean(RollingOperator):
    """The mean of the observations in a sliding window.

    Parameters
    ----------
    window : int or duration
        The number of observations in the window or, in a graph, its length in time.
    min_periods : int, optional
        The minimum number of observations for a result. By default the window must be full, and
        the observations in a duration must span half of it.

    Returns
    -------
    value : float
        The mean.

    Examples
    --------
    >>> RollingMean(window=2).update_many([1, 3, None, 7]).tolist()
    [nan, 2.0, nan, 5.0]
    """

    kernel = compute_mean
    statistic = Statistic.MEAN
    examples = {"window": 20}, {"window": 1}, {"window": "12s", "min_periods": 2}
