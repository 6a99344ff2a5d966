"""The exponentially weighted mean: the sum of w x, over the sum of w."""

from streamts.kernels.correlation.statistic import Statistic
from streamts.operators.smoothing.base import EWOperator, smooth_mean


class EWMean(EWOperator):
    """The exponentially weighted mean, as pandas' ``ewm(halflife).mean()``.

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
        The mean.

    Notes
    -----
    All exponentially weighted operators use pandas' defaults: ``adjust=True``, ``ignore_na=False``
    and ``bias=False``. The mean starts at the first observation, and the others at the second.

    `halflife` may be fractional, and a duration need not be a multiple of the bar length. On a tick
    stream, a number counts observations, and a duration is as in ``ewm(halflife="10s",
    times=...)``, so ticks with one timestamp have equal weights.

    Examples
    --------
    >>> EWMean(halflife=1).update_many([1, 3, None, 7]).round(3).tolist()
    [1.0, 2.333, nan, 5.727]
    """

    kernel = smooth_mean
    statistic = Statistic.MEAN
