"""Selection of the default bar length and maximum lag for recorded series."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamts.durations import (
    DAY,
    MONTH,
    SECOND,
    Span,
    format_duration,
    is_duration,
    parse_bar_length,
    parse_duration,
)
from streamts.graph.arrow.conversion import as_ticks
from streamts.kernels.arrays import Ints
from streamts.operators.arguments import validate_integer

ROUND_DURATIONS = (
    *(digit * 10**power for power in range(9) for digit in (1, 2, 5)),
    *(count * unit * SECOND for unit in (1, 60) for count in (1, 2, 5, 10, 15, 30)),
    *(hours * 3600 * SECOND for hours in (1, 2, 4, 6, 12)),
    *(days * DAY for days in (1, 7, 28, 84, 364)),
)
MAX_BARS = 3_000_000
MAX_PAIR_BARS = 100_000_000  # summed over all pairs
BARS_PER_TICK = 8  # irregular ticks resolve a lead much shorter than their mean spacing
IRREGULAR_LAGS, REGULAR_LAGS, DAILY_LAGS = 60, 30, 10
BARS_PER_LAG = 10
JITTER_TOLERANCE = 0.1  # relative to the median spacing
MONTH_TOLERANCE = 0.03  # of the mean spacing, which tells months from periods of four weeks


@dataclass(frozen=True)
class Settings:
    """The result of `choose`.

    Parameters
    ----------
    every : str
        The bar length, as a duration.
    max_lag : str
        The maximum lag, as a duration that is a multiple of `every`.

    Examples
    --------
    >>> Settings("1s", "1min").max_lag
    '1min'
    """

    every: str
    max_lag: str


class SamplingPattern(NamedTuple):
    spacing: int
    is_regular: bool
    resolution: int  # the greatest common divisor of the spacings


def choose(
    ticks: Mapping[str, pa.Table],
    last: int | None = None,
    every: str | None = None,
    max_lag: Span | None = None,
) -> Settings:
    """Select a bar length and a maximum lag for the period in which the series overlap.

    Regularly sampled series get the largest of their spacings as the bar length, which for monthly,
    quarterly and yearly ones is in calendar months. Irregular ticks get bars shorter than their
    spacing.

    Parameters
    ----------
    ticks : mapping of str to pyarrow.Table
        A table of ticks for each series name.
    last : int, optional
        Use only the period that contains the last `last` ticks of each series.
    every : str, optional
        A fixed bar length. By default it is inferred from the tick spacing.
    max_lag : int or duration, optional
        A fixed maximum lag, in bars or as a duration, which is rounded up to a multiple of the bar.

    Returns
    -------
    Settings
        The fields `every` and `max_lag`, as duration strings.

    Examples
    --------
    >>> from streamts import simulate
    >>> choose({"a": simulate.ticks({"a": range(1000)}, every="5min")})
    Settings(every='5min', max_lag='150min')
    """
    series = _trim_to_overlap([_get_unique_times(*item) for item in ticks.items()], last)
    patterns = [_infer_sampling_pattern(times) for times in series]
    span = max(int(times[-1]) - int(times[0]) for times in series)
    if every is not None:
        bar_length = parse_bar_length(every)
    else:
        bar_length = _infer_bar_length(patterns)
        if pair_count := math.comb(len(series), 2):
            # The margin of 4 allows for partial bars at both ends.
            max_bars = min(MAX_BARS, MAX_PAIR_BARS // pair_count) - 4
            if span / max_bars > bar_length:
                bar_length = round_duration_up(span / max_bars)
        if is_duration(max_lag) and bar_length % MONTH:
            bar_length = min(bar_length, parse_duration("max_lag", max_lag))
    if max_lag is None:
        is_oversampled = bar_length < max(pattern.spacing for pattern in patterns) // 2
        intraday_lags = IRREGULAR_LAGS if is_oversampled else REGULAR_LAGS
        default_lags = DAILY_LAGS if bar_length >= DAY else intraday_lags
        bar_count = max(span // bar_length + 1, last or 0)
        lag_count = min(default_lags, max(bar_count // BARS_PER_LAG, 1))
    elif is_duration(max_lag):
        lag_count = -(-parse_duration("max_lag", max_lag) // bar_length)
    else:
        lag_count = validate_integer("max_lag", max_lag)
    return Settings(format_duration(bar_length), format_duration(lag_count * bar_length))


def round_duration_up(length: float) -> int:
    """Return the shortest round duration of at least `length` nanoseconds, capped at a year."""
    return next((value for value in ROUND_DURATIONS if value >= length), ROUND_DURATIONS[-1])


def _round_duration_down(length: float) -> int:
    return next((value for value in reversed(ROUND_DURATIONS) if value <= length), 1)


def _get_unique_times(name: str, table: pa.Table) -> Ints:
    times = np.sort(as_ticks(table)["time"].cast(pa.int64()).to_numpy(), kind="stable")
    if not times.size or times[0] == times[-1]:
        raise ValueError(f"{name!r} has too few rows: at least 2 distinct timestamps are required")
    return times[np.append(True, times[1:] != times[:-1])]


def _trim_to_overlap(series: Sequence[Ints], last: int | None) -> list[Ints]:
    """Trim each array of timestamps to the overlap, unless one would keep fewer than two."""
    if not series:
        raise ValueError("ticks must contain at least one series, got none")
    start, end = max(times[0] for times in series), min(times[-1] for times in series)
    trimmed = [t[t.searchsorted(start) : t.searchsorted(end, "right")] for t in series]
    if min(map(len, trimmed)) < 2:
        return list(series)
    if last is not None:
        start = min(times[-validate_integer("last", last, 2, 2**62) :][0] for times in trimmed)
    return [times[times.searchsorted(start) :] for times in trimmed]


def _infer_sampling_pattern(times: Ints) -> SamplingPattern:
    spacings = np.diff(times)
    median, percentile_99 = np.quantile(spacings, [0.5, 0.99], method="lower").tolist()
    resolution = int(np.gcd.reduce(spacings))
    if median != resolution and (month_count := _count_months(spacings, median)):
        return SamplingPattern(month_count * MONTH, True, resolution)
    if np.mean(np.abs(spacings - median) <= JITTER_TOLERANCE * median) <= 0.5:
        # Winsorize, so that overnight gaps and outages do not inflate the mean spacing.
        return SamplingPattern(int(np.minimum(spacings, percentile_99).mean()), False, resolution)
    if median != resolution:
        nearest = min(ROUND_DURATIONS, key=lambda duration: abs(duration - median))
        median = nearest if abs(nearest - median) <= 1.5 * JITTER_TOLERANCE * median else median
    return SamplingPattern(median, True, resolution)


def _count_months(spacings: Ints, median: int) -> int:
    """Return the whole number of months between most ticks, or 0 if there is none."""
    # A date such as the first Friday, or the last business day, moves by up to a week.
    typical = spacings[np.abs(spacings - median) <= 8 * DAY]
    month_count = round(months := float(typical.mean()) / MONTH)
    is_whole = abs(months - month_count) <= MONTH_TOLERANCE * month_count
    return month_count if is_whole and 2 * typical.size > spacings.size else 0


def _infer_bar_length(patterns: Sequence[SamplingPattern]) -> int:
    if regular_spacings := [pattern.spacing for pattern in patterns if pattern.is_regular]:
        return max(regular_spacings)
    length = _round_duration_down(max(pattern.spacing for pattern in patterns) / BARS_PER_TICK)
    return max(length, *(pattern.resolution for pattern in patterns))
