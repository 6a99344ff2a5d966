"""Transforms that build a covariate for `WarpRegression.fit`."""

from typing import Any

lazy from scipy.signal import lfilter

from streamts.kernels.arrays import Vector, as_vector, require_complete
from streamts.operators.arguments import real


def adstock(spend: Any, decay: float) -> Vector:
    """Return the geometric adstock of `spend`: s[t] = spend[t] + decay * s[t-1].

    Parameters
    ----------
    spend : array_like
        The spending in each row, with no missing values.
    decay : float
        The fraction of the effect that carries over to the next row, from 0 to 1.

    Returns
    -------
    numpy.ndarray
        The adstock in each row.

    Examples
    --------
    >>> adstock([4, 0, 0, 1], decay=0.5).tolist()
    [4.0, 2.0, 1.0, 1.5]
    """
    spend = as_vector("spend", spend)
    require_complete("spend", spend)
    return lfilter([1.0], [1.0, -real("decay", decay, 0, 1)], spend)
