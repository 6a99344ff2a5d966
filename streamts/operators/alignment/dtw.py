"""Dynamic time warping of two complete series, whose rows are numbers or vectors:

    D[i, j] = |x[i] - y[j]|^2 + min(D[i-1, j-1], D[i-1, j], D[i, j-1])

The cost is the last D, with no square root. `band` is the Sakoe-Chiba radius: x[i] may be aligned
with y[j] if |i - j| <= band.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamts.kernels.arrays import Bytes, IntMatrix, Matrix
from streamts.kernels.dtw.antidiagonal import compute_dtw_cost, compute_dtw_path, count_groups
from streamts.kernels.jit import jit_entry
from streamts.operators.alignment.pair import (
    build_sweep_arguments,
    check_table_size,
    convert_series_pair,
    resolve_band,
)


class DTWAlignment(NamedTuple):
    cost: float
    path: IntMatrix


def dtw(x: Any, y: Any, band: int | None = None) -> float:
    """Return the minimum sum of squared differences along a warping path between `x` and `y`.

    Parameters
    ----------
    x, y : array-like
        Series with a number or a vector in each row, and no missing value.
    band : int or None, default None
        The Sakoe-Chiba radius in rows, or None for no limit.

    Returns
    -------
    float
        The cost, with no square root.

    Notes
    -----
    The cost is the last element of::

        D[i, j] = |x[i] - y[j]|^2 + min(D[i-1, j-1], D[i-1, j], D[i, j-1])

    over the cells with ``|i - j| <= band``. tslearn and dtaidistance return its square root. The
    series are not normalized, and their lengths may differ by at most `band`. Time is proportional
    to the number of cells in the band, and memory to the length.

    DTW is not a metric: (0) to (1) costs 1 and (1) to (2, 2, 2) costs 3, but (0) to (2, 2, 2) costs
    12.

    Examples
    --------
    >>> dtw([0, 0, 0, 5, 0, 0], [0, 5, 0, 0, 0, 0], band=1)
    50.0
    >>> dtw([0, 0, 0, 5, 0, 0], [0, 5, 0, 0, 0, 0], band=2)
    0.0
    """
    x, y = convert_series_pair(x, y)
    return _compute_cost(*build_sweep_arguments(x, y, resolve_band(x, y, band)))


def dtw_path(x: Any, y: Any, band: int | None = None) -> DTWAlignment:
    """Return the DTW cost between `x` and `y`, and the optimal warping path.

    Parameters
    ----------
    x, y : array-like
        Series with a number or a vector in each row, and no missing value.
    band : int or None, default None
        The Sakoe-Chiba radius in rows, or None for no limit.

    Returns
    -------
    cost : float
        The result of `dtw`.
    path : numpy.ndarray
        The aligned index pairs (i, j), first to last. Ties are resolved in favor of the diagonal.

    Notes
    -----
    The path equals that of tslearn. It needs a table of 2 bits for each cell in the band, with up
    to 16 padding cells for each anti-diagonal. A table of over 1 GiB is refused.

    Examples
    --------
    >>> cost, path = dtw_path([0, 1, 2], [0, 0, 1, 3])
    >>> cost, path.tolist()
    (1.0, [[0, 0], [0, 1], [1, 2], [2, 3]])
    """
    x, y = convert_series_pair(x, y)
    band = resolve_band(x, y, band)
    traceback_bytes = 2 * count_groups(len(x), len(y), band)
    check_table_size(traceback_bytes)
    path = np.empty((len(x) + len(y) - 1, 2), np.int64)
    cost, length = _compute_path(
        *build_sweep_arguments(x, y, band), np.empty(traceback_bytes, np.uint8), path
    )
    return DTWAlignment(cost, path[length - 1 :: -1].copy())


def dtw_matrix(x: Any, y: Any, band: int | None = None, accumulated: bool = True) -> Matrix:
    """Return the DTW cost matrix of `x` and `y`.

    Parameters
    ----------
    x, y : array-like
        Series with a number or a vector in each row, and no missing value.
    band : int or None, default None
        The Sakoe-Chiba radius in rows, or None for no limit.
    accumulated : bool, default True
        Whether to return the accumulated costs D, or else the squared difference of each pair.

    Returns
    -------
    numpy.ndarray
        An array of shape (len(x), len(y)), which is infinite outside the band.

    Examples
    --------
    >>> dtw_matrix([0, 1, 2], [1, 1, 3], band=1).tolist()
    [[1.0, 2.0, inf], [1.0, 1.0, 5.0], [inf, 2.0, 2.0]]
    """
    x, y = convert_series_pair(x, y)
    check_table_size(8 * len(x) * len(y), "dtw_path or shorter series")
    table = np.empty((len(x), len(y)))
    _fill_table(x, y, resolve_band(x, y, band), bool(accumulated), table)
    return table


@jit_entry
def _compute_cost(x: Matrix, y_reversed: Matrix, band: int, diagonals: Matrix) -> float:
    return compute_dtw_cost(x, y_reversed, band, diagonals)


@jit_entry
def _compute_path(
    x: Matrix, y_reversed: Matrix, band: int, diagonals: Matrix, traceback: Bytes, path: IntMatrix
) -> tuple[float, int]:
    return compute_dtw_path(x, y_reversed, band, diagonals, traceback, path)


@jit_entry
def _fill_table(x: Matrix, y: Matrix, band: int, accumulated: bool, table: Matrix) -> None:
    for i in range(len(x)):
        first, end = max(i - band, 0), min(i + band + 1, len(y))
        row, above = table[i], table[max(i - 1, 0)]
        row[:first] = row[end:] = math.inf
        # The minimum cost of the next cell's left and corner predecessors.
        left_or_corner = (above[first - 1] if first else math.inf) if i else 0.0
        for j in range(np.uint64(first), np.uint64(end)):
            local_cost = 0.0
            for dimension in range(x.shape[1]):
                local_cost += (x[i, dimension] - y[j, dimension]) ** 2
            up = above[j] if i else math.inf
            cost = local_cost + min(left_or_corner, up)
            row[j], left_or_corner = cost if accumulated else local_cost, min(cost, up)
