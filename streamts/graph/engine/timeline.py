"""Decides on ticks far from the current timeline: a wrong timestamp, a real gap or a clock step.

Such a tick is pending in its feed's `Candidate`. If the feed continues on the current timeline, the
candidate is dismissed, and its ticks are wild or late. If it stays on the new one, the partition
moves there, forward or back, and the pending ticks are processed again. So no decision is final.

This runs in Python, because it takes a jump of at least 10 s. While a partition has a candidate,
all its ticks come here.
"""

import functools
import itertools
import statistics
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from streamts.durations import MAX_DURATION, MIN_TIMESTAMP
from streamts.graph.engine.candidates import Candidate, FeedKey, Tick
from streamts.graph.engine.commands import Command, get_position
from streamts.graph.engine.state import EngineContext, PartitionState
from streamts.graph.engine.tick_loop import Position
from streamts.graph.engine.timeline_rules import CONFIRMATION_COUNT, TimelineRules
from streamts.graph.engine.watermark import MAX_PLAUSIBLE_JUMP

CONTRADICTION_COUNT = 3
MAX_PENDING_TICKS = 100_000


class TimelineResolver:
    def __init__(
        self,
        context: EngineContext,
        state: PartitionState,
        candidates: dict[FeedKey, Candidate],
        local_time: int | None,
        run_command: Callable[..., None],
    ) -> None:
        """`run_command(command, index, time, value)` applies a `Command` to the partition."""
        self._context, self._state, self._clock = context, state, state.clock
        self._candidates, self._local_time, self._run_command = candidates, local_time, run_command
        self._rules, settings = TimelineRules(context, state, local_time), context.settings
        self._idle_after, self._min_tolerance = settings.idle_after, settings.min_tolerance
        self._ordered, self._per_key = settings.ordered_sources, settings.per_key_sources
        entry: Any = get_position.entry  # it takes addresses faster than records
        self._get_position = functools.partial(entry, context.address, state.address)
        self._queue: deque[Tick] = deque()
        self.steps: list[tuple[int, int]] = []
        """The input index and the nanoseconds of each unexplained change of timeline."""

    def process_tick(self, tick: Tick) -> None:
        self._queue.append(tick)
        self._process_queue()

    def resolve_expired(self) -> None:
        """Decide on the pending ticks that have waited for the timeout, by the local clock."""
        now = self._local_time or 0
        for feed in list(self._candidates):
            if not (candidate := self._candidates.get(feed)):
                continue
            candidate.record_local_time(now)
            if not candidate.ticks or abs(now - candidate.arrival_times[0]) < self._rules.timeout:
                continue
            silence = now - candidate.arrival_times[-1]
            if (contradicted_count := len(candidate.ticks) - candidate.count) > 0:
                self._reject_ticks(candidate, contradicted_count)  # the later ones get their time
                self._process_queue()
            elif self._decide(candidate, is_final=False):
                self._mark_feed_idle(feed, max(silence, 1))  # or their bars would wait once more

    def resolve_now(self, feed: FeedKey, is_final: bool = False) -> None:
        """Decide on a feed's pending ticks. If `is_final`, no more will come."""
        while (candidate := self._candidates.get(feed)) and candidate.ticks:
            self._decide(candidate, is_final)
        if is_final:
            self._candidates.pop(feed, None)

    def _decide(self, candidate: Candidate, is_final: bool) -> bool:
        """Accept or reject an unconfirmed candidate. Return whether it was accepted."""
        if is_accepted := self._rules.is_acceptable_now(candidate, is_final):
            is_accepted = self._accept_unless_in_conflict(candidate)
        elif candidate.other_feeds and not candidate.contradictions:
            self._dismiss_feed(candidate)
        else:
            self._reject_ticks(candidate)  # the evidence stays, for a sparse feed
        self._process_queue()
        return is_accepted

    def _process_queue(self) -> None:
        # The watermark moves only afterwards, so that pending ticks do not make each other late.
        while self._queue:
            tick = self._queue.popleft()
            position, is_ordered = self._locate(tick), self._ordered >> tick.source & 1
            candidate = self._candidates.get(self._get_feed(tick))
            if not position and self._rules.continues_step_back(candidate, tick):
                position = Position.BEHIND
            if position == Position.ON_TIMELINE:
                self._admit(tick, is_ordered)
            elif not is_ordered:
                self._hold(tick, position)
            elif self._rules.is_return_from_future(tick):
                self._accept(Candidate(self._get_feed(tick), [tick]), tick)
            else:
                self._run_tick_command(Command.ADMIT, tick)
        if not any(map(self._rules.holds_open_bar, self._candidates.values())):
            self._run_command(Command.ADVANCE_WATERMARK)

    def _admit(self, tick: Tick, is_ordered: int) -> None:
        feed = self._get_feed(tick)
        is_advance = tick.time > self._rules.get_front(tick) and not self._rules.is_closed(
            tick.time
        )
        self._run_tick_command(Command.ADMIT, tick)
        for candidate in list(self._candidates.values()):
            if is_advance and candidate.feed != feed and not is_ordered:
                candidate.record_other_feed(feed, tick.time)
            elif is_advance and candidate.feed == feed:
                candidate.record_contradiction(tick)
            is_reached = not (candidate.ticks and self._locate(candidate.ticks[0]))
            if is_reached and not candidate.contradictions:
                self._queue.extend(self._candidates.pop(candidate.feed).ticks)
            elif is_reached or candidate.contradictions >= CONTRADICTION_COUNT:
                self._reject_ticks(self._candidates.pop(candidate.feed))

    def _hold(self, tick: Tick, position: int) -> None:
        feed = self._get_feed(tick)
        candidate = self._candidates.setdefault(feed, Candidate(feed))
        candidate.append(tick, position)
        for other in self._candidates.values():
            other.other_feeds.pop(feed, None)
        newest = self._clock.newest
        if newest == MIN_TIMESTAMP and (start := self._rules.find_start(candidate)):
            self._accept(candidate, start)
        elif newest != MIN_TIMESTAMP and self._rules.is_preferred_by_local_clock(tick.time, newest):
            self._reset_distant_keys(tick)
            self._accept(candidate, tick)
        elif len(candidate.ticks) >= MAX_PENDING_TICKS or self._rules.is_confirmed(candidate):
            self._accept_unless_in_conflict(candidate)

    def _accept_unless_in_conflict(self, candidate: Candidate) -> bool:
        if self._rules.is_in_conflict(candidate):
            self._dismiss_feed(candidate)
            return False
        self._accept(candidate, candidate.supporting_ticks[0])
        return True

    def _dismiss_feed(self, candidate: Candidate) -> None:
        self._reject_ticks(self._candidates.pop(candidate.feed))
        self._mark_feed_idle(candidate.feed, self._idle_after)

    def _mark_feed_idle(self, feed: FeedKey, duration: int) -> None:
        source, input_index = feed
        if input_index < 0:
            self._run_command(Command.MARK_SOURCE_IDLE, source, duration)
        else:
            self._run_command(Command.MARK_INPUT_IDLE, input_index, duration)

    def _accept(self, candidate: Candidate, tick: Tick) -> None:
        """Move to the timeline of `tick`, and queue all pending ticks to be processed again."""
        clock, time = self._clock, tick.time
        step, has_timeline = time - clock.newest, clock.newest != MIN_TIMESTAMP
        if (position := self._locate(tick)) == Position.BEHIND:
            self.steps.append((tick.input_index, min(step, 0)))
            self._step_back(tick, bool(candidate.other_feeds))
        elif position == Position.AHEAD:
            is_expected = step <= max(10 * self._rules.horizon, 4 * clock.tolerance)
            if has_timeline and not (is_expected or self._rules.is_gap(tick)):
                self.steps.append((tick.input_index, step))
            gaps = [b.time - a.time for a, b in itertools.pairwise(candidate.supporting_ticks)]
            spacing = statistics.median_low(gaps) if len(gaps) >= CONFIRMATION_COUNT - 1 else 0
            widened = max(2 * spacing, min(2 * step, 4 * clock.tolerance) * has_timeline)
            clock.newest, clock.tolerance = time, min(max(clock.tolerance, widened), MAX_DURATION)
        self._candidates.pop(candidate.feed, None)
        self._queue.extendleft(reversed(candidate.ticks))

    def _step_back(self, tick: Tick, has_other_feeds: bool) -> None:
        """Move the tick's feed back and, unless that joins the other feeds, the whole partition."""
        state, clock = self._state, self._clock
        self._reset_inputs(clock.feeds == clock.feeds[tick.input_index])
        clock.newest, clock.tolerance = max(tick.time, int(clock.fronts.max())), self._min_tolerance
        if self._locate(tick) or (self._rules.is_closed(tick.time) and not has_other_feeds):
            self._run_command(Command.END_TIMELINE, 0, tick.time)
            self._run_command(Command.RESTART_TICK_CLOCK, 0, tick.time)
            state.first_open = state.next_row = state.last_ticked = state.gap_end = MIN_TIMESTAMP
            state.next_close_time, state.clock_offset = MIN_TIMESTAMP, state.next_clock_offset
            self._reset_inputs(slice(None))
            clock.newest = tick.time

    def _reset_distant_keys(self, tick: Tick) -> None:
        """Forget the progress of the other clocks of the tick's source that are far from it."""
        if self._per_key >> tick.source & 1:
            is_distant = abs(self._clock.progress - float(tick.time)) > MAX_PLAUSIBLE_JUMP
            is_distant[tick.input_index] = False
            self._reset_inputs(is_distant & (self._clock.sources == tick.source))

    def _reset_inputs(self, inputs: np.ndarray | slice) -> None:
        for times in self._clock.progress, self._clock.fronts, self._state.counters.input_times:
            times[inputs] = MIN_TIMESTAMP

    def _reject_ticks(self, candidate: Candidate, count: int | None = None) -> None:
        """A tick still enters its bar if that is open and near, but it advances no watermark."""
        for tick in candidate.pop_ticks(count or len(candidate.ticks)):
            is_near = tick.time <= self._clock.newest + self._idle_after
            is_offset = is_near and tick.input_index not in candidate.contradicting_inputs
            is_wild = self._locate(tick) == Position.AHEAD and not is_offset
            command = Command.REJECT if is_wild else Command.ADMIT_WITHOUT_PROGRESS
            self._run_tick_command(command, tick)

    def _run_tick_command(self, command: Command, tick: Tick) -> None:
        if tick.fields:
            self._context.tick_fields = tick.fields  # type: ignore[assignment]
        self._run_command(command, tick.input_index, tick.time, tick.value)

    def _locate(self, tick: Tick) -> int:
        return self._get_position(tick.time, tick.input_index, tick.source)

    def _get_feed(self, tick: Tick) -> FeedKey:
        return tick.source, tick.input_index if self._per_key >> tick.source & 1 else -1
