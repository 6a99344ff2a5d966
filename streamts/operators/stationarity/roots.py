"""The roots of an autoregression's characteristic polynomial, 1 - c[1] z - ... - c[p] z^p."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamts.kernels.arrays import as_vector, require_complete
from streamts.operators.arguments import validate_integer

MAX_ORDER = 2_000
# Rounding errors can move a root on the unit circle slightly inside or outside it.
UNIT_CIRCLE_TOLERANCE = 1e-9


class Roots(NamedTuple):
    roots: NDArray[np.complex128]
    stationary: bool


def ar_roots(coef: Any) -> Roots:
    """Return the roots of an autoregression's characteristic polynomial.

    Parameters
    ----------
    coef : array-like
        The coefficients, lag 1 first, as in the result of `AR`.

    Returns
    -------
    roots : numpy.ndarray
        The complex roots, by increasing modulus. A conjugate pair at angle a corresponds to a cycle
        of 2 pi / a rows.
    stationary : bool
        Whether all roots lie outside the unit circle.

    Notes
    -----
    The polynomial is ``1 - c[1] z - ... - c[p] z^p``, and `stationary` requires a margin of 1e-9.
    This is not a statistical test: a fit to a random walk is usually just on the stationary side.
    Use `ADF` for that.

    Examples
    --------
    >>> ar_roots([0.5])
    Roots(roots=array([2.+0.j]), stationary=True)
    >>> ar_roots([0.7, 0.3]).stationary
    False
    """
    coef = as_vector("coef", coef)
    require_complete("coef", coef)
    validate_integer("the length of coef", coef.size, 1, MAX_ORDER)
    # The polynomial of the reciprocal roots is monic, so a tiny last coefficient is numerically
    # safe.
    reciprocals = np.roots(np.r_[1.0, -coef]).astype(complex)
    roots = 1 / reciprocals[reciprocals != 0]
    stationary = bool(np.all(np.abs(roots) > 1 + UNIT_CIRCLE_TOLERANCE))
    return Roots(roots[np.argsort(np.abs(roots), kind="stable")], stationary)
