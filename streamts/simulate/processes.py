"""Gaussian ARMA processes and random walks."""

from collections.abc import Sequence

import numpy as np
lazy from scipy.signal import lfilter

from streamts.kernels.arrays import Vector, as_vector
from streamts.operators.arguments import real, validate_integer

type Seed = int | np.random.Generator | None

MAX_LENGTH = 10**9
BURN_IN = 1000  # discarded rows; enough to reach stationarity unless a root is very close to 1


def arma(
    rows: int,
    ar: Sequence[float] = (),
    ma: Sequence[float] = (),
    *,
    mean: float = 0.0,
    sigma: float = 1.0,
    seed: Seed = None,
) -> Vector:
    """Simulate x[t] = ar[0] x[t-1] + ... + e[t] + ma[0] e[t-1] + ..., with Gaussian e.

    The recursion starts from 0, and its first 1,000 rows are discarded.

    Parameters
    ----------
    rows : int
        The length of the result.
    ar, ma : sequence of float, default ()
        The autoregressive and moving-average coefficients.
    mean : float, default 0.0
        A constant that is added to x.
    sigma : float, default 1.0
        The standard deviation of e.
    seed : int, numpy.random.Generator or None, default None
        The random seed. None uses fresh entropy.

    Returns
    -------
    numpy.ndarray
        The simulated series.

    Examples
    --------
    >>> round(float(arma(10_000, ar=[0.5], mean=20, seed=0).mean()))
    20
    """
    length = validate_integer("rows", rows, 0, MAX_LENGTH) + BURN_IN
    shocks = np.random.default_rng(seed).normal(0, real("sigma", sigma, 0), length)
    series = lfilter([1, *as_vector("ma", ma)], [1, *-as_vector("ar", ar)], shocks)
    if not np.isfinite(series[-1]):
        raise ValueError(f"ar and ma must define a finite series, got ar={ar!r} and ma={ma!r}")
    return real("mean", mean) + series[BURN_IN:]


def random_walk(
    rows: int, *, start: float = 0.0, drift: float = 0.0, sigma: float = 1.0, seed: Seed = None
) -> Vector:
    """Simulate x[t] = x[t-1] + drift + e[t], with Gaussian e.

    Parameters
    ----------
    rows : int
        The length of the result.
    start : float, default 0.0
        The value before the first row.
    drift : float, default 0.0
        The mean of a step.
    sigma : float, default 1.0
        The standard deviation of e.
    seed : int, numpy.random.Generator or None, default None
        The random seed. None uses fresh entropy.

    Returns
    -------
    numpy.ndarray
        The simulated series.

    Examples
    --------
    >>> random_walk(3, start=10, drift=1, sigma=0).tolist()
    [11.0, 12.0, 13.0]
    """
    length = validate_integer("rows", rows, 0, MAX_LENGTH)
    steps = np.random.default_rng(seed).normal(
        real("drift", drift), real("sigma", sigma, 0), length
    )
    return real("start", start) + steps.cumsum()
