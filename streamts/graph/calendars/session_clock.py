"""Converts ticks to session time as they enter a graph, and rows back as they leave it.

So the watermark, the windows and the compiled loop know nothing of sessions.
"""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from streamts.errors import SnapshotError
from streamts.graph.arrow.schema import TIME_TYPE, wrap_array
from streamts.graph.arrow.ticks import split_batches, view_integers
from streamts.graph.calendars.sessions import Sessions
from streamts.graph.rejected_ticks import RejectedTick
from streamts.graph.stats import GraphStats
from streamts.kernels.arrays import Ints

logger = logging.getLogger("streamts")


class SessionClock:
    def __init__(self, sessions: Sessions) -> None:
        self.sessions = sessions
        self.outside_count = 0
        self.last_time: int | None = None  # of the last tick that was in a session
        self._has_logged_range = False

    def convert_time(self, time: int) -> int | None:
        """Return the session time of one tick, or count it as outside and return None."""
        segment = self.sessions.find_segments(time)
        if not self.sessions.is_open(time, segment):
            self._count_outside(np.array([time]))
            return None
        self.last_time = time
        return int(self.sessions.convert_to_session_time(time, segment))

    def convert_ticks(self, ticks: Any) -> pa.Table:
        """Return the ticks that are in a session, in session time, and count the others."""
        batches = []
        for batch in split_batches(ticks):
            times = view_integers(batch["time"])
            segments = self.sessions.find_segments(times)
            if not (is_open := self.sessions.is_open(times, segments)).all():
                self._count_outside(times[~is_open])
                if not (rows := np.flatnonzero(is_open)).size:
                    continue
                batch = batch.take(wrap_array(pa.int64(), rows.size, rows))
                times, segments = times[rows], segments[rows]
            self.last_time = int(times[-1])
            shifts = self.sessions.convert_to_session_time(times, segments) - times
            batches.append(_shift_timestamps(batch, shifts))
        return pa.Table.from_batches(batches, ticks.schema)

    def convert_rows(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Return `rows` in event time."""
        times = view_integers(rows["time"])
        return _shift_timestamps(rows, self.sessions.convert_to_event_time(times) - times)

    def convert_rejected_tick(self, tick: RejectedTick) -> RejectedTick:
        return tick._replace(time=int(self.sessions.convert_to_event_time(tick.time)))

    def add_counts[Stats: GraphStats](self, stats: Stats) -> Stats:
        count = self.outside_count
        return replace(stats, ticks=stats.ticks + count, outside_session=count)

    def warn_if_all_outside(self) -> None:
        if self.outside_count and self.last_time is None:
            logger.warning(
                "all %d ticks are outside the sessions of %s: check `tz`, and use no calendar for "
                "daily values that are stamped at midnight or at the close",
                self.outside_count,
                self.sessions.name,
            )

    def save(self) -> dict[str, Any]:
        return {
            "outside_count": self.outside_count,
            "last_time": self.last_time,
            "position": self._get_position(self.last_time),
        }

    def create_restored(self, saved: dict[str, Any] | None = None) -> SessionClock:
        """Return a clock with the result of `save` as its state, or else the initial state."""
        clock = SessionClock(self.sessions)
        if saved is not None:
            clock.outside_count, clock.last_time = int(saved["outside_count"]), saved["last_time"]
            if self._get_position(clock.last_time) != list(saved["position"]):
                raise SnapshotError(
                    f"the past sessions of {self.sessions.name} have changed since the snapshot "
                    "was taken: install the version of exchange_calendars that it was taken with"
                )
        return clock

    def _get_position(self, time: int | None) -> list[int]:
        """Return the segment and the session time, on which stored times and bar numbers rest."""
        if time is None:
            return []
        sessions = self.sessions
        return [int(sessions.find_segments(time)), int(sessions.convert_to_session_time(time))]

    def _count_outside(self, times: Ints) -> None:
        self.outside_count += times.size
        dates = self.sessions.dates[[0, -1]]
        if not self._has_logged_range and (
            times.min() < dates[0] or times.max() > self.sessions.closes[-1]
        ):
            self._has_logged_range = True
            first, last = dates.view("datetime64[ns]").astype("datetime64[D]")
            message = "the calendar %s has sessions from %s to %s; ticks beyond those are left out"
            logger.warning(message, self.sessions.name, first, last)


def _shift_timestamps(batch: pa.RecordBatch, shifts: Ints) -> pa.RecordBatch:
    """Shift every column of timestamps, so that a tick keeps its delay until it was received."""
    durations = wrap_array(pa.duration("ns"), shifts.size, shifts)
    columns = [pc.add(c, durations) if c.type == TIME_TYPE else c for c in batch.columns]
    return pa.RecordBatch.from_arrays(columns, schema=batch.schema)
