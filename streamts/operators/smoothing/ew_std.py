"""The exponentially weighted standard deviation: the square root of `EWVar`."""

from streamts.kernels.correlation.statistic import Statistic
from streamts.operators.smoothing.base import EWOperator, smooth_univariate


class EWStd(EWOperator):
    """The exponentially weighted standard deviation, as pandas' ``ewm(halflife).std()``.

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
        The standard deviation, from the second observation.

    Examples
    --------
    >>> EWStd(halflife=1).update_many([1, 3, None, 7]).round(3).tolist()
    [nan, 1.414, nan, 3.258]
    """

    kernel = smooth_univariate
    statistic = Statistic.STD
    level_free = ("value",)
