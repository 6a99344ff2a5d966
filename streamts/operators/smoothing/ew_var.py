"""The exponentially weighted variance: the sum of w (x - mean)^2, over W - sum(w^2) / W."""

from streamts.kernels.correlation.statistic import Statistic
from streamts.operators.smoothing.base import EWOperator, smooth_univariate


class EWVar(EWOperator):
    """The exponentially weighted unbiased variance, as pandas' ``ewm(halflife).var()``.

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
        The variance, from the second observation.

    Examples
    --------
    >>> EWVar(halflife=1).update_many([1, 3, None, 7]).round(3).tolist()
    [nan, 2.0, nan, 10.615]
    """

    kernel = smooth_univariate
    statistic = Statistic.VARIANCE
    level_free = ("value",)
