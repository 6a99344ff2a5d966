"""The watermark: the event time before which no further tick is expected.

A *feed* is a set of inputs with one clock: those of one source, or a single input if its source
has a clock per key. A feed's *front* is its newest timestamp. An input's *lag* is how far its tick
was behind that front on arrival, and its *delay* is the largest recent lag that has occurred twice
in a row. So an input has passed

    max(its own newest timestamp - lateness, front - max(lateness, delay + margin)),

and the watermark is the minimum of that over the inputs whose feed is not idle. A lagging input is
waited for, while a sparse one, whose lag is zero, is not.
"""

from typing import Self

import numpy as np

from streamts.durations import DAY, MAX_DURATION, MAX_TIMESTAMP, MIN_TIMESTAMP, SECOND
from streamts.graph.engine.bar_grid import add_saturating
from streamts.kernels.arrays import Ints
from streamts.kernels.jit import inline, jit_optsize
from streamts.kernels.record import Record, Saved

MAX_SOURCES = 64  # a set of sources is a bit mask
UNASSIGNED = -1  # the source of an input that has not ticked since the sources were set
ENDED = MAX_TIMESTAMP  # the idle duration of a feed that has ended
MIN_TOLERANCE = 10 * SECOND
MAX_PLAUSIBLE_JUMP = 4 * DAY  # longer than a market closes, and shorter than a wrong month
DELAY_HALF_LIFE = 64  # in units of `idle_after`


class ClockSettings(Record):
    """The parameters that all partitions of a graph share."""

    lateness: int
    idle_after: int
    min_tolerance: int
    all_sources: Saved[int]
    ordered_sources: Saved[int]  # finite and sorted, so their ticks are never waited for
    per_key_sources: Saved[int]  # with a clock per key

    @classmethod
    def create(cls, every: int | None, lateness: int, idle_after: int) -> Self:
        tolerance = min(max(MIN_TOLERANCE, 2 * lateness, 10 * (every or 0)), MAX_DURATION)
        return cls(lateness=lateness, idle_after=idle_after, min_tolerance=tolerance, all_sources=1)


class Clock(Record):
    """The progress of one partition. A feed is numbered by the index of its first input."""

    newest: Saved[int]  # the maximum of all fronts
    tolerance: Saved[int]  # how far ahead of `newest` a tick may be without confirmation
    awaited_sources: Saved[int]  # those that may yet deliver an unassigned input
    slowest: int  # the input that limited the watermark at its last update, or -1
    # For each input:
    sources: Saved[Ints]
    feeds: Saved[Ints]
    progress: Saved[Ints]  # its newest timestamp
    last_lags: Saved[Ints]
    delays: Saved[Ints]
    delay_times: Saved[Ints]  # the front when the delay was last confirmed or halved
    is_input_idle: Saved[Ints]
    # For each feed:
    fronts: Saved[Ints]
    idle_durations: Saved[Ints]  # 0 unless it is idle

    @classmethod
    def create(cls, input_count: int, settings: ClockSettings) -> Self:
        return cls(
            newest=MIN_TIMESTAMP,
            tolerance=settings.min_tolerance,
            awaited_sources=settings.all_sources,
            slowest=-1,
            sources=np.full(input_count, UNASSIGNED),
            feeds=np.arange(input_count),
            progress=np.full(input_count, MIN_TIMESTAMP),
            last_lags=input_count,
            delays=input_count,
            delay_times=input_count,
            is_input_idle=input_count,
            fronts=np.full(input_count, MIN_TIMESTAMP),
            idle_durations=input_count,
        )


@inline
def has_source(mask: int, source: int) -> bool:
    return bool(mask >> source & 1)


@inline
def has_one_sorted_source(settings: ClockSettings) -> bool:
    return settings.all_sources == settings.ordered_sources == 1


@jit_optsize
def unassign_sources(clock: Clock, settings: ClockSettings) -> None:
    """Start on a new list of sources. Each input keeps its progress and its delay."""
    clock.awaited_sources = settings.all_sources
    for i in range(clock.sources.size):
        clock.sources[i], clock.feeds[i], clock.fronts[i] = UNASSIGNED, i, clock.progress[i]
        clock.is_input_idle[i] = clock.idle_durations[i] = 0


@jit_optsize
def assign_source(clock: Clock, settings: ClockSettings, input_index: int, source: int) -> None:
    """Add an input to the feed of `source`, or give it a feed of its own."""
    feed = input_index
    if not has_source(settings.per_key_sources, source):
        clock.awaited_sources &= ~(1 << source)
        for other in range(clock.sources.size):
            if clock.sources[other] == source:
                feed = clock.feeds[other]
                break
    clock.sources[input_index], clock.feeds[input_index], clock.slowest = source, feed, -1
    clock.fronts[feed] = max(clock.fronts[feed], clock.progress[input_index])


