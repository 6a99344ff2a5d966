"""The variance of a sliding window: the sum of (x - mean)^2, over n - ddof."""

from streamts.kernels.correlation.statistic import Statistic
from streamts.operators.rolling_base import RollingDispersion, compute_dispersion


class RollingVar(RollingDispersion):
    """The variance of the observations in a sliding window.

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
        The variance.

    Examples
    --------
    >>> RollingVar(window=3).update_many([1, 2, 3, 7]).round(9).tolist()
    [nan, nan, 1.0, 7.0]
    """

    kernel = compute_dispersion
    statistic = Statistic.VARIANCE
    level_free = ("value",)
