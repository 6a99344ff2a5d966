"""The pair monitor's arguments, validated and with their defaults."""

from typing import NamedTuple, Self

from streamts.durations import DAY, MONTH, SECOND, Span, is_duration, parse_duration
from streamts.kernels.correlation.hayashi_yoshida import MAX_LAG
from streamts.operators.arguments import convert_to_rows, validate_choice, validate_integer
from streamts.operators.leadlag.drift import MAX_FALSE_ALARM_INTERVAL, convert_false_alarm_interval

DEFAULT_WINDOW, DEFAULT_DAILY_WINDOW, MAX_DEFAULT_WINDOW = 2000, 365, 60_000
DEFAULT_OBSERVATIONS, MIN_OBSERVATIONS = 500, 20


class MonitorSettings(NamedTuple):
    every: int
    max_lag: Span  # a duration only if it is not a whole number of bars
    max_lag_bars: int  # rounded up
    window_bars: int
    min_periods: int
    observation_count: int
    false_alarm_bars: int
    max_gap: Span | None
    log: bool | None

    @classmethod
    def create(
        cls,
        every: int,
        max_lag: Span,
        window: Span | None,
        observations: int | None,
        false_alarm_every: Span | None,
        pairs: int,
        max_gap: Span | None,
        log: bool | None,
    ) -> Self:
        """The arguments after `every` are those of `pair_outputs`."""
        if is_duration(max_lag) and (length := parse_duration("max_lag", max_lag)) % every:
            lag_bars = validate_integer("max_lag", length // every + 1, 1, MAX_LAG)
        else:
            max_lag = lag_bars = convert_to_rows("max_lag", max_lag, every, 1, MAX_LAG)
        if window is None:
            window = _compute_default_window(every, lag_bars)
        window = convert_to_rows("window", window, every, max(MIN_OBSERVATIONS, lag_bars + 2))
        min_periods = min(window, max(window // 10, 5 * lag_bars))
        if every % MONTH == 0:  # a whole quarterly or yearly series may be shorter than that
            min_periods = min(min_periods, max(MIN_OBSERVATIONS, lag_bars + 2))
        if observations is None:
            observations = min(window, DEFAULT_OBSERVATIONS)
        interval = convert_false_alarm_interval(false_alarm_every, every)
        return cls(
            every,
            max_lag,
            lag_bars,
            window,
            min_periods,
            validate_integer("observations", observations, MIN_OBSERVATIONS),
            min(interval * validate_integer("pairs", pairs), MAX_FALSE_ALARM_INTERVAL),
            max_gap,
            validate_choice("log", log, (True, False, None)),
        )


def _compute_default_window(every: int, max_lag_bars: int) -> int:
    if every >= DAY:
        return max(DEFAULT_DAILY_WINDOW, 2 * max_lag_bars)
    bars_per_minute = min(60 * SECOND // every, MAX_DEFAULT_WINDOW)
    return max(DEFAULT_WINDOW, bars_per_minute, 20 * max_lag_bars)
