"""Finds the sources and keys whose timestamps have stopped advancing. It reads no clock itself."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamts.durations import DAY
from streamts.graph.engine.watermark import UNASSIGNED
from streamts.graph.sources import REMOVED, KeyActivity
from streamts.runtime.alerts.feed_alert import FeedState
from streamts.runtime.routing.log_entries import IdleKeys, IdleSource, LogEntry, Origin

Feed = tuple[int, str | None]  # a source's index, and a key unless it is the whole source
MAX_KEY_ALERTS = 100
KEY_STATE = np.dtype([
    ("mark", np.int64),
    ("idle", np.int64),  # since its last tick, counting only while its source was current
    ("absent", np.int64),  # the part of that in which the source's other keys ticked
    ("extra_timeout", np.int64),  # added to `idle_after` before an alert, as the key is sparse
    ("has_alert", np.bool_),
], align=True)  # fmt: skip


class Fault(NamedTuple):
    state: FeedState
    duration: int = 0
    detail: str = ""


class Interval(NamedTuple):
    """The nanoseconds that one check adds to the timers of a source's keys."""

    current: int  # in which the source had no backlog
    active: int  # in which it was delivering ticks


@dataclass(slots=True)
class SourceTimer:
    idle_after: int
    waited: int = 0  # since its last tick
    idle: int = 0  # the part of that in which it was current
    was_current: bool = True
    is_stalled: bool = False

    def advance(self, has_ticked: bool, is_current: bool, elapsed: int) -> Interval:
        current_time, active_time = elapsed * (is_current and self.was_current), 0
        self.was_current = is_current
        self.waited += elapsed
        if has_ticked:
            if self.waited < self.idle_after + 2 * elapsed:  # it has not been silent itself
                active_time = self.waited
            self.waited, self.idle, self.is_stalled = 0, 0, False
        else:
            self.idle += current_time
        self.is_stalled |= not current_time and self.waited >= self.idle_after
        return Interval(current_time, active_time)

    def get_fault(self) -> Fault | None:
        if self.idle >= self.idle_after:
            return Fault("silent", self.waited)
        return Fault("stalled", self.waited) if self.is_stalled else None


