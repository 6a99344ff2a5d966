"""The covariance over a sliding window: the sum of (x - mean x)(y - mean y), over n - ddof."""

from streamts.kernels.correlation.statistic import Statistic
from streamts.operators.rolling_base import RollingDispersion, compute_covariance


class RollingCov(RollingDispersion):
    """The covariance of the complete (x, y) pairs in a sliding window.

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
        The covariance.

    Examples
    --------
    >>> RollingCov(window=3).update_many([1, 2, 3], [6, 4, 2]).round(9).tolist()
    [nan, nan, -2.0]
    """

    kernel = compute_covariance
    statistic = Statistic.COVARIANCE
    level_free = ("value",)
