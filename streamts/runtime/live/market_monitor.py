"""Follows a graph's trading sessions in a live run. It reads no clock itself.

No tick of a session shows that it has ended, so each source's event time is estimated: as its
newest timestamp, plus the local time since that arrived. A delayed feed so closes later.
"""

from collections.abc import Collection, Mapping

from streamts.durations import MIN_TIMESTAMP
from streamts.graph.calendars.session_clock import SessionClock
from streamts.graph.sources import KeyActivity
from streamts.runtime.routing.log_entries import SessionEnd

MAX_LIVE_SEGMENTS = 2  # ticks that are further from the local clock are a replay


class MarketMonitor:
    def __init__(self, clock: SessionClock, lateness: int, idle_after: int) -> None:
        self._clock, self._sessions, self._lateness = clock, clock.sessions, lateness
        self._initial_time = clock.last_time  # of a checkpoint or a history
        self._max_wait = lateness + idle_after  # which no input's delay exceeds
        self._newest: dict[int, int] = {}  # by source, in session time
        self._lags: dict[int, int] = {}  # from its newest timestamp to the local time of arrival
        self._last_entry = SessionEnd(MIN_TIMESTAMP, 0)

    def record_activity(self, activity: KeyActivity, sources: Collection[int], now: int) -> None:
        """The graph's last tick stands in for a source that has no accepted tick."""
        last_time = self._clock.last_time
        for source in sources:
            newest = int(activity.progress[activity.sources == source].max(initial=MIN_TIMESTAMP))
            if newest == MIN_TIMESTAMP and last_time is not None:
                newest = int(self._sessions.convert_to_session_time(last_time))
            if newest not in (MIN_TIMESTAMP, self._newest.get(source)):
                self._newest[source] = newest
                self._lags[source] = now - int(self._sessions.convert_to_event_time(newest))

    def is_open(self, now: int) -> bool:
        """Return whether the market is open, by the local clock or, in a replay, by event time."""
        sessions, event_time = self._sessions, now - min(self._lags.values(), default=0)
        distance = abs(sessions.find_segments(now) - sessions.find_segments(event_time))
        is_replay = distance > MAX_LIVE_SEGMENTS and self._clock.last_time != self._initial_time
        return bool(sessions.is_open(event_time if is_replay else now))

    def check_session_end(
        self, is_current: Mapping[int, bool], idle_sources: Collection[int], now: int
    ) -> SessionEnd | None:
        """Return an entry once the sources have passed a close by `lateness`.

        It is repeated whenever that time has doubled, for the keys that lag behind their source.
        """
        awaited = [source for source in is_current if source not in idle_sources] or [*is_current]
        if not (self._lags and awaited and all(is_current[source] for source in awaited)):
            return None
        event_time = now - max(self._lags.get(source, 0) for source in awaited)
        close = int(self._sessions.closes[self._sessions.find_segments(event_time)])
        elapsed, last = event_time - close, self._last_entry
        is_repeat_due = last.elapsed < self._max_wait and elapsed >= 2 * last.elapsed
        if elapsed < self._lateness or (close == last.time and not is_repeat_due):
            return None
        self._last_entry = SessionEnd(close, elapsed)
        return self._last_entry
