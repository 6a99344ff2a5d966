"""The states of a graph, its lock, and the decorators that keep an executor's state consistent."""

import abc
import enum
import functools
import threading
from collections.abc import Callable
from typing import Any, Concatenate

from streamts.errors import GraphStateError
from streamts.graph.calendars.session_clock import SessionClock
from streamts.graph.engine.runner import PartitionRunner
from streamts.graph.rejected_ticks import ClockStep, FaultReporter, RejectedTick

type Faults = tuple[list[RejectedTick], list[ClockStep]]

MAX_UNDRAINED_BYTES = 4 << 30
REENTRANT_CALL = "a graph can't be used from inside one of its nodes, or while one of them runs"


class Lifecycle(enum.Enum):
    """Each value is the reason why the graph accepts no ticks."""

    OPEN = ""
    UNDRAINED = f"over {MAX_UNDRAINED_BYTES >> 30} GiB of rows wait in the graph: call drain()"
    CLOSED = "the graph is closed: build another, or restore a snapshot"
    FAILED = (
        "the graph has failed, because a node raised an exception or a call was interrupted: "
        "build another, or restore a snapshot"
    )


class Guarded(abc.ABC):
    """The base of `Executor`: its lock, its lifecycle, and the faults that a call reports."""

    def __init__(self, session_clock: SessionClock | None) -> None:
        self.session_clock = session_clock
        self.lifecycle = Lifecycle.OPEN
        self.faults = FaultReporter()
        self.lock = threading.Lock()
        self.active_threads: set[int] = set()
        self.runners: list[PartitionRunner] = []

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=threading.Lock())

    def require_open(self) -> None:
        if self.lifecycle is not Lifecycle.OPEN:
            raise GraphStateError(self.lifecycle.value)

    def require_usable(self) -> None:
        """Like `require_open`, for a call that adds no ticks, and so need not wait for `drain`."""
        if self.lifecycle is not Lifecycle.UNDRAINED:
            self.require_open()

    @abc.abstractmethod
    def lock_engine(self) -> bool:
        """Create the runners if there are none, and exclude `push`, which takes no lock.

        Return False if `finish_pushes` has no work.
        """

    @abc.abstractmethod
    def finish_pushes(self) -> None:
        """Do any work that `push` has deferred."""

    def unlock_engine(self) -> Faults | None:
        """Update the lifecycle, and return the faults to report, if there are any."""
        has_faults, batch_bytes = False, 0
        for runner in self.runners:
            batch_bytes += runner.batch_bytes
            if runner.has_failed:
                self.lifecycle, runner.has_failed = Lifecycle.FAILED, False
            if runner.rejected_ticks or runner.clock_steps:
                has_faults = True
        if batch_bytes > MAX_UNDRAINED_BYTES and self.lifecycle is Lifecycle.OPEN:
            self.lifecycle = Lifecycle.UNDRAINED
        return self._pop_faults() if has_faults else None

    def _pop_faults(self) -> Faults:
        ticks, steps = [], []
        for runner in self.runners:
            ticks += runner.rejected_ticks
            steps += runner.clock_steps
            runner.rejected_ticks, runner.clock_steps = [], []
        if self.session_clock:
            ticks = [*map(self.session_clock.convert_rejected_tick, ticks)]
        return ticks, steps


def require_no_reentry(executor: Guarded) -> None:
    if threading.get_ident() in executor.active_threads:
        raise GraphStateError(REENTRANT_CALL)


def exclusive[E: Guarded, **P, R](
    method: Callable[Concatenate[E, P], R],
) -> Callable[Concatenate[E, P], R]:
    """Run an executor's method under its lock, and call the user's listeners after releasing it."""

    @functools.wraps(method)
    def wrapper(self: E, /, *args: P.args, **kwargs: P.kwargs) -> R:
        thread, active_threads = threading.get_ident(), self.active_threads
        if thread in active_threads:
            raise GraphStateError(REENTRANT_CALL)
        with self.lock:
            has_deferred_work = self.lock_engine()
            try:
                active_threads.add(thread)
                if has_deferred_work and self.lifecycle is not Lifecycle.FAILED:
                    self.finish_pushes()
                result = method(self, *args, **kwargs)
            finally:
                try:
                    faults = self.unlock_engine()
                finally:
                    active_threads.discard(thread)
        if faults:
            self.faults.report(*faults)
        return result

    return wrapper


def fail_if_interrupted[E: Guarded, **P, R](
    method: Callable[Concatenate[E, P], R],
) -> Callable[Concatenate[E, P], R]:
    """Mark the graph as failed if a method that updates its state non-atomically is interrupted."""

    @functools.wraps(method)
    def wrapper(self: E, /, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return method(self, *args, **kwargs)
        except KeyboardInterrupt, SystemExit, MemoryError:
            self.lifecycle = Lifecycle.FAILED
            raise

    return wrapper
