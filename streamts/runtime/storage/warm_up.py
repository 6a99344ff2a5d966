"""Warms the nodes and members that a checkpoint lacks, on the recorded ticks before it."""

import logging
import reprlib
import time
from collections.abc import Callable, Iterable

from streamts.graph.lifecycle import Executor
from streamts.graph.rejected_ticks import ClockStep, FaultReporter, RejectedTick
from streamts.graph.warm_state import WarmState
from streamts.runtime.routing.log_entries import LogEntry, Start, Ticks
from streamts.runtime.routing.router import Router
from streamts.runtime.storage.recording_tail import RecordingTail

logger = logging.getLogger("streamts")

# The cost of a tick is unknown, so a short tail is replayed first, and then longer ones.
FIRST_TAIL_TICKS = 1 << 14
MAX_GROWTH, MIN_GROWTH = 16, 1.5
TIME_MARGIN = 0.7  # the fraction of the remaining time that the next replay is planned to take
MAX_CORRECTIONS = 2  # of a replay that ends at another position than the checkpoint
MIN_SLICE_TICKS, SLICE_SECONDS = 256, 0.05  # the deadline is checked between slices


class SilentFaultReporter(FaultReporter):
    """The faults of recorded ticks were reported when they arrived."""

    def report(self, ticks: list[RejectedTick], steps: list[ClockStep]) -> None:
        self.backward_step_count += sum(step.length <= 0 for step in steps)


class WarmUp:
    """`executor` has restored a checkpoint, and `reset` returns it to its initial state."""

    def __init__(
        self, executor: Executor, reset: Callable[[Executor], None], tail: RecordingTail
    ) -> None:
        self._executor, self._reset, self._tail = executor, reset, tail
        self._state = WarmState(executor)
        self._slice_ticks = MIN_SLICE_TICKS
        self._tick_count = 0  # of the longest replay that has ended
        self._is_complete = False  # that replay had all the ticks

    def run(self, timeout: float) -> None:
        """Replay for up to `timeout` seconds. Emit no row, and end in the checkpoint's state."""
        executor, faults, start = self._executor, self._executor.faults, time.monotonic()
        executor.faults, reason = SilentFaultReporter(), "it has no usable ticks for them"
        # A replayed `add` or `remove` must not change the sources' subscriptions.
        observer, executor.membership_observer = executor.membership_observer, None
        try:
            self._replay_longest_tail(start + timeout)
        except TimeoutError:
            reason = f"its replay exceeded warm_up_timeout, {timeout:g} s"
        except Exception as error:  # a corrupt segment, or a node that fails on an old tick
            reason = f"its replay failed: {error!r}"
            if self._state.updates:
                logger.warning("older ticks of the recording are not used, because %s", reason)
        finally:
            self._state.restore()
            executor.faults, executor.membership_observer = faults, observer
        self._log_result(time.monotonic() - start, reason)

    def _replay_longest_tail(self, deadline: float) -> None:
        tick_limit = FIRST_TAIL_TICKS
        while True:
            for _ in range(1 + MAX_CORRECTIONS):
                start = time.monotonic()
                tick_count = self._replay(self._tail.read_entries(tick_limit), deadline)
                if self._state.collect():
                    break
            self._tick_count, self._is_complete = tick_count, tick_count < tick_limit
            now = time.monotonic()
            growth = min(TIME_MARGIN * (deadline - now) / (now - start), MAX_GROWTH)
            if self._is_complete or growth < MIN_GROWTH or not self._state.updates:
                return
            tick_limit = int(tick_limit * growth)

    def _replay(self, entries: Iterable[LogEntry], deadline: float) -> int:
        """Return the number of ticks since the last cold start."""
        router, tick_count = self._create_router(), 0
        for entry in entries:
            if isinstance(entry, Start) and entry.cold and router.state.origins:
                router, tick_count = self._create_router(), 0
            if isinstance(entry, Ticks):
                self._push_ticks(router, entry, deadline)
                tick_count += len(entry.batch)
            else:
                _check_deadline(deadline)
                router.apply(entry)
        return tick_count

    def _create_router(self) -> Router:
        executor = self._executor
        self._reset(executor)
        executor.drain()
        # The log has no entry for a member that was added before a run began.
        members = set(self._state.members) - self._tail.find_added_members()
        executor.change_members(sorted(members), [], is_strict=False)
        self._state.prepare_replay()
        return Router(executor)

    def _push_ticks(self, router: Router, entry: Ticks, deadline: float) -> None:
        batch = self._state.filter_ticks(self._executor.convert_ticks(entry.batch))
        while len(batch):
            _check_deadline(deadline)
            start = time.monotonic()
            ticks, batch = batch[: self._slice_ticks], batch[self._slice_ticks :]
            router.apply(Ticks(entry.source, ticks))
            if len(ticks) == self._slice_ticks and time.monotonic() - start < SLICE_SECONDS:
                self._slice_ticks *= 2

    def _log_result(self, seconds: float, failure_reason: str) -> None:
        change, updates = self._executor.change, self._state.updates
        if not updates:
            message = "the recording can't warm the new nodes or members, which start cold: %s"
            logger.warning(message, failure_reason, extra={"event": "warm_up_failed"})
            return
        format_list, parts = reprlib.Repr(maxlist=50, maxstring=200).repr, []
        if warm_labels := updates.keys() - change.new_members:
            nodes = self._executor.runners[0].nodes
            names = [repr(nodes[index].operator) for index in change.cold_nodes]
            total = self._state.partition_count - len(change.new_members)
            scope = f" in {len(warm_labels)} of {total} member(s)" * bool(self._state.members)
            parts.append(f"{len(names)} cold node(s){scope}: {format_list(names)}")
        if labels := sorted(updates.keys() & change.new_members):
            parts.append(f"{len(labels)} new member(s): {format_list(labels)}")
        logger.warning(
            "in %.1f s, %s %s ticks of the recording warmed %s",
            seconds,
            "all" if self._is_complete else "the last",
            f"{self._tick_count:,}",
            "; and ".join(parts),
            extra={"event": "warmed_up"},
        )


def _check_deadline(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise TimeoutError
