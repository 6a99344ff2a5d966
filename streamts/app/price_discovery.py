"""Detection of series that quote one asset, and each one's share in its price discovery."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamts.app.formatting import format_list
from streamts.durations import SECOND
from streamts.kernels.arrays import Ints, Matrix, Vector
from streamts.operators.price_discovery.information_share import (
    MAX_INPUTS,
    InformationShare,
    InformationShareResult,
)
from streamts.operators.stationarity.adf import ADF
from streamts.time_format import format_bars

MIN_ROWS, MAX_SPREAD_ROWS = 200, 2000
# Two series quote one asset if their log ratio is small, stationary and steadier than their level.
MAX_MEAN_SPREAD, MAX_SPREAD_DEVIATION, MAX_DEVIATION_RATIO, MAX_SPREAD_PVALUE = 0.1, 0.01, 0.5, 0.01
MIN_LEVEL_PVALUE = 1e-4  # below it the level reverts to a mean, so it is not a price
UNIT_ROOT_LAGS = 4
MAX_BARS_PER_ROW = 10  # bars under a second are joined, so that the lags cover a response
LAGS, MAX_LAGGED_COLUMNS, MIN_ROWS_PER_COLUMN = 10, 60, 10
MAX_SEGMENT_ROWS = 100_000  # bounds the memory of a fit
# An interval between two ticks that exceeds both is a gap, such as an outage or a weekend.
MAX_INTERVAL_IN_SPACINGS, MAX_INTERVAL_IN_ROWS = 100, 8


class PriceSeries(NamedTuple):
    times: Ints  # in ascending order
    prices: Vector

    def find_latest(self, times: Ints) -> Ints:
        """Return the index of the last price at or before each of `times`."""
        return self.times.searchsorted(times, "right") - 1

    def sample_levels(self, times: Ints) -> Vector:
        return np.log(self.prices[self.find_latest(times)])


class PriceDiscovery(NamedTuple):
    """The shares of the venues of one asset, in descending order of `shares.share`."""

    names: list[str]
    shares: InformationShareResult
    row_length: int  # in nanoseconds
    lags: int
    start: int
    end: int

    @property
    def leader(self) -> str | None:
        """The venue that has the largest share in every ordering, if there is one."""
        return self.names[0] if self.shares.share_low[0] > max(self.shares.share_high[1:]) else None

    def format_headline(self) -> str:
        if self.leader is None:
            return f"Price discovery is shared by {format_list(self.names)}"
        extent = "mostly" if self.shares.share_low[0] > 0.5 else "more than elsewhere"
        return f"Price discovery happens {extent} on {self.leader}"

    def format_brief(self) -> str:
        shares = zip(self.names, self.shares.share, strict=True)
        return "Price discovery: " + ", ".join(f"{name} {share:.0%}" for name, share in shares)

    def format_shares(self) -> str:
        entries = [
            f"{name} {share:.0%} ({low:.0%} to {high:.0%})"
            for name, share, low, high, _ in zip(self.names, *self.shares, strict=True)
        ]
        bar = format_bars(1, self.row_length)
        return f"information shares in bars of {bar} are {', '.join(entries)}"


def estimate_price_discovery(
    series: Mapping[str, PriceSeries], bar_length: int, lead_length: float = 0
) -> list[PriceDiscovery]:
    """Return the shares in each group of `series` that quotes one asset.

    The model's lags cover twice `lead_length`, in nanoseconds, if the data allows.
    """
    row_length = max(bar_length, min(SECOND, MAX_BARS_PER_ROW * bar_length))
    lags = max(LAGS, round(2 * lead_length / row_length))
    results = (
        _estimate_shares({name: series[name] for name in names}, row_length, lags)
        for names in _group_by_asset(series)
    )
    return [result for result in results if result]


def _group_by_asset(series: Mapping[str, PriceSeries]) -> list[list[str]]:
    """Group each series with the busiest one that quotes its asset. A group has 2 to 8 names."""
    groups: list[list[str]] = []
    for name in sorted(series, key=lambda name: -series[name].times.size):
        if series[name].times.size >= MIN_ROWS:
            matches = (group for group in groups if _is_one_asset(series[group[0]], series[name]))
            if group := next(matches, None):
                group.append(name)
            else:
                groups.append([name])
    return [group[:MAX_INPUTS] for group in groups if len(group) > 1]


def _is_one_asset(busy: PriceSeries, sparse: PriceSeries) -> bool:
    times = sparse.times[slice(*sparse.times.searchsorted(busy.times[[0, -1]]))]
    if times.size < MIN_ROWS:
        return False
    times = times[:: -(-times.size // MAX_SPREAD_ROWS)]
    levels = busy.sample_levels(times)
    spread = levels - sparse.sample_levels(times)
    return bool(
        abs(spread.mean()) <= MAX_MEAN_SPREAD
        and spread.std() <= min(MAX_SPREAD_DEVIATION, MAX_DEVIATION_RATIO * levels.std())
        and _test_unit_root(spread) <= MAX_SPREAD_PVALUE
        and _test_unit_root(levels) >= MIN_LEVEL_PVALUE
    )


def _test_unit_root(values: Vector) -> float:
    return float(ADF(values.size, UNIT_ROOT_LAGS).update_many(values).pvalue[-1])


def _estimate_shares(
    venues: Mapping[str, PriceSeries], row_length: int, lags: int
) -> PriceDiscovery | None:
    """Average the shares over segments of equal length. Return None if no fit is defined."""
    start = max(int(venue.times[0]) for venue in venues.values())
    end = min(int(venue.times[-1]) for venue in venues.values())
    # A row has the last price before the end of its bar.
    times = np.arange(start // row_length + 1, end // row_length + 2) * row_length - 1
    levels = _hold_levels(list(venues.values()), times, row_length)
    count, row_count = levels.shape
    if row_count < MIN_ROWS:
        return None
    lags = min(lags, min(MAX_LAGGED_COLUMNS, row_count // MIN_ROWS_PER_COLUMN) // count)
    fits = [
        np.array(InformationShare(segment.shape[1], lags).update_many(*segment))[:, -1].copy()
        for segment in np.array_split(levels, -(-row_count // MAX_SEGMENT_ROWS), axis=1)
    ]
    if not (fits := [fit for fit in fits if np.isfinite(fit).all()]):
        return None
    means, names = np.mean(fits, axis=0), list(venues)
    order = np.argsort(-means[0])
    shares = InformationShareResult(*means[:, order])
    return PriceDiscovery([names[i] for i in order], shares, row_length, lags, start, end)


def _hold_levels(venues: list[PriceSeries], times: Ints, row_length: int) -> Matrix:
    """Return log prices as [venue, row], without the rows in gaps or the common move over a gap."""
    is_current = np.ones(times.size, bool)
    for venue in venues:
        spacing = int(np.ptp(venue.times)) // venue.times.size
        limit = max(MAX_INTERVAL_IN_SPACINGS * spacing, MAX_INTERVAL_IN_ROWS * row_length)
        is_current &= (
            np.diff(venue.times, append=venue.times[-1])[venue.find_latest(times)] <= limit
        )
    times = times[is_current]
    levels = np.array([venue.sample_levels(times) for venue in venues])
    gap_moves = np.diff(levels.mean(axis=0)) * (np.diff(times) > row_length)
    levels[:, 1:] -= gap_moves.cumsum()
    return levels