@inline
def record_progress(clock: Clock, settings: ClockSettings, input_index: int, time: int) -> None:
    """Account for a tick. One that is no newer than its input's last changes nothing."""
    index = np.uint64(input_index)
    if time <= clock.progress[index]:
        return
    feed = np.uint64(clock.feeds[index])
    front = clock.fronts[feed]
    clock.progress[index] = time
    clock.is_input_idle[index] = clock.idle_durations[feed] = 0
    if time > front:
        # Sparse ticks widen the tolerance, and dense ones narrow it again.
        tolerance = clock.tolerance
        if tolerance > settings.min_tolerance and time < add_saturating(front, tolerance >> 4):
            clock.tolerance = max(tolerance - (tolerance >> 3), settings.min_tolerance)
        clock.fronts[feed] = front = time
        clock.newest = max(clock.newest, time)
    if time >= add_saturating(front, -settings.idle_after):
        _record_lag(clock, settings, input_index, front, front - time)


@inline
def _record_lag(
    clock: Clock, settings: ClockSettings, input_index: int, front: int, lag: int
) -> None:
    index = np.uint64(input_index)
    repeated_lag, delay = min(lag, clock.last_lags[index]), clock.delays[index]
    clock.last_lags[index] = lag
    if repeated_lag >= delay - (delay >> 2):
        clock.delays[index], clock.delay_times[index] = max(delay, repeated_lag), front
    elif abs(front - clock.delay_times[index]) // DELAY_HALF_LIFE > settings.idle_after:
        clock.delays[index], clock.delay_times[index] = max(delay >> 1, repeated_lag), front


@jit_optsize
def mark_source_idle(clock: Clock, source: int, duration: int) -> None:
    clock.awaited_sources &= ~(1 << source)
    for i in range(clock.sources.size):
        if clock.sources[i] == source:
            clock.is_input_idle[i], clock.idle_durations[clock.feeds[i]] = 1, duration


@jit_optsize
def mark_input_idle(clock: Clock, input_index: int, duration: int) -> None:
    """Its feed becomes idle too if all the feed's inputs are."""
    feed = clock.feeds[input_index]
    clock.is_input_idle[input_index] = 1
    for i in range(clock.feeds.size):
        if clock.feeds[i] == feed and not clock.is_input_idle[i]:
            return
    clock.idle_durations[feed] = duration


@inline
def get_passed_time(clock: Clock, settings: ClockSettings, input_index: int) -> int:
    """Return the time before which no further tick of an input is expected."""
    index = np.uint64(input_index)
    source, progress = clock.sources[index], clock.progress[index]
    front = clock.fronts[np.uint64(clock.feeds[index])]
    delay, last_lag = clock.delays[index], clock.last_lags[index]
    if source == UNASSIGNED:
        if clock.awaited_sources and not clock.is_input_idle[index]:
            return MIN_TIMESTAMP
        if not (delay or last_lag):
            return MAX_TIMESTAMP
        front = clock.newest
    elif has_source(settings.ordered_sources, source):
        return front
    elif not (delay or last_lag):
        return add_saturating(front, -settings.lateness)
    # A single lag counts only for `idle_after`: it may be a stale snapshot, sent on subscribing.
    if add_saturating(front, -last_lag) <= add_saturating(progress, settings.idle_after):
        delay = max(delay, last_lag)
    wait = max(min(delay + min(delay, settings.lateness), settings.idle_after), settings.lateness)
    return max(add_saturating(progress, -settings.lateness), add_saturating(front, -wait))


@inline
def compute_watermark(clock: Clock, settings: ClockSettings, idle_duration: int) -> int:
    """Return the watermark, and set `clock.slowest`, which is -1 if all feeds are idle.

    In that case event time is assumed to have advanced by the shortest idle duration, of the feeds
    and of the argument.
    """
    watermark, slowest, has_active_feed = MAX_TIMESTAMP, -1, False
    for i in range(clock.sources.size):
        is_assigned, feed_idle_duration = clock.sources[i] != UNASSIGNED, 0
        if is_assigned:
            feed_idle_duration = clock.idle_durations[np.uint64(clock.feeds[i])]
        if feed_idle_duration:
            idle_duration = min(idle_duration, feed_idle_duration)
            continue
        passed = get_passed_time(clock, settings, i)
        has_active_feed |= is_assigned or passed == MIN_TIMESTAMP
        if passed <= watermark:
            watermark, slowest = passed, i
    if has_active_feed:
        clock.slowest = slowest
        return watermark
    clock.slowest = -1
    if idle_duration == ENDED:
        return MAX_TIMESTAMP
    return add_saturating(clock.newest, idle_duration - settings.lateness)
