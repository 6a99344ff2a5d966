"""Soft-DTW (Cuturi and Blondel, 2017): DTW whose minimum is replaced by the smooth

    softmin(a, b, c) = -gamma log(exp(-a / gamma) + exp(-b / gamma) + exp(-c / gamma))

Every path contributes, with more weight for a lower cost, so the result is differentiable. With
gamma = 0 it equals `dtw`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamts.kernels.arrays import Cube, Matrix
from streamts.kernels.compiler.simd import LANES, Lanes, store
from streamts.kernels.dtw.antidiagonal import (
    count_groups,
    get_group_index,
    get_row_range,
    sweep_antidiagonals,
)
from streamts.kernels.dtw.soft_minimum import compute_soft_minimum
from streamts.kernels.jit import inline, jit_entry
from streamts.operators.alignment.pair import (
    build_sweep_arguments,
    check_table_size,
    convert_series_pair,
    resolve_band,
)
from streamts.operators.arguments import real

MAX_GAMMA = 1e280
CORNER, UP, LEFT = range(3)  # indices into the second axis of `weights`


def soft_dtw(x: Any, y: Any, gamma: float, band: int | None = None) -> float:
    """Return the soft-DTW cost between `x` and `y`.

    Parameters
    ----------
    x, y : array-like
        Series with a number or a vector in each row, and no missing value.
    gamma : float
        The non-negative smoothing parameter, in the units of a cost. With 0, the cost is `dtw`.
    band : int or None, default None
        The Sakoe-Chiba radius in rows, or None for no limit.

    Returns
    -------
    float
        The cost. It is at most `dtw`, and can be negative, even for a series against itself.

    Notes
    -----
    Soft-DTW (Cuturi and Blondel, 2017) replaces the minimum in the recurrence of `dtw` with::

        -gamma log(exp(-a / gamma) + exp(-b / gamma) + exp(-c / gamma))

    Examples
    --------
    >>> round(soft_dtw([3, 3], [3, 3], gamma=1), 6)
    -1.098612
    """
    x, y = convert_series_pair(x, y)
    return _compute_cost(
        *build_sweep_arguments(x, y, resolve_band(x, y, band)), real("gamma", gamma, 0, MAX_GAMMA)
    )


def soft_dtw_divergence(x: Any, y: Any, gamma: float, band: int | None = None) -> float:
    """Return the soft-DTW cost minus the mean of each series' cost against itself.

    Parameters
    ----------
    x, y : array-like
        Series with a number or a vector in each row, and no missing value.
    gamma : float
        The non-negative smoothing parameter, in the units of a cost. With 0, the cost is `dtw`.
    band : int or None, default None
        The Sakoe-Chiba radius in rows, or None for no limit.

    Returns
    -------
    float
        The divergence. It is 0 for equal series, so it suits thresholds better than `soft_dtw`.

    Examples
    --------
    >>> soft_dtw_divergence([3, 3], [3, 3], gamma=1)
    0.0
    """
    x, y = convert_series_pair(x, y)
    cross_cost, x_self_cost, y_self_cost = (
        soft_dtw(a, b, gamma, band) for a, b in [(x, y), (x, x), (y, y)]
    )
    return cross_cost - (x_self_cost + y_self_cost) / 2


def soft_dtw_gradient(x: Any, y: Any, gamma: float, band: int | None = None) -> NDArray[np.float64]:
    """Return the gradient of `soft_dtw` with respect to `x`. For `y`, swap the arguments.

    Parameters
    ----------
    x, y : array-like
        Series with a number or a vector in each row, and no missing value.
    gamma : float
        The non-negative smoothing parameter, in the units of a cost. With 0, the cost is `dtw`.
    band : int or None, default None
        The Sakoe-Chiba radius in rows, or None for no limit.

    Returns
    -------
    numpy.ndarray
        The partial derivatives, in the shape of `x`.

    Notes
    -----
    It needs a table of 24 bytes for each cell in the band. A table of over 1 GiB is refused.

    Examples
    --------
    >>> soft_dtw_gradient([1, 5], [0, 7], gamma=0.1).round(6).tolist()
    [2.0, -4.0]
    """
    shape, gamma = np.shape(x), real("gamma", gamma, 0, MAX_GAMMA)
    x, y = convert_series_pair(x, y)
    band = resolve_band(x, y, band)
    group_count = count_groups(len(x), len(y), band)
    check_table_size(group_count * 3 * LANES * 8)
    weights, gradient = np.empty((group_count, 3, LANES)), np.zeros(x.shape)
    _compute_weights(*build_sweep_arguments(x, y, band), gamma, weights)
    _backpropagate_gradient(x, y, band, weights, np.zeros((3, len(x) + 1)), gradient)
    return gradient.reshape(shape)


@jit_entry
def _compute_cost(
    x: Matrix, y_reversed: Matrix, band: int, diagonals: Matrix, gamma: float
) -> float:
    return sweep_antidiagonals(x, y_reversed, band, diagonals, _select_soft_minimum, gamma)


@jit_entry
def _compute_weights(
    x: Matrix, y_reversed: Matrix, band: int, diagonals: Matrix, gamma: float, weights: Cube
) -> None:
    """Fill `weights` with the probability of each predecessor, for the paths into each cell."""
    sweep_antidiagonals(
        x, y_reversed, band, diagonals, _select_soft_minimum_with_weights, (gamma, weights)
    )


@inline
def _select_soft_minimum(gamma: float, group: int, corner: Lanes, up: Lanes, left: Lanes) -> Lanes:
    return compute_soft_minimum(corner, up, left, gamma)[0]


@inline
def _select_soft_minimum_with_weights(
    context: Any, group: int, corner: Lanes, up: Lanes, left: Lanes
) -> Lanes:
    gamma, weights = context
    best, from_corner, from_up, from_left = compute_soft_minimum(corner, up, left, gamma)
    store(weights, (group, CORNER, 0), from_corner)
    store(weights, (group, UP, 0), from_up)
    store(weights, (group, LEFT, 0), from_left)
    return best


@jit_entry
def _backpropagate_gradient(
    x: Matrix, y: Matrix, band: int, weights: Cube, probabilities: Matrix, gradient: Matrix
) -> None:
    """Accumulate `gradient`, propagating path probabilities backward from the last cell.

    `probabilities` is zeroed scratch space for three anti-diagonals, with cell (i, j) at i + 1.
    """
    n, m = len(x), len(y)
    current, previous, second_previous = probabilities[0], probabilities[1], probabilities[2]
    current[n] = 1.0
    for diagonal in range(n + m - 2, -1, -1):
        low, high = get_row_range(n, m, band, diagonal)
        first_group = get_group_index(n, m, band, low, diagonal - low) - low // LANES
        for i in range(low, high + 1):
            probability, current[i + 1] = current[i + 1], 0.0
            if probability > 0.0:
                group, lane = first_group + i // LANES, i % LANES
                second_previous[i] += probability * weights[group, CORNER, lane]
                previous[i] += probability * weights[group, UP, lane]
                previous[i + 1] += probability * weights[group, LEFT, lane]
                for k in range(x.shape[1]):
                    gradient[i, k] += 2 * probability * (x[i, k] - y[diagonal - i, k])
        current, previous, second_previous = previous, second_previous, current
