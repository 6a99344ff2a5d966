"""Pearson's correlation over a sliding window: cov(x, y) / (sd(x) sd(y))."""

from streamts.kernels.correlation.statistic import Statistic
from streamts.operators.rolling_base import RollingOperator, compute_correlation


class RollingCorr(RollingOperator):
    """The Pearson correlation of the complete (x, y) pairs in a sliding window.

    Parameters
    ----------
    window : int or duration
        The number of observations in the window or, in a graph, its length in time.
    min_periods : int, optional
        The minimum number of observations for a result. By default the window must be full, and
        the observations in a duration must span half of it.

    Returns
    -------
    value : float
        The correlation, or NaN if either input is constant in the window.

    Examples
    --------
    >>> corr = RollingCorr(window=4)
    >>> corr.update_many([1, 2, 3, 4], [2, 1, 4, 3]).round(6).tolist()
    [nan, nan, nan, 0.6]
    >>> corr.update(5, None), corr.status
    (nan, 'missing')
    """

    kernel = compute_correlation
    statistic = Statistic.CORRELATION
    examples = {"window": 20}, {"window": 3}, {"window": 33, "min_periods": 4}, {"window": "25s"}
    level_free = scale_free = ("value",)
