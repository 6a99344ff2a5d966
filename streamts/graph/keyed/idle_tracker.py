"""Measures how long each key has been silent, by how far the other keys of its source advance.

Keys' clocks may disagree, so no timestamp is compared with another key's. A source's clock advances
by as much as any of its keys does, but by at most half the limit per tick. So a wrong timestamp or
an outage of the whole source makes no key look silent.
"""

import math
from typing import Any

import numpy as np

from streamts.graph.engine.state import UNKNOWN
from streamts.graph.engine.tick_batch import TickBatch, view_key_indices, view_times
from streamts.graph.engine.watermark import MAX_SOURCES
from streamts.kernels.arrays import Ints, Matrix, Vector
from streamts.kernels.jit import jit_entry, jit_entry_with_gil

# The columns for a key: its source, its last timestamp, the earlier of its last two, the source's
# clock that corresponds to that, and the source's clock at its last tick. NaN before any tick.
SOURCE, LAST_TIME, TRUSTED_TIME, ANCHOR, SEEN_AT = range(5)
COLUMN_COUNT = 5
SWEEPS_PER_LIMIT = 4


class IdleTracker:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.keys = np.empty((0, COLUMN_COUNT))
        self.clocks = np.zeros(MAX_SOURCES)
        self.sweep_clocks = np.zeros(MAX_SOURCES)

    def reserve(self, key_count: int) -> None:
        if key_count > len(self.keys):
            self.keys = np.vstack([self.keys, np.full((2 * key_count, COLUMN_COUNT), math.nan)])

    def record_ticks(self, ticks: TickBatch, source: int, truncate: bool) -> bool:
        """Return whether a sweep is due. With `truncate`, `ticks` ends as soon as it is."""
        deadline = self.sweep_clocks.item(source) + self.limit / SWEEPS_PER_LIMIT
        advance: Any = advance_clock.entry
        limits = self.limit / 2, deadline if truncate else math.inf
        return bool(advance(self.keys, self.clocks, ticks.address, source, *limits) >= deadline)

    def start_sweep(self, source: int) -> float:
        """Return how far the source's clock has advanced since its last sweep."""
        elapsed: float = self.clocks.item(source) - self.sweep_clocks.item(source)
        self.sweep_clocks[source] = self.clocks[source]
        return elapsed

    def get_idle_durations(self, key_count: int) -> Vector:
        """Return the nanoseconds for each key, or NaN if it has not ticked."""
        write_idle_durations.entry(self.keys, self.clocks, durations := np.empty(key_count))
        return durations

    def save(self, key_count: int) -> dict[str, Any]:
        """The result holds views."""
        keys = self.keys[:key_count]
        return {"keys": keys, "clocks": self.clocks, "sweep_clocks": self.sweep_clocks}

    def load(self, saved: dict[str, Any], rows: Ints) -> None:
        """Key i gets row `rows[i]` of the saved keys, or starts unseen if that is -1."""
        self.keys = np.vstack([saved["keys"], np.full(COLUMN_COUNT, math.nan)])[rows]
        self.clocks[:], self.sweep_clocks[:] = saved["clocks"], saved["sweep_clocks"]
        if np.any((self.keys[:, SOURCE] < 0) | (self.keys[:, SOURCE] >= MAX_SOURCES)):
            raise ValueError("a source is out of range")


@jit_entry
def advance_clock(
    keys: Matrix, clocks: Vector, ticks: TickBatch, source: int, max_step: float, deadline: float
) -> float:
    """Return the source's new clock. If it reaches `deadline`, drop the rest of `ticks`."""
    times, clock = view_times(ticks), clocks[source]
    for i, index in enumerate(view_key_indices(ticks)):
        if index == UNKNOWN:
            continue
        key, time = keys[np.uint64(index)], float(times[i])
        if key[SOURCE] != source:
            key[SOURCE], key[ANCHOR] = source, clock
            key[LAST_TIME] = key[TRUSTED_TIME] = time
        trusted_time = min(time, key[LAST_TIME])  # a single wrong timestamp has no effect
        anchor = key[ANCHOR] + min(max(trusted_time - key[TRUSTED_TIME], 0.0), max_step)
        clock = max(clock, anchor)
        key[ANCHOR] = max(anchor, clock - max_step)
        key[LAST_TIME], key[TRUSTED_TIME], key[SEEN_AT] = time, trusted_time, clock
        if clock >= deadline:
            ticks.count = i + 1
            break
    clocks[source] = clock
    return clock


@jit_entry_with_gil
def write_idle_durations(keys: Matrix, clocks: Vector, durations: Vector) -> None:
    for i in range(durations.size):
        source = 0 if math.isnan(keys[i, SOURCE]) else int(keys[i, SOURCE])
        durations[i] = clocks[source] - keys[i, SEEN_AT]
