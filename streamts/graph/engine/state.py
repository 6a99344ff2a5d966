"""The two records that the compiled loop works on.

A *partition* is one instance of a graph: all of a `Graph`, or one key or pair of a `KeyedGraph`.
Its `PartitionState` has a fixed size. The `EngineContext` is shared by the partitions of a thread.
"""

import enum
from typing import Self

import numpy as np

from streamts.durations import MIN_TIMESTAMP
from streamts.graph.engine.open_bars import OpenBars
from streamts.graph.engine.plan import ExecutionPlan
from streamts.graph.engine.watermark import Clock, ClockSettings
from streamts.kernels.arrays import IntMatrix, Ints, Matrix, Vector
from streamts.kernels.record import Record, Saved, Shared

UNKNOWN = -1  # the index of a key that is not an input
MAX_RETURNED_TICKS = 8  # few, because Python is slow at the ticks that follow a diverted one
TIME, INPUT_INDEX, SOURCE, REASON = range(4)  # the columns of a returned tick


class ReturnReason(enum.IntEnum):
    """Why the compiled loop returns a tick to Python."""

    LATE = 0
    WILD = 1
    DIVERTED = 2  # `TimelineResolver` has to decide on it


class EngineContext(ExecutionPlan):
    is_locked: int  # `push_tick` must do nothing, as Python is using the engine or has to
    is_pushing: int  # `push_tick` is running, and may have called a Python node
    has_stopped: int  # the loop has stopped, and `PartitionRunner.resume` must come next
    settings: ClockSettings
    has_regular_bars: int  # `every` is set, so empty bars are rows too
    reach: int  # how many consecutive empty bars may have a result or an event
    max_open_bars: int
    has_closed_early: int
    partition_indices: Ints  # of each row in the block, or empty if there is one partition
    is_tick_input: Ints  # for each input, or empty if the graph has no tick stream
    tick_fields: Vector  # the fields of the current tick
    returned_count: int
    returned_ticks: Shared[IntMatrix]
    returned_values: Shared[Matrix]  # the value of each, and then its fields


class Counters(Record):
    ticks: Saved[int]
    late: Saved[int]
    wild: Saved[int]
    unknown: Saved[int]
    missing: Saved[int]
    rows: Saved[int]
    skipped_rows: Saved[int]
    closed_early: Saved[int]
    input_ticks: Saved[Ints]
    input_bars: Saved[Ints]
    input_times: Saved[Ints]


class PartitionState(OpenBars):
    index: int  # among the partitions of a keyed graph
    first_open: Saved[int]  # the earliest bar that still accepts ticks
    next_row: Saved[int]  # the bar after the last one that was run or skipped
    last_ticked: Saved[int]  # the last bar with a tick that was run
    clock_offset: Saved[int]  # keeps the nodes' clock increasing after a step back in event time
    next_clock_offset: int  # which applies once the gap before that step has been run
    next_close_time: int  # a lower bound of the watermark that closes `first_open`
    gap_end: int  # empty bars are run up to this one, although no tick follows them
    is_diverting: int  # every tick is returned to Python
    counters: Counters
    clock: Clock
    node_states: Ints

    @classmethod
    def create(cls, input_count: int, settings: ClockSettings, node_words: int) -> Self:
        return cls(
            **cls.get_initial_fields(input_count),
            first_open=MIN_TIMESTAMP,
            next_row=MIN_TIMESTAMP,
            last_ticked=MIN_TIMESTAMP,
            next_close_time=MIN_TIMESTAMP,
            gap_end=MIN_TIMESTAMP,
            counters=Counters(
                input_ticks=input_count,
                input_bars=input_count,
                input_times=np.full(input_count, MIN_TIMESTAMP),
            ),
            clock=Clock.create(input_count, settings),
            node_states=node_words,
        )

    def copy_engine_state(self, other: Self) -> None:
        """Copy the counters, the clock and the bar positions from `other`."""
        for name, field in self.record_fields.items():
            if isinstance(value := field.read(other), Record):
                field.read(self).copy_values_from(value)
            elif name not in ("index", "node_states", "inline_rows"):
                setattr(self, name, value)


PARTITION_STATE_TYPE = PartitionState.compiled_type
