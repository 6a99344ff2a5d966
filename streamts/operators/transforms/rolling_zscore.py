"""The z-score of the latest value in a sliding window: (x - mean) / standard deviation."""

from streamts.kernels.correlation.statistic import Statistic
from streamts.operators.rolling_base import RollingDispersion, compute_dispersion


class RollingZScore(RollingDispersion):
    """The z-score of each value, relative to the sliding window that ends with it.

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
        The z-score, or NaN if the window is constant.

    Examples
    --------
    >>> RollingZScore(window=3).update_many([1, 3, 5]).round(9).tolist()
    [nan, nan, 1.0]
    """

    kernel = compute_dispersion
    statistic = Statistic.ZSCORE
    level_free = scale_free = ("value",)
