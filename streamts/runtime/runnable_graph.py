"""The abstract base class of `Graph` and `KeyedGraph`, which adds `run` and `stream`."""

import inspect
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamts.durations import SECOND, Duration, format_duration, parse_duration
from streamts.errors import ArgumentError, GraphStateError
from streamts.graph.arrow.series import separate_series
from streamts.graph.base import GraphBase
from streamts.graph.guards import Lifecycle
from streamts.graph.lifecycle import Executor
from streamts.runtime.batch_run import run_batch
from streamts.runtime.merged_source import MergedSource, is_finite
from streamts.runtime.run import Run
from streamts.runtime.sinks import SinkGroup
from streamts.runtime.sources import as_list, as_sources
from streamts.runtime.storage.checkpoint_store import CheckpointStore, Directory
from streamts.runtime.storage.recording import Recording
from streamts.runtime.storage.retention import Retention

MAX_NAMES_IN_REPR = 6


class RunnableGraph(GraphBase):
    _reset: Callable[[Executor], None] | None = None

    def run(self, *sources: Any, sinks: Any = None, keep: bool = True) -> pa.Table:
        """Process finite input to its end. A further call starts from the same state again.

        Parameters
        ----------
        *sources : table, pandas Series, FiniteSource or path
            Tables of ticks, finite sources, or the directory of a recording. They are merged by
            time, so no tick is late.
        sinks : Sink, async function of a batch, or list of them, optional
            They receive the rows.
        keep : bool, default True
            Whether to return the rows. If not, memory stays bounded for input of any length.

        Returns
        -------
        pyarrow.Table
            The rows, or an empty table if not `keep`.

        Notes
        -----
        On equal timestamps, the earlier source goes first. It can be called while an event loop is
        running, as in a notebook; the sinks then run on their own loop in a thread.

        A Series' key is its name. In a graph with one input it is that input's key, unless several
        Series have different names and one is an input. Series and wide tables' columns with one
        key are parts of one series, so they must not overlap in time.
        """
        self._executor.begin_run()
        try:
            opened = _open_sources(self._executor, sources)
            return self._run_from_start(opened, SinkGroup(sinks), keep)
        finally:
            self._executor.is_running = False

    def stream(
        self,
        *sources: Any,
        sinks: Any = None,
        checkpoint: Directory | None = None,
        history: Any = None,
        record: Directory | None = None,
        checkpoint_every: Duration = "10s",
        turn: Duration = "1ms",
        record_max_age: Duration | None = None,
        record_max_size: int | str | None = None,
        warm_up_timeout: Duration = "10s",
    ) -> Run:
        """Run in the caller's event loop, as ``async with graph.stream(source) as run``.

        Parameters
        ----------
        *sources : Source, async iterable of tick batches, or finite input as for `run`
            From 1 to 64 sources.
        sinks : Sink, async function of a batch, or list of them, optional
            They receive the rows and the feed alerts.
        checkpoint : path, optional
            A directory in which the state survives restarts.
        history : finite input, or list of it, optional
            It warms up a graph that has seen no tick. Its rows are not emitted.
        record : path, optional
            A directory for the raw ticks.
        checkpoint_every : duration, default "10s"
            The interval between checkpoints.
        turn : duration, default "1ms"
            The approximate time slice for which the analysis blocks the event loop.
        record_max_age : duration, optional
            The age at which a segment of the recording is deleted.
        record_max_size : int or str, optional
            The size, in bytes or as "10GB", above which the oldest segments are deleted.
        warm_up_timeout : duration, default "10s"
            The time limit for replaying the recording into the nodes that the checkpoint lacks,
            because the graph has changed. With 0 they start cold.

        Returns
        -------
        Run
            An async context manager, and an async iterable of record batches.

        Notes
        -----
        Finite sources are merged by time and count as one source. Each key must come from one live
        source. A checkpoint is also stored after every 32 MiB of log. With hundreds of pairs, a
        `turn` of "30ms" processes backlogs several times as fast.

        A live tick is dropped and counted in `stats.overlap` if `history` has it, or if it is up to
        10 minutes older than its key's last tick there. An older one moves the graph back to the
        live timestamps. The history's last bar is emitted only if a live tick falls in it.
        `history` cannot be the `record` directory.

        Retention limits are applied after each checkpoint. The log and the newest segment are never
        deleted, so the recording can exceed `record_max_size` by the growth between checkpoints.
        """
        executor = self._executor
        history_sources = _open_sources(executor, as_list(history))
        if not all(map(is_finite, history_sources)):
            raise TypeError("history must be finite: a table of ticks, a File or a recording")
        recordings = [s.path.resolve() for s in history_sources if isinstance(s, Recording)]
        if record is not None and Path(record).resolve() in recordings:
            raise ValueError(
                "history is recorded too, so it can't come from the directory that record names: "
                "use checkpoint= to continue from the last run"
            )
        retention = Retention.parse(record_max_age, record_max_size)
        if retention and record is None:
            name = "record_max_size" if record_max_age is None else "record_max_age"
            limit = record_max_age or record_max_size
            raise ArgumentError(name, "omitted unless the ticks are recorded", limit)
        timeout = parse_duration("warm_up_timeout", warm_up_timeout, 0) / SECOND
        is_stored = checkpoint is not None or record is not None
        return Run(
            self,
            as_sources(executor, _open_sources(executor, sources)),
            SinkGroup(sinks),
            MergedSource(executor, history_sources) if history_sources else None,
            CheckpointStore(checkpoint, record, retention, timeout) if is_stored else None,
            parse_duration("checkpoint_every", checkpoint_every),
            parse_duration("turn", turn),
        )

    def _run_from_start(self, sources: Sequence[Any], sinks: SinkGroup, keep: bool) -> pa.Table:
        executor = self._executor
        if self._reset is None or executor.lifecycle is Lifecycle.OPEN:
            executor.require_open()
            self._reset = executor.capture_reset()
        else:
            self._rewind(self._reset)
        try:
            return run_batch(executor, sources, sinks, keep)
        except BaseException:
            if executor.lifecycle is Lifecycle.OPEN:  # interrupted, or the input is invalid
                try:
                    self._rewind(self._reset)
                except GraphStateError:  # a node has no snapshot
                    if executor.get_stats().ticks:
                        executor.lifecycle = Lifecycle.FAILED
            raise

    def _rewind(self, reset: Callable[[Executor], None]) -> None:
        """Return to the state before the last `run`, and discard what remains of that run."""
        executor = self._executor
        reset(executor)
        executor.drain()
        executor.faults.recent_ticks.clear()

    def _describe(self, **lists: Sequence[str]) -> str:
        parts = [f"every={format_duration(self.every)!r}" if self.every else "every=None"]
        for name, items in {**lists, "outputs": list(self._executor.builder.columns)}.items():
            hidden_count = len(items) - MAX_NAMES_IN_REPR
            shown = [
                *map(repr, items[:MAX_NAMES_IN_REPR]),
                *[f"+{hidden_count}"] * (hidden_count > 0),
            ]
            parts.append(f"{name}=[{', '.join(shown)}]")
        return f"<{type(self).__name__} {' '.join(parts)}, {self._executor.lifecycle.name.lower()}>"


def _open_sources(executor: Executor, sources: Sequence[Any]) -> list[Any]:
    for source in sources:
        if isinstance(source, str) and "://" in source:  # not quoted, as it may hold a secret
            raise TypeError("sources can't be URLs: pass the URL to connectors.WebSocket or MQTT")
        if isinstance(source, list | tuple):
            raise TypeError("sources must be separate arguments, got a list; pass *sources instead")
        if inspect.isroutine(source) or inspect.isclass(source):
            raise TypeError(
                f"sources must be Source objects or async iterables, got the callable "
                f"{source.__name__}; pass {source.__name__}() instead"
            )
    opened = [Recording(s) if isinstance(s, str | os.PathLike) else s for s in sources]
    return separate_series(opened, executor.input_keys, executor.builder.tz)
