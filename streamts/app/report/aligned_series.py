"""Alignment of tick tables on a common grid of bars, trimmed to the period where they overlap."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from streamts.app.report.tick_series import TickSeries, read_tick_series
from streamts.app.settings import MAX_BARS, Settings, choose
from streamts.durations import DAY, MAX_TIMESTAMP, MIN_TIMESTAMP, SECOND, Span, parse_duration
from streamts.errors import ArgumentError
from streamts.graph.calendars.schedule import BarSchedule
from streamts.kernels.arrays import Ints, Matrix, Vector
from streamts.operators.arguments import validate_integer
from streamts.operators.transforms.levels import MAX_PRICE_AUTOCORRELATION
from streamts.operators.transforms.shared_returns import SharedReturns
from streamts.time_format import format_timestamp

MIN_ROWS, MAX_SERIES, MAX_LAGS = 20, 50, 1000
MIN_INTERVALS = MIN_ROWS // 2  # the minimum number of changes, of one series or shared by a pair
MIN_BARS_PER_LAG = 4
MAX_EXPONENT = 100


@dataclass(frozen=True)
class BarSeries:
    """The last tick of each non-empty bar. `bars` holds the bar indices, and `ticks` all ticks."""

    name: str
    bars: Ints
    times: Ints
    values: Vector
    ticks: TickSeries
    is_price: bool = True

    def select_rows(self, rows: slice | Ints) -> Self:
        return replace(self, bars=self.bars[rows], times=self.times[rows], values=self.values[rows])

    def select_range(self, first_bar: int, last_bar: int) -> Self:
        start, end = self.bars.searchsorted([first_bar, last_bar + 1])
        ticks = self.ticks.select_period(
            self.times[start - 1] + 1 if start else MIN_TIMESTAMP,
            self.times[end - 1] + 1 if 0 < end < self.bars.size else MAX_TIMESTAMP,
        )
        return replace(self.select_rows(slice(start, end)), ticks=ticks)

    def downsample_bars(self, factor: int) -> Self:
        bars = self.bars // factor
        return replace(self, bars=bars).select_rows(_find_run_ends(bars))

    def select_as_of(self, bars: Ints) -> Self:
        """Select the latest tick at or before each of `bars`."""
        return self.select_rows(self.bars.searchsorted(bars, "right") - 1)

    @property
    def levels(self) -> Vector:
        """The log values of a price, or the raw values. `changes` are their differences."""
        return np.log(self.values) if self.is_price else self.values

    @property
    def scale(self) -> float:
        """The factor that converts a log return of `prices` to a change."""
        return 1.0 if self.is_price else float(np.ptp(self.values)) or 1.0

    @property
    def prices(self) -> Vector:
        """Positive values whose log returns are the scaled changes, for operators on prices."""
        return self.convert_to_prices(self.values)

    def convert_to_prices(self, values: Vector) -> Vector:
        if self.is_price:
            return values
        return np.exp(((values - self.values[:1]) / self.scale).clip(-MAX_EXPONENT, MAX_EXPONENT))

    @cached_property
    def changes(self) -> Changes:
        return compute_shared_changes(self)

    def exclude_gaps(self, other: Self) -> Self:
        """Drop the ticks that fall in gaps of `other`, such as the hours its market is closed."""
        if other.changes.bars.size == other.bars.size - 1:
            return self
        is_gap_end = np.ones(other.bars.size + 1, bool)
        is_gap_end[[0, -1]] = is_gap_end[other.bars.searchsorted(other.changes.bars)] = False
        next_rows = other.bars.searchsorted(self.bars)
        is_shared = other.bars.take(next_rows, mode="clip") == self.bars
        return self.select_rows(np.flatnonzero(is_shared | ~is_gap_end[next_rows]))

    @property
    def changes_label(self) -> str:
        return "returns" if self.is_price else "changes"


class Changes(NamedTuple):
    bars: Ints  # the index of the bar in which each interval ends
    values: Matrix  # [series, interval]


@dataclass(frozen=True)
class AlignedSample:
    series: list[BarSeries]
    settings: Settings
    schedule: BarSchedule
    bar_length: int  # in nanoseconds
    max_lag: int  # in bars
    first_bar: int
    last_bar: int

    @property
    def bar_count(self) -> int:
        return self.last_bar - self.first_bar + 1

    @property
    def period(self) -> tuple[int, int]:
        """The timestamps of the first and last ticks."""
        starts, ends = zip(*(series.times[[0, -1]].tolist() for series in self.series), strict=True)
        return min(starts), max(ends)

    def build_dense_prices(self, a: BarSeries, b: BarSeries) -> tuple[Vector, Vector]:
        """Return one price per bar for `a` and `b`: NaN in empty bars and in the other's gaps."""
        x, y = (
            _scatter_values(series.prices, series.bars - self.first_bar, self.bar_count)
            for series in (a.exclude_gaps(b), b.exclude_gaps(a))
        )
        return x, y

    def get_bar_times(self, bars: Ints) -> Ints:
        return self.schedule.convert_to_event_time(self.schedule.create_grid().get_bar_starts(bars))


