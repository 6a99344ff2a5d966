"""The exponentially weighted z-score: (x - `EWMean`) / `EWStd`."""

from streamts.kernels.correlation.statistic import Statistic
from streamts.operators.smoothing.base import EWOperator, smooth_univariate


class EWZScore(EWOperator):
    """The exponentially weighted z-score of each value, by moments that include that value.

    Parameters
    ----------
    halflife : float or duration
        The number of rows, including missing rows, after which a weight has halved. In a graph it
        may be a duration, which on a tick stream is measured between the ticks' timestamps.
    min_periods : int, optional
        The minimum number of observations for a result.

    Returns
    -------
    value : float
        The z-score, or NaN if the input is constant.

    Examples
    --------
    >>> EWZScore(halflife=1).update_many([1, 3, None, 7]).round(3).tolist()
    [nan, 0.471, nan, 0.391]
    """

    kernel = smooth_univariate
    statistic = Statistic.ZSCORE
    level_free = scale_free = ("value",)
