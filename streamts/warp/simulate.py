"""Simulated series with known offsets, for examples, tests and studies."""

import math
from typing import NamedTuple

import numpy as np

from streamts.kernels.arrays import Ints, Vector
from streamts.warp.forecast import Seed
from streamts.warp.mean_function import interpolate_series
from streamts.warp.shape import adstock


class WarpedSine(NamedTuple):
    y: Vector
    offset: Vector


class WarpedCampaigns(NamedTuple):
    y: Vector
    offset: Vector
    x: Vector  # the adstock of the spending
    starts: Ints


def warped_sine(
    rows: int = 300,
    period: float = 100.0,
    amplitude: float = 1.0,
    sigma_y: float = 0.2,
    sigma_t: float = 1.4,
    seed: Seed = 0,
) -> WarpedSine:
    """Simulate a noisy sine with a random phase, whose time offset is a random walk.

    Parameters
    ----------
    rows : int, default 300
        The length of the series.
    period : float, default 100.0
        The period, in rows.
    amplitude : float, default 1.0
        The amplitude of the sine.
    sigma_y : float, default 0.2
        The standard deviation of the observation noise.
    sigma_t : float, default 1.4
        The standard deviation of one step of the offset, in rows.
    seed : int, numpy.random.Generator or None, default 0
        The random seed.

    Returns
    -------
    y : numpy.ndarray
        The observations.
    offset : numpy.ndarray
        The true offset of each row.

    Examples
    --------
    >>> y, offset = warped_sine(rows=50)
    >>> y.shape, float(offset[0])
    ((50,), 0.0)
    """
    rng = np.random.default_rng(seed)
    offset = _simulate_random_walk(rows, sigma_t, rng)
    angles = math.tau * ((np.arange(rows) + offset) / period + rng.random())
    return WarpedSine(rng.normal(amplitude * np.sin(angles), sigma_y), offset)


def warped_campaigns(
    amplitude: float = 1.8,
    decay: float = 0.9,
    sigma_y: float = 0.2,
    sigma_t: float = 0.5,
    seed: Seed = 0,
) -> WarpedCampaigns:
    """Simulate 160 rows of sales with four five-row campaigns, whose adstock is time-warped.

    The offset is a random walk that is pinned to 0 at the start of each campaign.

    Parameters
    ----------
    amplitude : float, default 1.8
        The coefficient of the adstock.
    decay : float, default 0.9
        The fraction of the adstock that carries over to the next row.
    sigma_y : float, default 0.2
        The standard deviation of the observation noise.
    sigma_t : float, default 0.5
        The standard deviation of one step of the offset, in rows.
    seed : int, numpy.random.Generator or None, default 0
        The random seed.

    Returns
    -------
    y : numpy.ndarray
        The sales.
    offset : numpy.ndarray
        The true offset of each row.
    x : numpy.ndarray
        The unwarped adstock.
    starts : numpy.ndarray
        The first row of each campaign.

    Examples
    --------
    >>> y, offset, x, starts = warped_campaigns()
    >>> offset[starts].tolist()
    [0.0, 0.0, 0.0, 0.0]
    """
    rng, rows, starts = np.random.default_rng(seed), np.arange(160), np.array([20, 55, 95, 125])
    spend = np.zeros(rows.size)
    spend[starts[:, None] + np.arange(5)] = rng.uniform(0.5, 1.0, (starts.size, 1))
    x = adstock(spend, decay)
    walk = _simulate_random_walk(rows.size, sigma_t, rng)
    pins = [0, *starts]
    offset = walk - np.interp(rows, pins, walk[pins])
    y = rng.normal(2.0 + amplitude * interpolate_series(x, rows + offset), sigma_y)
    return WarpedCampaigns(y, offset, x, starts)


def _simulate_random_walk(row_count: int, sigma: float, rng: np.random.Generator) -> Vector:
    return np.append(0.0, rng.normal(0.0, sigma, row_count - 1).cumsum())
