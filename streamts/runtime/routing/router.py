"""Turns log entries into calls on a graph's executor. It does no I/O."""

from collections import Counter
from collections.abc import Sequence

import msgspec
import pyarrow as pa

from streamts.graph.engine.watermark import ENDED
from streamts.graph.lifecycle import Executor
from streamts.runtime.routing.history_overlap import HistoryFilter, HistoryOverlap
from streamts.runtime.routing.log_entries import (
    End,
    IdleKeys,
    IdleSource,
    KeyAssignment,
    LocalTime,
    LogEntry,
    MembershipChange,
    Origin,
    SessionEnd,
    Start,
    Ticks,
)


class RouterState(msgspec.Struct):
    """Checkpoints store it."""

    origins: list[Origin] = []
    is_history: bool = msgspec.field(default=False, name="history")
    owners: dict[str, int] = {}
    ended_sources: set[int] = set()
    overlap: HistoryOverlap | None = msgspec.field(default=None, name="seam")


def get_declared_owners(origins: Sequence[Origin]) -> dict[str, int]:
    """Return the index of the source that declares each key."""
    owners: dict[str, int] = {}
    for source, origin in enumerate(origins):
        for key in origin.keys or ():
            if owners.setdefault(key, source) != source:
                raise _create_shared_key_error(key, origins[owners[key]], origin)
    return owners


class Router:
    def __init__(self, executor: Executor) -> None:
        self.executor = executor
        self.state = RouterState()
        self.overlap_counts = Counter[int]()
        """By source, the ticks that this router has dropped because the history covers them."""
        self._history_filter = HistoryFilter(executor)

    @property
    def has_ended(self) -> bool:
        return 0 < len(self.state.ended_sources) == len(self.state.origins)

    def is_last_source(self, source: int) -> bool:
        """Return whether every source other than `source` has ended."""
        return {*range(len(self.state.origins))} - self.state.ended_sources == {source}

    def resume(self, state: RouterState) -> None:
        """Continue with a graph that has been restored, which reopened its sources."""
        self.state = state
        self.executor.set_sources(state.origins, only_if_changed=True)
        for source in sorted(state.ended_sources):
            self.executor.mark_source_idle(source, ENDED)

    def apply(self, entry: LogEntry, min_row_count: int = 1) -> pa.RecordBatch | None:
        """Return the rows that have closed. Fewer than `min_row_count` may stay in the graph."""
        executor, step_count = self.executor, self.executor.faults.backward_step_count
        match entry:
            case Ticks():
                self._push_ticks(entry.source, entry.batch)
            case Start():
                self._start_sources(entry)
            case KeyAssignment():
                self.state.owners.update(dict.fromkeys(entry.keys, entry.source))
            case IdleSource(key=str(key)):
                executor.mark_keys_idle([key], entry.duration)
            case IdleSource():
                executor.mark_source_idle(self._validate_source(entry.source), entry.duration)
            case IdleKeys():
                executor.mark_keys_idle(entry.keys, entry.duration)
            case LocalTime():
                executor.set_local_time(entry.time)
            case SessionEnd():
                executor.end_session(entry.time, entry.elapsed)
            case MembershipChange():
                executor.change_members(entry.added, entry.removed, is_strict=False)
            case End():
                self.state.ended_sources.add(self._validate_source(entry.source))
                if self.has_ended:
                    executor.finish()
                else:
                    executor.mark_source_idle(entry.source, ENDED)
        if (overlap := self.state.overlap) and executor.faults.backward_step_count > step_count:
            overlap.is_abandoned, rows = True, self.drain_rows()
            return (rows and self._history_filter.filter_step_rows(overlap, rows)) or None
        return self.drain_rows(min_row_count)

    def drain_rows(self, min_row_count: int = 1) -> pa.RecordBatch | None:
        if not self.executor.has_rows(min_row_count):
            return None
        batches = self.executor.drain()
        return batches[0] if len(batches) == 1 else pa.concat_batches(batches)

    def filter_live_rows(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Return `rows` without those that only the history produced."""
        overlap = self.state.overlap
        return rows if overlap is None else self._history_filter.filter_rows(overlap, rows)

    def assign_new_keys(self, source: int, batch: pa.RecordBatch) -> KeyAssignment | None:
        """Return the entry for keys that `source` has not yielded before. No other may own them."""
        origins, owners, inputs = self.state.origins, self.state.owners, self.executor.input_keys
        if len(origins) == 1 or origins[source].keys is not None:
            return None
        new_keys = [
            key
            for key in batch["key"].unique().to_pylist()
            if owners.get(key) != source and (inputs is None or key in inputs)
        ]
        for key in new_keys:
            if key in owners:
                raise _create_shared_key_error(key, origins[owners[key]], origins[source])
        return KeyAssignment(source, new_keys) if new_keys else None

    def _start_sources(self, start: Start) -> None:
        if self.has_ended:
            self.executor.reopen()
        overlap = HistoryOverlap() if start.history else None if start.cold else self.state.overlap
        owners = get_declared_owners(start.origins)
        # A restart waits for each clock again, as any may have a backlog. A single clock holds no
        # other back, so it continues exactly as if the run had not stopped.
        has_one_clock = len(start.origins) == 1 and not start.origins[0].clock_per_key
        is_continued = has_one_clock and start.origins == self.state.origins and not start.cold
        self.state = RouterState(start.origins, start.history, owners, overlap=overlap)
        self.executor.set_sources(start.origins, only_if_changed=is_continued)

    def _push_ticks(self, source: int, batch: pa.RecordBatch) -> None:
        state, source = self.state, self._validate_source(source)
        if state.overlap is not None and state.is_history:
            self._history_filter.record_history(state.overlap, batch)
        elif state.overlap is not None:
            is_ordered, tick_count = state.origins[source].ordered, len(batch)
            batch = self._history_filter.filter_ticks(state.overlap, batch, is_ordered)
            self.overlap_counts[source] += tick_count - len(batch)
        self.executor.push_ticks(batch, source)

    def _validate_source(self, source: int) -> int:
        if not 0 <= source < len(self.state.origins):
            raise ValueError(f"a log entry names the source {source}, which the run does not have")
        return source


def _create_shared_key_error(key: str, first: Origin, second: Origin) -> ValueError:
    return ValueError(
        f"the key {key!r} comes from two sources, {first.name} and {second.name}: "
        "rename it in one of them"
    )