class IdleMonitor:
    def __init__(self, origins: Sequence[Origin], idle_after: int, bar_timeout: int) -> None:
        """After `bar_timeout` nanoseconds without a tick, the last bar's time is up."""
        self._origins, self._idle_after = origins, idle_after
        self._final_timeout = max(idle_after, bar_timeout)
        self._timers = [SourceTimer(idle_after) for _ in origins]
        self._keys: Sequence[str] = ()
        self._key_states = np.zeros(0, KEY_STATE)

    def check_feeds(
        self,
        activity: KeyActivity,
        is_current: Mapping[int, bool],
        owners: Mapping[str, int],
        elapsed: int,
    ) -> tuple[list[LogEntry], dict[Feed, Fault]]:
        """Return the entries for the graph and the faults, `elapsed` ns after the last call.

        `is_current` has an item for each source that has not ended.
        """
        states, sources = self._align_keys(activity), activity.sources
        live = [source for source in is_current if not self._origins[source].ordered]
        has_changed = activity.marks != states["mark"]
        has_ticked = has_changed & (sources >= 0)
        is_device = np.isin(sources, [s for s in live if self._origins[s].clock_per_key])
        self._adapt_timeouts(has_ticked, self._measure_silence(is_device), elapsed)
        states["mark"], previous_idle = activity.marks, states["idle"].copy()

        intervals = {
            s: self._timers[s].advance(has_ticked[sources == s].any(), is_current[s], elapsed)
            for s in live
        }
        for source, interval in intervals.items():
            self._add_interval(sources == source, interval)
        # Any source may yet deliver an unassigned key, so all of them must be current.
        if live and len(live) == len(is_current) and all(i.current for i in intervals.values()):
            self._add_interval(sources == UNASSIGNED, min(intervals.values()))
        is_reset = has_changed | (sources == REMOVED)
        states["idle"][is_reset] = states["absent"][is_reset] = 0

        entries = [*self._find_idle_sources(intervals), *self._find_idle_keys(previous_idle)]
        faults: dict[Feed, Fault] = {
            (source, None): fault for source in live if (fault := self._timers[source].get_fault())
        }
        return entries, faults | self._find_silent_keys(sources, is_device, live, owners)

    def is_source_idle(self, source: int) -> bool:
        return self._timers[source].idle >= self._idle_after

    def _add_interval(self, is_selected: np.ndarray, interval: Interval) -> None:
        self._key_states["idle"][is_selected] += interval.current
        self._key_states["absent"][is_selected] += interval.active

    def _find_idle_sources(self, intervals: Mapping[int, Interval]) -> Iterator[LogEntry]:
        """Report an idle source at every check, until the time of its last bar is up."""
        for source, interval in intervals.items():
            idle, limit = self._timers[source].idle, self._final_timeout + interval.current
            if interval.current and self._idle_after <= idle < limit:
                yield IdleSource(source, None, idle)

    def _find_idle_keys(self, previous_idle: np.ndarray) -> Iterator[LogEntry]:
        """Report an idle key after `idle_after`, and again when the time of its last bar is up."""
        for timeout in sorted({self._idle_after, self._final_timeout}):
            is_due = (previous_idle < timeout) & (self._key_states["idle"] >= timeout)
            if is_due.any():
                yield IdleKeys([self._keys[i] for i in np.flatnonzero(is_due).tolist()], timeout)

    def _align_keys(self, activity: KeyActivity) -> np.ndarray:
        states, count = self._key_states, activity.marks.size
        if activity.keys is not self._keys:
            indices = {key: i for i, key in enumerate(self._keys[: states.size])}
            rows = [indices.get(key, -1) for key in activity.keys[:count]]
            states = np.append(states, np.zeros(1, KEY_STATE))[rows]
        elif states.size < count:
            states = np.append(states, np.zeros(count - states.size, KEY_STATE))
        self._keys, self._key_states = activity.keys, states
        return states

    def _measure_silence(self, is_device: np.ndarray) -> np.ndarray:
        """A key with a clock of its own is silent even while its whole source is."""
        states = self._key_states
        return np.maximum(states["absent"], states["idle"] * is_device)

    def _adapt_timeouts(self, has_ticked: np.ndarray, silence: np.ndarray, elapsed: int) -> None:
        """A key that resumes after an alert gets a longer timeout, which then decays over days."""
        extra = self._key_states["extra_timeout"]
        timeouts = self._idle_after + extra
        was_silent = has_ticked & (silence >= timeouts)
        extra[was_silent] += np.minimum(3 * timeouts, silence)[was_silent]
        extra -= (extra * (elapsed / DAY)).astype(np.int64)

    def _find_silent_keys(
        self,
        sources: np.ndarray,
        is_device: np.ndarray,
        live: Sequence[int],
        owners: Mapping[str, int],
    ) -> dict[Feed, Fault]:
        states, faults = self._key_states, dict[Feed, Fault]()
        is_silent = self._measure_silence(is_device) >= self._idle_after + states["extra_timeout"]
        is_silent &= np.isin(sources, [*live, UNASSIGNED] if live else [])
        # A standing alert is never displaced by a new one, which would clear it as "resumed".
        has_alert = states["has_alert"]
        has_alert &= is_silent
        has_alert[np.flatnonzero(is_silent & ~has_alert)[: MAX_KEY_ALERTS - has_alert.sum()]] = True
        for i in np.flatnonzero(has_alert).tolist():
            key, source = self._keys[i], int(sources[i])
            feed = owners.get(key, live[0]) if source == UNASSIGNED else source, key
            faults[feed] = Fault("silent", int(max(states["idle"][i], states["absent"][i])))
        return faults
