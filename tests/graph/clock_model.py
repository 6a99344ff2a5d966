"""A plain Python model of docs/event-time.md, for live sources, 1 s bars and default settings.

It shares no code with the engine. It recomputes the watermark after every tick, and derives the
evidence for a timeline from lists of ticks, where the engine keeps caches and counters.
"""

import itertools
import math
import statistics
from dataclasses import dataclass, field

from streamts.runtime.routing import log_entries
from tests.graph.watermark_model import (
    IDLE_AFTER,
    LATENESS,
    MIN_TOLERANCE,
    NEVER,
    SECOND,
    WatermarkModel,
)

TIMEOUT, FOUR_DAYS = 27 * SECOND, 4 * 86_400 * SECOND
AHEAD, BEHIND = "ahead", "behind"


@dataclass(eq=False)
class Tick:
    key: str
    time: int
    value: float
    feed: tuple
    arrival: int | None = None


@dataclass
class Pending:
    ticks: list = field(default_factory=list)
    direction: str | None = None
    evidence: list = field(default_factory=list)
    contradicting_keys: list = field(default_factory=list)
    other_feeds: dict = field(default_factory=dict)  # their timestamps on the current timeline

    @property
    def earliest(self):
        return min(tick.time for tick in self.evidence)


class ClockModel(WatermarkModel):
    def __init__(self, keys):
        super().__init__(keys)
        self.pending, self.queue, self.local_time = {}, [], None

    def apply(self, entry):
        match entry:
            case log_entries.Start():
                self.origins, self.idle_feeds, self.ended = entry.origins, {}, set()
                self.awaited = set(range(len(entry.origins)))
                for item in self.inputs.values():
                    item.feed, item.is_idle = None, False
            case log_entries.Ticks():
                times = entry.batch["time"].cast("int64").to_pylist()
                keys, values = entry.batch["key"].to_pylist(), entry.batch["value"].to_pylist()
                for key, time, value in zip(keys, times, values, strict=True):
                    if key in self.inputs:
                        has_own_clock = self.origins[entry.source].clock_per_key
                        feed = (entry.source, key) if has_own_clock else (entry.source,)
                        self.queue.append(Tick(key, time, value, feed))
                        self.process_queue()
            case log_entries.LocalTime():
                self.local_time = entry.time
                for feed in list(self.pending):
                    self.check_timeout(feed)
            case log_entries.End():
                self.end_source(entry.source)
            case log_entries.IdleSource():
                self.mark_idle((entry.source,), entry.duration)
            case log_entries.IdleKeys():
                for key in entry.keys:
                    self.mark_idle((None, key), entry.duration)

    def end_source(self, source):
        self.ended.add(source)
        is_last = len(self.ended) == len(self.origins)
        for feed in [feed for feed in self.pending if is_last or feed[0] == source]:
            while feed in self.pending and self.pending[feed].ticks:
                self.decide(feed, is_final=True)
            self.pending.pop(feed, None)
        if is_last:
            self.close_bars(math.inf)
        else:
            self.mark_idle((source,), 2**63)

    def get_direction(self, tick):
        self.inputs[tick.key].feed = tick.feed
        if len(tick.feed) == 1:
            self.awaited.discard(tick.feed[0])
        if tick.time > self.newest + self.tolerance:
            return AHEAD
        references = [self.get_front(tick.feed)]
        if references == [NEVER] and len(tick.feed) == 2:
            references.append(self.newest - FOUR_DAYS)
        if self.is_closed(tick.time):
            references.append(self.first_open * SECOND)
        return BEHIND if tick.time < max(references) - IDLE_AFTER else None

    def process_queue(self):
        while self.queue:
            tick = self.queue.pop(0)
            direction, pending = self.get_direction(tick), self.pending.get(tick.feed, Pending())
            if not direction and pending.ticks and pending.evidence and pending.direction == BEHIND:
                is_near = abs(tick.time - pending.ticks[-1].time) <= MIN_TOLERANCE
                if is_near and tick.time < self.inputs[tick.key].newest:
                    direction = BEHIND
            if direction:
                self.hold(tick, direction)
            else:
                self.admit(tick)
        if not any(
            p.ticks and p.evidence and p.direction == BEHIND and not self.is_closed(p.earliest)
            for p in self.pending.values()
        ):
            self.advance_watermark()

    def admit(self, tick):
        is_advance = tick.time > self.get_front(tick.feed) and not self.is_closed(tick.time)
        self.store(tick)
        self.record_progress(tick)
        for feed, pending in list(self.pending.items()):
            if is_advance and feed != tick.feed:
                pending.other_feeds.setdefault(tick.feed, []).append(tick.time)
            elif is_advance:
                pending.evidence = []
                pending.contradicting_keys.append(tick.key)
            is_reached = not pending.ticks or not self.get_direction(pending.ticks[0])
            if is_reached and not pending.contradicting_keys:
                self.queue += self.pending.pop(feed).ticks
            elif is_reached or len(pending.contradicting_keys) >= 3:
                self.reject(self.pending.pop(feed))

    def hold(self, tick, direction):
        pending, tick.arrival = self.pending.setdefault(tick.feed, Pending()), None
        if direction != pending.direction:
            pending.direction, pending.evidence = direction, []
        pending.ticks.append(tick)
        pending.evidence.append(tick)
        for other in self.pending.values():
            other.other_feeds.pop(tick.feed, None)
        agreeing = [t for t in pending.ticks if abs(t.time - tick.time) <= IDLE_AFTER]
        closes_bar = min(t.time for t in agreeing) // SECOND < (tick.time - LATENESS) // SECOND
        if self.newest == NEVER and (len(agreeing) >= 3 or closes_bar):
            self.move_to(max(agreeing, key=lambda t: t.time))
        elif self.newest > NEVER and self.local_clock_prefers(tick.time, self.newest):
            for item in self.inputs.values():
                is_sibling = item.feed not in (None, tick.feed) and item.feed[0] == tick.feed[0]
                if is_sibling and abs(item.newest - tick.time) > FOUR_DAYS:
                    item.newest = NEVER
            self.move_to(tick)
        elif self.is_confirmed(pending, tick):
            self.move_unless_in_conflict(tick.feed)

    def local_clock_prefers(self, time, other_time):
        distance = abs(time - self.local_time)
        return distance <= IDLE_AFTER and distance < abs(other_time - self.local_time)

    def is_confirmed(self, pending, tick, is_final=False):
        keys = {t.key for t in pending.evidence}
        is_vetoed = not is_final and self.local_clock_prefers(self.newest, tick.time)
        if len(pending.evidence) < 4 or is_vetoed:
            return False
        if pending.direction == BEHIND and all(self.inputs[k].newest <= tick.time for k in keys):
            return False
        recent = {
            key for key, item in self.inputs.items() if item.newest > self.newest - IDLE_AFTER
        }
        span, divisor = (IDLE_AFTER // 3, 8) if recent <= keys else (TIMEOUT, 2)
        if pending.direction == AHEAD and self.newest > NEVER:
            span = min(span, (pending.earliest - self.newest) // divisor)
        return tick.time - pending.earliest >= span

    def check_timeout(self, feed):
        pending = self.pending.get(feed, Pending())
        for tick in pending.ticks:
            tick.arrival = tick.arrival or self.local_time
        if not pending.ticks or self.local_time - pending.ticks[0].arrival < TIMEOUT:
            return
        silence = self.local_time - pending.ticks[-1].arrival
        if contradicted := [tick for tick in pending.ticks if tick not in pending.evidence]:
            self.reject(pending, contradicted)
            self.process_queue()
        elif self.decide(feed, is_final=False):
            self.mark_idle(feed, max(silence, 1))

    def decide(self, feed, is_final):
        pending = self.pending[feed]
        count, is_ahead = len(pending.evidence), pending.direction == AHEAD
        is_vetoed = self.local_clock_prefers(self.newest, pending.ticks[-1].time)
        if not is_ahead and is_final:
            is_accepted = self.is_confirmed(pending, pending.ticks[-1], is_final)
        elif count >= 4 or count <= 2 * len(pending.contradicting_keys):
            is_accepted = count >= 4
        elif self.stored_count < 3:
            is_accepted = is_ahead or not is_vetoed
        else:
            is_short = is_ahead and pending.earliest - self.newest <= FOUR_DAYS + self.tolerance
            is_accepted = is_short and (not is_vetoed or self.get_front(feed) == NEVER)
        if is_accepted:
            is_accepted = self.move_unless_in_conflict(feed)
        elif pending.other_feeds and not pending.contradicting_keys:
            self.reject(self.pending.pop(feed))
            self.mark_idle(feed, IDLE_AFTER)
        else:
            self.reject(pending)
        self.process_queue()
        return is_accepted

    def move_unless_in_conflict(self, feed):
        pending, is_new_feed = self.pending[feed], self.get_front(feed) == NEVER
        jump, span = pending.earliest - self.newest, pending.ticks[-1].time - pending.earliest
        advances = [times[-1] - times[0] for times in pending.other_feeds.values()]
        if not advances:
            is_in_conflict = False
        elif pending.direction == BEHIND:
            is_in_conflict = is_new_feed or self.is_closed(pending.earliest + IDLE_AFTER)
        else:
            is_parallel = span / 2 <= max(advances) <= 2 * span and not is_new_feed
            is_in_conflict = jump > FOUR_DAYS or (jump > IDLE_AFTER and is_parallel)
        if is_in_conflict:
            self.reject(self.pending.pop(feed))
            self.mark_idle(feed, IDLE_AFTER)
        else:
            supporting = (tick for tick in pending.ticks if tick in pending.evidence)
            self.move_to(min(supporting, key=lambda tick: tick.time))
        return not is_in_conflict

    def move_to(self, tick):
        pending, direction = self.pending.pop(tick.feed), self.get_direction(tick)
        if direction == AHEAD:
            times = sorted(t.time for t in pending.ticks if t in pending.evidence)
            if len(times) >= 4:
                spacing = statistics.median_low(b - a for a, b in itertools.pairwise(times))
            else:
                spacing = 0
            jump = tick.time - self.newest if self.newest > NEVER else 0
            self.tolerance = max(self.tolerance, 2 * spacing, min(2 * jump, 4 * self.tolerance))
            self.newest = tick.time
        elif direction == BEHIND:
            for item in self.inputs.values():
                item.newest = NEVER if item.feed == tick.feed else item.newest
            self.newest = max(tick.time, *(item.newest for item in self.inputs.values()))
            self.tolerance = MIN_TOLERANCE
            if self.get_direction(tick) or (self.is_closed(tick.time) and not pending.other_feeds):
                self.close_bars(math.inf)
                self.first_open, self.last_bar, self.newest = NEVER, NEVER, tick.time
                for item in self.inputs.values():
                    item.newest = NEVER
        self.queue[:0] = pending.ticks

    def reject(self, pending, ticks=None):
        for tick in ticks or list(pending.ticks):
            pending.ticks.remove(tick)
            is_near = tick.time <= self.newest + IDLE_AFTER
            is_offset = is_near and tick.key not in pending.contradicting_keys
            if self.get_direction(tick) == AHEAD and not is_offset:
                self.rejections.append((tick.key, tick.time, tick.value, "wild"))
            else:
                self.store(tick)
