"""A graph's counters."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from streamts.durations import MIN_TIMESTAMP, SECOND
from streamts.graph.engine.partition import Partition


@dataclass(frozen=True)
class InputStats:
    ticks: int
    share: float | None  # the fraction of the bars so far in which it ticked
    age: float | None  # seconds from its last tick to the newest of any input


@dataclass(frozen=True)
class GraphStats:
    """A graph's counters.

    Attributes
    ----------
    ticks, rows : int
        The ticks received and the rows computed.
    late : int
        The ticks that arrived after their bar had closed.
    wild, pending : int
        The ticks far from the current timeline that were rejected, and those not yet decided.
    unknown, missing, outside_session : int
        The ticks whose key is not an input, that have no value, and that are outside the sessions.
    skipped_rows : int
        The empty bars in long gaps, which are not emitted.
    closed_early : int
        The bars that were closed because too many were open.
    inputs : mapping
        For each key: its `ticks`, the `share` of bars in which it ticked, and its `age`, the
        seconds from its last tick to the newest tick of any input.
    """

    ticks: int = 0
    late: int = 0
    wild: int = 0
    pending: int = 0
    unknown: int = 0
    missing: int = 0
    outside_session: int = 0
    rows: int = 0
    skipped_rows: int = 0
    closed_early: int = 0
    inputs: Mapping[str, InputStats] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


def build_input_stats(ticks: int, bars: int, time: int, all_bars: int, newest: int) -> InputStats:
    age = None if time == MIN_TIMESTAMP else (newest - time) / SECOND
    return InputStats(ticks, bars / all_bars if all_bars else None, age)


def read_stats(partition: Partition) -> GraphStats:
    counters = partition.state.counters.save()
    ticks, bars, times = (
        counters.pop(f"input_{name}").tolist() for name in ("ticks", "bars", "times")
    )
    all_bars, newest = counters["rows"] + counters["skipped_rows"], max(times)
    inputs = {
        key: build_input_stats(ticks[i], bars[i], times[i], all_bars, newest)
        for i, key in enumerate(partition.keys)
    }
    return GraphStats(**counters, pending=partition.pending_count, inputs=inputs)
