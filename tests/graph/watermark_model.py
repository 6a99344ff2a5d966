"""The part of the clock's model that covers disorder, lag and idle feeds."""

import math
from dataclasses import dataclass

SECOND = 10**9
LATENESS, IDLE_AFTER, MIN_TOLERANCE = SECOND, 30 * SECOND, 10 * SECOND
NEVER = -math.inf


@dataclass
class Input:
    key: str
    feed: tuple | None = None  # (source,) or (source, key); None until it ticks
    newest: float = NEVER
    last_lag: int = 0
    delay: int = 0
    delay_time: int = 0
    is_idle: bool = False


class WatermarkModel:
    def __init__(self, keys):
        self.inputs = {key: Input(key) for key in keys}
        self.newest = self.first_open = self.last_bar = NEVER
        self.tolerance, self.stored_count = MIN_TOLERANCE, 0
        self.idle_feeds, self.awaited, self.bars = {}, set(), {}
        self.rows, self.rejections = [], []

    def get_front(self, feed):
        return max(item.newest for item in self.inputs.values() if item.feed == feed)

    def is_closed(self, time):
        return time // SECOND < self.first_open

    def get_passed_time(self, item):
        if item.feed is None and self.awaited and not item.is_idle:
            return NEVER
        if item.feed is None and not (item.delay or item.last_lag):
            return math.inf
        front = self.get_front(item.feed) if item.feed else self.newest
        is_lag_recent = front - item.last_lag <= item.newest + IDLE_AFTER
        delay = max(item.delay, item.last_lag * is_lag_recent)
        wait = max(min(delay + min(delay, LATENESS), IDLE_AFTER), LATENESS)
        return max(item.newest - LATENESS, front - wait)

    def advance_watermark(self, idle_duration=1):
        active = [item for item in self.inputs.values() if item.feed not in self.idle_feeds]
        watermark = min(map(self.get_passed_time, active), default=math.inf)
        if watermark == NEVER:
            return
        if any(item.feed for item in active):
            self.close_bars(watermark // SECOND)
        elif self.newest > NEVER:
            elapsed = min([idle_duration, *self.idle_feeds.values()])
            last_bar = max(self.bars, default=self.last_bar)
            self.close_bars(min((self.newest + elapsed - LATENESS) // SECOND, last_bar + 1))

    def close_bars(self, first_open):
        self.first_open = max(self.first_open, first_open)
        for bar in sorted(bar for bar in self.bars if bar < first_open):
            ticks, self.last_bar = self.bars.pop(bar), bar
            values = (ticks[key].value if key in ticks else None for key in self.inputs)
            self.rows.append((bar * SECOND, *values))

    def mark_idle(self, feed, duration):
        if len(feed) == 1:
            self.awaited.discard(feed[0])
            items = [item for item in self.inputs.values() if item.feed and item.feed[0] == feed[0]]
        else:
            items = [self.inputs[feed[1]]]
        for item in items:
            item.is_idle = True
            if item.feed and all(i.is_idle for i in self.inputs.values() if i.feed == item.feed):
                self.idle_feeds[item.feed] = duration
        self.advance_watermark(duration)

    def store(self, tick):
        if self.is_closed(tick.time):
            self.rejections.append((tick.key, tick.time, tick.value, "late"))
            return
        self.stored_count += 1
        bar = self.bars.setdefault(tick.time // SECOND, {})
        if tick.time >= bar.get(tick.key, tick).time:
            bar[tick.key] = tick

    def record_progress(self, tick):
        item, front = self.inputs[tick.key], self.get_front(tick.feed)
        if tick.time <= item.newest:
            return
        item.newest, item.is_idle, self.newest = tick.time, False, max(self.newest, tick.time)
        self.idle_feeds.pop(tick.feed, None)
        if 0 < tick.time - front < self.tolerance // 16:
            self.tolerance = max(self.tolerance - self.tolerance // 8, MIN_TOLERANCE)
        if (lag := max(front - tick.time, 0)) <= IDLE_AFTER:
            repeated_lag, item.last_lag, front = min(lag, item.last_lag), lag, tick.time + lag
            if repeated_lag >= item.delay - item.delay // 4:
                item.delay, item.delay_time = max(item.delay, repeated_lag), front
            elif abs(front - item.delay_time) // 64 > IDLE_AFTER:
                item.delay, item.delay_time = max(item.delay // 2, repeated_lag), front