def align_series(
    ticks: Mapping[str, pa.Table],
    last: int | None,
    every: str | None,
    max_lag: Span | None,
    log: bool | None,
    filter_outliers: bool,
    **bar_options: Any,
) -> AlignedSample:
    """Validate `ticks` and align them on one grid. The parameters are those of `build_report`."""
    if not 1 <= len(ticks) <= MAX_SERIES:
        raise ValueError(f"ticks must contain from 1 to {MAX_SERIES} series, got {len(ticks)}")
    if last is not None:
        validate_integer("last", last, MIN_ROWS, 10**12)
    schedule = BarSchedule(every, **bar_options)
    inputs = [read_tick_series(name, table, schedule) for name, table in ticks.items()]
    settings = choose({series.name: series.to_table() for series in inputs}, last, every, max_lag)
    bar_length = parse_duration("every", settings.every)
    schedule = BarSchedule(settings.every, **bar_options)
    if schedule.has_whole_days and every is None:  # timestamps keep their local calendar date
        inputs = [read_tick_series(name, table, schedule) for name, table in ticks.items()]
    if filter_outliers:
        inputs = [series.remove_outliers(can_be_price=log is not False) for series in inputs]
    aligned = [resample_ticks(series, schedule) for series in inputs]
    first_bar, last_bar = _find_overlap(aligned, bar_length)
    aligned = [series.select_range(first_bar, last_bar) for series in aligned]
    for series in aligned:
        _validate_row_count(series, settings, is_only_series=len(aligned) == 1)
    if last is not None:
        first_bar = min(int(series.bars[-last:][0]) for series in aligned)
        aligned = [series.select_range(first_bar, last_bar) for series in aligned]
    aligned = _mark_prices(aligned, log, bar_length)
    lag_count = parse_duration("max_lag", settings.max_lag) // bar_length
    if len(aligned) > 1:
        bar_count = last_bar - first_bar + 1
        lag_count = lag_count if max_lag else min(lag_count, bar_count // MIN_BARS_PER_LAG)
        _validate_size_limits(settings, lag_count, bar_count)
    return AlignedSample(aligned, settings, schedule, bar_length, lag_count, first_bar, last_bar)


def compute_shared_changes(*inputs: BarSeries) -> Changes:
    """Compute log returns or differences over the intervals in which all `inputs` have a tick."""
    bars, prices = inputs[0].bars, [series.prices for series in inputs]
    if not all(np.array_equal(series.bars, bars) for series in inputs):
        bars = np.sort(np.concatenate([series.bars for series in inputs]), kind="stable")
        bars = bars[_find_run_ends(bars)]
        prices = [
            _scatter_values(series.prices, bars.searchsorted(series.bars), bars.size)
            for series in inputs
        ]
    returns = SharedReturns(len(inputs)).update_many(bars - bars[0], *prices)
    is_interval_end = ~np.isnan(returns[:, 0])
    scales = [[series.scale] for series in inputs]
    return Changes(bars[is_interval_end], np.ascontiguousarray(returns[is_interval_end].T * scales))


def format_report_time(timestamp: int, bar_length: int) -> str:
    """Format `timestamp` at the resolution of `bar_length`, but with no fractional seconds."""
    return format_timestamp(timestamp, max(bar_length, SECOND))


def resample_ticks(ticks: TickSeries, schedule: BarSchedule) -> BarSeries:
    bars = schedule.create_grid().find_bars(schedule.convert_to_engine_time(ticks.times))
    series = BarSeries(ticks.name, bars, ticks.times, ticks.values, ticks)
    return series.select_rows(_find_run_ends(bars))


def _find_run_ends(bars: Ints) -> Ints:
    """Return the index of the last element of each run of equal values in `bars`."""
    return np.flatnonzero(np.append(bars[1:] != bars[:-1], True))


def _scatter_values(values: Vector, rows: Ints, length: int) -> Vector:
    result = np.full(length, np.nan)
    result[rows] = values
    return result


def _find_overlap(inputs: list[BarSeries], bar_length: int) -> tuple[int, int]:
    last_to_start = max(inputs, key=lambda series: series.bars[0])
    first_to_end = min(inputs, key=lambda series: series.bars[-1])
    if last_to_start.bars[0] > first_to_end.bars[-1]:
        raise ValueError(
            f"the series don't overlap in time: {first_to_end.name!r} ends at "
            f"{format_report_time(first_to_end.times[-1], bar_length)}, and {last_to_start.name!r} "
            f"starts at {format_report_time(last_to_start.times[0], bar_length)}"
        )
    return int(last_to_start.bars[0]), int(first_to_end.bars[-1])


def _validate_row_count(series: BarSeries, settings: Settings, is_only_series: bool) -> None:
    if series.bars.size < MIN_ROWS:
        scope = "" if is_only_series else " in the overlapping period"
        raise ValueError(
            f"{series.name!r} has too few rows{scope}: {series.bars.size} at bars of "
            f"{settings.every}, and a report requires {MIN_ROWS}"
        )


def _mark_prices(inputs: list[BarSeries], log: bool | None, bar_length: int) -> list[BarSeries]:
    """Set `is_price` to `log` on all `inputs`, or by default to whether all can be prices.

    If one series is not a price, the others probably are not either, even if they are positive.
    """
    for series in inputs:
        minimum, maximum = series.values.min(), series.values.max()
        if minimum == maximum:
            raise ValueError(
                f"{series.name!r} is constant: every value in the period is {minimum:g}"
            )
        if log and (minimum := series.ticks.values.min()) <= 0:
            raise ValueError(f"{series.name!r} must be positive for log returns, got {minimum:g}")
    if log is None:
        log = all(series.ticks.values.min() > 0 for series in inputs)
        log = log and not (bar_length < DAY and _are_smooth_readings(inputs))
    return [replace(series, is_price=log) for series in inputs]


def _are_smooth_readings(inputs: list[BarSeries]) -> bool:
    """Return whether `inputs` are smoother than prices, and one spans over a factor of 2."""
    steps = [np.diff(series.values) for series in inputs]
    is_smooth = all(x[1:] @ x[:-1] > MAX_PRICE_AUTOCORRELATION * (x @ x) for x in steps)
    return is_smooth and any(np.ptp(series.values) > series.values.min() for series in inputs)


def _validate_size_limits(settings: Settings, lag_count: int, bar_count: int) -> None:
    if bar_count > MAX_BARS:
        raise ValueError(
            f"bars of {settings.every} produce {bar_count:,} rows, and the limit is {MAX_BARS:,}; "
            "use longer bars, or only the last rows"
        )
    if lag_count > (limit := min(MAX_LAGS, bar_count // 2)):
        expected = f"at most {limit:,} bars of {settings.every} for these series"
        raise ArgumentError("max_lag", expected, lag_count)
