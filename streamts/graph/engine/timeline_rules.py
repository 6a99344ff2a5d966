"""Whether the evidence suffices to move to a candidate timeline. These rules change no state."""

from streamts.durations import DAY, MIN_TIMESTAMP
from streamts.graph.engine.candidates import Candidate, Tick
from streamts.graph.engine.commands import get_bar_number_at
from streamts.graph.engine.state import EngineContext, PartitionState
from streamts.graph.engine.tick_loop import Position
from streamts.graph.engine.watermark import MAX_PLAUSIBLE_JUMP

CONFIRMATION_COUNT = 4
START_COUNT = 3  # consistent ticks that establish the first timeline


class TimelineRules:
    def __init__(
        self, context: EngineContext, state: PartitionState, local_time: int | None
    ) -> None:
        self._context, self._state, self._clock = context, state, state.clock
        self._local_time, self._settings = local_time, context.settings
        # Each access to an array of a record creates a view, which takes longer than most rules.
        clock = self._clock
        self._progress, self._fronts, self._feeds = clock.progress, clock.fronts, clock.feeds
        self._idle_after, self._min_tolerance = (
            self._settings.idle_after,
            self._settings.min_tolerance,
        )
        self.horizon = max(self._idle_after, self._min_tolerance)
        self.timeout = self._idle_after * 9 // 10  # leaves time to notice that it has passed

    def find_start(self, candidate: Candidate) -> Tick | None:
        """Return the newest of the first consistent ticks, once a row would wait for them."""
        last = candidate.ticks[-1].time
        ticks = [tick for tick in candidate.ticks if abs(tick.time - last) <= self.horizon]
        watermark = max(last - self._settings.lateness, MIN_TIMESTAMP)
        first_bar, first_open = (
            get_bar_number_at(self._context, time) for time in (min(ticks).time, watermark)
        )
        return max(ticks) if len(ticks) >= START_COUNT or first_bar < first_open else None

    def is_confirmed(self, candidate: Candidate, is_final: bool = False) -> bool:
        if candidate.count < CONFIRMATION_COUNT:
            return False
        last, newest = candidate.ticks[-1].time, self._clock.newest
        if not is_final and self.is_preferred_by_local_clock(newest, last):
            return False
        # A delayed burst spans any event time in an instant, so only the timeout can confirm it.
        is_burst = candidate.position == Position.BEHIND and self._local_time is not None
        if is_burst and all(self._get_progress(i) <= last for i in candidate.inputs):
            return False
        # An input that ticked recently and has not followed gets time to contradict the others.
        [recent_inputs] = (self._progress > max(newest - self.horizon, MIN_TIMESTAMP)).nonzero()
        is_unanimous = candidate.inputs.issuperset(recent_inputs.tolist())
        required_span = self._idle_after // 3 if is_unanimous else self.timeout
        if candidate.position == Position.AHEAD:  # a mistake on a short jump costs little
            jump = candidate.earliest - newest
            required_span = min(required_span, jump // (8 if is_unanimous else 2))
        return last - candidate.earliest >= required_span

    def is_acceptable_now(self, candidate: Candidate, is_final: bool) -> bool:
        newest, is_ahead = self._clock.newest, candidate.position == Position.AHEAD
        if is_final and not is_ahead:
            return self.is_confirmed(candidate, is_final)
        if candidate.count >= CONFIRMATION_COUNT:
            return True
        if candidate.count <= 2 * candidate.contradictions:
            return False
        tick = candidate.ticks[-1]
        if self._state.counters.input_ticks.sum() < START_COUNT:  # the timeline is as doubtful
            return is_ahead or not self.is_preferred_by_local_clock(newest, tick.time)
        if not is_ahead or candidate.earliest - newest > MAX_PLAUSIBLE_JUMP + self._clock.tolerance:
            return False
        return self._is_new_feed(tick) or not self.is_preferred_by_local_clock(newest, tick.time)

    def is_in_conflict(self, candidate: Candidate) -> bool:
        """Return whether another feed shows that the current timeline is still the right one."""
        if not candidate.other_feeds:
            return False
        tick = candidate.ticks[-1]
        if candidate.position == Position.BEHIND:
            time = min(candidate.earliest + self.horizon, self._clock.newest)
            return self.is_closed(time) or self._is_new_feed(tick)
        jump, span = candidate.earliest - self._clock.newest, tick.time - candidate.earliest
        if jump > MAX_PLAUSIBLE_JUMP:
            return True
        # A backlog advances much faster than real time, and a delayed feed's tail much slower.
        advance = max(last - first for first, last in candidate.other_feeds.values())
        is_parallel = span / 2 <= advance <= 2 * span
        return is_parallel and jump > self.horizon and not self._is_new_feed(tick)

    def holds_open_bar(self, candidate: Candidate) -> bool:
        """Return whether its feed is returning from a wrong time to that of the other feeds."""
        is_behind = bool(candidate.ticks) and candidate.position == Position.BEHIND
        return is_behind and candidate.count > 0 and not self.is_closed(candidate.earliest)

    def continues_step_back(self, candidate: Candidate | None, tick: Tick) -> bool:
        """Return whether a tick follows pending ones, although it is no longer far behind."""
        if not (candidate and candidate.ticks and candidate.count):
            return False
        return (
            candidate.position == Position.BEHIND
            and abs(tick.time - candidate.ticks[-1].time) <= self._min_tolerance
            and tick.time < self._progress[tick.input_index]
        )

    def _get_progress(self, input_index: int) -> int:
        """A single ordered source, such as a history, records only the inputs' last times."""
        if (progress := self._progress[input_index]) == MIN_TIMESTAMP:
            progress = self._state.counters.input_times[input_index]
        return int(progress)

    def _is_new_feed(self, tick: Tick) -> bool:
        return self.get_front(tick) == MIN_TIMESTAMP

    def get_front(self, tick: Tick) -> int:
        return self._fronts.item(self._feeds.item(tick.input_index))

    def is_closed(self, time: int) -> bool:
        return get_bar_number_at.entry(self._context, time) < self._state.first_open

    def matches_local_clock(self, time: int) -> bool:
        return self._local_time is not None and abs(time - self._local_time) <= self.horizon

    def is_gap(self, tick: Tick) -> bool:
        """Return whether the local clock shows that a jump ahead to `tick` is no clock step.

        A delayed feed never matches the local clock, but it is idle during a gap.
        """
        was_idle = bool(self._clock.is_input_idle[tick.input_index])
        is_past = self._local_time is not None and tick.time < self._local_time
        return (was_idle and is_past) or self.matches_local_clock(tick.time)

    def is_preferred_by_local_clock(self, time: int, other_time: int) -> bool:
        local_time = self._local_time or 0
        is_nearer = abs(time - local_time) < abs(other_time - local_time)
        return is_nearer and self.matches_local_clock(time)

    def is_return_from_future(self, tick: Tick) -> bool:
        if self._local_time is None:
            return False
        return tick.time <= self._local_time + DAY < self._clock.newest
