"""The standard deviation of a sliding window: the square root of its variance."""

from streamts.kernels.correlation.statistic import Statistic
from streamts.operators.rolling_base import RollingDispersion, compute_dispersion


class RollingStd(RollingDispersion):
    """The standard deviation of the observations in a sliding window.

    Parameters
    ----------
    window : int or duration
        The number of observations in the window or, in a graph, its length in time.
    min_periods : int, optional
        The minimum number of observations for a result. By default the window must be full, and
        the observations in a duration must span half of it.
    ddof : {0, 1}, default 1
        The delta degrees of freedom: the divisor for n observations is n - `ddof`.

    Returns
    -------
    value : float
        The standard deviation.

    Examples
    --------
    >>> RollingStd(window=3).update_many([1, 3, 5, 5, 5]).round(3).tolist()
    [nan, nan, 2.0, 1.155, 0.0]
    """

    kernel = compute_dispersion
    statistic = Statistic.STD
    level_free = ("value",)
