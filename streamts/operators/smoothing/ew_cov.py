"""The exponentially weighted covariance, with the bias correction of `EWVar`."""

from streamts.kernels.correlation.statistic import Statistic
from streamts.operators.smoothing.base import EWOperator, smooth_bivariate


class EWCov(EWOperator):
    """The exponentially weighted unbiased covariance, as pandas' ``ewm(halflife).cov(y)``.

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
        The covariance of the complete (x, y) pairs, from the second one.

    Examples
    --------
    >>> EWCov(halflife=1).update_many([1, 3, None, 7], [2, 1, 5, 9]).round(3).tolist()
    [nan, -1.0, nan, 16.231]
    """

    kernel = smooth_bivariate
    statistic = Statistic.COVARIANCE
    level_free = ("value",)
