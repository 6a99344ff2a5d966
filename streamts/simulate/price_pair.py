"""Two prices with a known lead, heavy tails, volatility clustering and microstructure noise."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamts.durations import Duration
from streamts.errors import ArgumentError
from streamts.kernels.arrays import Vector
from streamts.operators.arguments import real, validate_integer
from streamts.simulate.processes import MAX_LENGTH, Seed, arma
from streamts.simulate.tick_table import START, ticks

type Schedule = float | Mapping[int, float] | Vector
"""One value, a value for each row, or {first row: value} for a value that changes in steps."""

VOLATILITY_AUTOCORRELATION = 0.98  # of log volatility, from row to row


class Market(NamedTuple):
    """Two simulated prices on the same rows, as `market` returns them.

    Attributes
    ----------
    x, y : numpy.ndarray
        The prices, with NaN on rows where a feed has no tick.

    Examples
    --------
    >>> market(5, seed=0).ticks().num_rows
    10
    """

    x: Vector
    y: Vector

    def ticks(
        self, every: Duration = "1s", keys: Sequence[str] = ("x", "y"), start: datetime = START
    ) -> pa.Table:
        """Return the prices as a table of ticks.

        Parameters
        ----------
        every : duration, default "1s"
            The time between rows.
        keys : pair of str, default ("x", "y")
            The keys of `x` and `y`.
        start : datetime, default 2024-01-01 UTC
            The timestamp of the first row.

        Returns
        -------
        pyarrow.Table
            The ticks in time order, with the schema `TICK_SCHEMA`.
        """
        if len(keys) != 2 or keys[0] == keys[1]:
            raise ArgumentError("keys", "two different names", keys)
        return ticks(dict(zip(keys, self, strict=True)), every, start)


def market(
    rows: int,
    lag: Schedule = 3,
    corr: Schedule = 0.6,
    *,
    activity: tuple[float, float] = (1.0, 1.0),
    spread: float = 0.0,
    tick: float = 0.0,
    volatility: float = 1e-4,
    clustering: float = 0.5,
    prices: tuple[float, float] = (100.0, 100.0),
    seed: Seed = None,
) -> Market:
    """Simulate two prices whose log returns have correlation `corr` when x is delayed by `lag`.

    Returns follow Student's t with 4 degrees of freedom, scaled by a common stochastic volatility.

    Parameters
    ----------
    rows : int
        The length of each price series.
    lag : float, array or dict, default 3
        The lead of x in rows, which may be negative or fractional. It is one value, a value for
        each row, or {first row: value}.
    corr : float, array or dict, default 0.6
        The correlation at that lag, in the same forms.
    activity : pair of float, default (1.0, 1.0)
        The probability that each feed ticks on a row.
    spread : float, default 0.0
        The bid-ask spread as a fraction of the price. Each tick is at the bid or the ask.
    tick : float, default 0.0
        The tick size that prices are rounded to, or 0 for no rounding.
    volatility : float, default 1e-4
        The standard deviation of one row's log return.
    clustering : float, default 0.5
        The standard deviation of log volatility. With 0, the volatility is constant.
    prices : pair of float, default (100.0, 100.0)
        The initial prices.
    seed : int, numpy.random.Generator or None, default None
        The random seed. None uses fresh entropy.

    Returns
    -------
    Market
        The prices `x` and `y`.

    Examples
    --------
    >>> x, y = market(1000, lag={0: 3, 500: 7}, activity=(1, 0.5), seed=1)
    >>> bool(np.isnan(x).any()), bool(np.isnan(y).any())
    (False, True)
    """
    rng = np.random.default_rng(seed)
    rows = validate_integer("rows", rows, 1, MAX_LENGTH)
    lags, corrs = _expand_schedule("lag", lag, rows, 10**6), _expand_schedule("corr", corr, rows, 1)
    margin = int(np.abs(lags).max()) + 2
    length, sample = rows + 2 * margin, slice(margin, margin + rows)
    row_volatility = real("volatility", volatility, 0, 1) * _simulate_volatility(
        length, clustering, rng
    )
    scale = row_volatility * _draw_t4_scales(length, rng)
    leader = scale * rng.standard_normal(length)
    idiosyncratic = row_volatility[sample] * _draw_t4_scales(rows, rng) * rng.standard_normal(rows)
    follower = (
        corrs * _delay_returns(leader, scale, lags, margin, rng)
        + np.sqrt(1 - corrs**2) * idiosyncratic
    )
    quotes = [
        _simulate_quotes(price * np.exp(returns.cumsum()), tick_probability, spread, tick, rng)
        for price, returns, tick_probability in zip(
            prices, (leader[sample], follower), activity, strict=True
        )
    ]
    return Market(*quotes)


def _expand_schedule(name: str, schedule: Schedule, rows: int, max_magnitude: float) -> Vector:
    values = np.full(rows, np.nan)
    if isinstance(schedule, Mapping):
        for first_row in sorted(schedule):
            start = validate_integer(f"a row in {name}", first_row, 0, MAX_LENGTH)
            values[start:] = schedule[first_row]
    elif np.shape(schedule) in ((), (rows,)):
        values[:] = schedule
    if not (np.abs(values) <= max_magnitude).all():
        expected = f"a number from -{max_magnitude} to {max_magnitude} for every row from row 0"
        raise ArgumentError(name, expected, schedule)
    return values


def _simulate_volatility(rows: int, clustering: float, rng: np.random.Generator) -> Vector:
    """Return a persistent log-normal volatility with a mean square of 1."""
    sigma = real("clustering", clustering, 0, 3) * np.sqrt(1 - VOLATILITY_AUTOCORRELATION**2)
    return np.exp(
        arma(rows, [VOLATILITY_AUTOCORRELATION], mean=-(clustering**2), sigma=sigma, seed=rng)
    )


def _draw_t4_scales(rows: int, rng: np.random.Generator) -> Vector:
    """Return factors that convert standard normal variates to t(4) variates of variance 1."""
    return np.sqrt(2 / rng.chisquare(4, rows))


def _delay_returns(
    returns: Vector, scale: Vector, lags: Vector, margin: int, rng: np.random.Generator
) -> Vector:
    """Return `returns` delayed by `lags`. A fractional lag splits a row by a Brownian bridge."""
    source = np.arange(lags.size) + margin - np.floor(lags).astype(int)
    fraction = lags % 1
    bridge = scale * rng.standard_normal(scale.size)

    def compute_late_part(row: NDArray[np.int_]) -> Vector:
        return fraction * returns[row] + np.sqrt(fraction * (1 - fraction)) * bridge[row]

    return returns[source] - compute_late_part(source) + compute_late_part(source - 1)


def _simulate_quotes(
    prices: Vector, activity: float, spread: float, tick: float, rng: np.random.Generator
) -> Vector:
    quotes = prices * (1 + real("spread", spread, 0, 1) * (rng.integers(0, 2, prices.size) - 0.5))
    if real("tick", tick, 0):
        quotes = np.round(quotes / tick) * tick
    return np.where(rng.random(prices.size) < real("activity", activity, 0, 1), quotes, np.nan)
