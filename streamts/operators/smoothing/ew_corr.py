"""The exponentially weighted correlation: cov(x, y) / (sd(x) sd(y))."""

from streamts.kernels.correlation.statistic import Statistic
from streamts.operators.smoothing.base import EWOperator, smooth_bivariate


class EWCorr(EWOperator):
    """The exponentially weighted correlation, as pandas' ``ewm(halflife).corr(y)``.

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
        The correlation of the complete (x, y) pairs, or NaN if either input is constant.

    Examples
    --------
    >>> EWCorr(halflife=1).update_many([1, 3, None, 7], [2, 1, 5, 9]).round(3).tolist()
    [nan, -1.0, nan, 0.954]
    """

    kernel = smooth_bivariate
    statistic = Statistic.CORRELATION
    level_free = scale_free = ("value",)
