"""The public interface of a live run, which executes in the caller's event loop."""

import functools
from collections.abc import AsyncIterator, Awaitable, Sequence
from typing import Self

import pyarrow as pa

from streamts.durations import SECOND
from streamts.graph.base import GraphBase, get_executor
from streamts.runtime.alerts.event import AlertEvent
from streamts.runtime.alerts.feed_alert import FeedAlert
from streamts.runtime.live.checkpointer import Checkpointer
from streamts.runtime.live.feed_monitor import FeedMonitor
from streamts.runtime.live.latest_values import LatestRow
from streamts.runtime.live.pipeline import Pipeline
from streamts.runtime.live.source_reader import SourceReader
from streamts.runtime.live.supervisor import Supervisor
from streamts.runtime.merged_source import MergedSource
from streamts.runtime.protocols import Source
from streamts.runtime.sinks import SinkGroup
from streamts.runtime.stats import RunStats, collect_stats
from streamts.runtime.storage.checkpoint_store import CheckpointStore
from streamts.runtime.threads import run_in_thread
lazy from streamts.runtime.live.metrics import Metrics


class Run:
    """A live run, from `graph.stream`. Enter it with ``async with``, and iterate or `wait`.

    Attributes
    ----------
    graph : Graph or KeyedGraph
        The graph that it runs.
    schema : pyarrow.Schema
        The schema of its batches.

    Notes
    -----
    Up to 64 MiB of rows wait for iteration to begin. Beyond that, or beyond 256 batches after
    `wait`, the oldest are discarded and counted in `stats.unread_rows`. Sinks get every row.

    Examples
    --------
    >>> import asyncio
    >>> import streamts as st
    >>> async def main():
    ...     graph = st.Graph()
    ...     graph.output(a=graph.input("a"))
    ...     async with graph.stream({"time": [1], "key": ["a"], "value": [2]}) as run:
    ...         return [batch["a"].to_pylist() async for batch in run]
    >>> asyncio.run(main())
    [[2.0]]
    """

    def __init__(
        self,
        graph: GraphBase,
        sources: Sequence[Source],
        sinks: SinkGroup,
        history: MergedSource | None,
        store: CheckpointStore | None,
        checkpoint_interval: int,
        time_slice: int,
    ) -> None:
        self.graph, self.schema = graph, graph.schema
        self._pipeline = pipeline = Pipeline(get_executor(graph), sinks, store, time_slice / SECOND)
        self._reader = SourceReader(pipeline, sources)
        self._monitor = monitor = FeedMonitor(pipeline, self._reader)
        interval = checkpoint_interval / SECOND
        self._checkpointer = Checkpointer(pipeline, monitor, store, interval) if store else None
        self._supervisor = Supervisor(
            graph, pipeline, self._reader, monitor, self._checkpointer, history
        )

    @property
    def latest(self) -> LatestRow:
        """Each column's last defined value, or None; for a keyed graph, such a dict for each key.

        The dict's `ages` has the seconds since each value, and `current` omits the stale values.
        Any thread may read it.
        """
        return self._pipeline.latest_values.read()

    @property
    def alerts(self) -> list[FeedAlert]:
        """The latest 1,000 feed alerts."""
        return list(self._monitor.recent_alerts)

    @property
    def recent_alerts(self) -> list[AlertEvent]:
        """The latest 1,000 alerts of operators and feeds, with those from before a restart."""
        return self._pipeline.alert_log.get_recent_alerts()

    @property
    def active_alerts(self) -> list[AlertEvent]:
        """The alerts that have fired and will be resolved, oldest first."""
        return self._pipeline.sinks.alert_detector.get_active_alerts()

    def iterate_alerts(self, only_new: bool = False) -> AsyncIterator[AlertEvent]:
        """Iterate over the alerts of operators and feeds, until the run ends.

        The run never waits for it: once it is 10,000 alerts behind, it skips the oldest.

        Parameters
        ----------
        only_new : bool, default False
            Whether to begin now, rather than with the first alert of this run, or those that the
            previous run's iterators did not read.
        """
        self._supervisor.require_started()
        self._pipeline.output_queue.expect_no_iterator()
        return self._pipeline.alert_log.create_iterator(only_new, self._supervisor.wait_for_result)

    @property
    def is_running(self) -> bool:
        """False once it is stopping, has ended or has failed."""
        return self._supervisor.is_running

    @property
    def stats(self) -> RunStats:
        """The counters of the graph, the sources and the sinks. Any thread may read them."""
        return collect_stats(self._pipeline, self._reader, self._monitor, self._checkpointer)

    @functools.cached_property
    def metrics(self) -> Metrics:
        """A Prometheus collector of `stats` and the outputs. Its `text()` is the page to serve."""
        return Metrics(lambda: self.stats, self._pipeline.latest_values)

    async def serve_metrics(self, port: int = 9464, host: str = "127.0.0.1") -> int:
        """Serve the metrics over HTTP until the block is left, and return the port.

        Parameters
        ----------
        port : int, default 9464
            The TCP port. With 0, the system chooses one.
        host : str, default "127.0.0.1"
            The address to listen on.
        """
        self._supervisor.require_started()

        def start_server() -> int:
            bound_port, stop_server = self.metrics.serve(port, host)
            self._supervisor.servers.push_async_callback(run_in_thread, stop_server)
            return bound_port

        return await run_in_thread(start_server)

    def __aiter__(self) -> AsyncIterator[pa.RecordBatch]:
        self._supervisor.require_started()
        return self._pipeline.output_queue.create_iterator(self._supervisor.wait_for_result)

    async def wait(self) -> None:
        """Wait until the sources end or the run is stopped. Raise the error if it fails."""
        self._supervisor.require_started()
        self._pipeline.output_queue.expect_no_iterator()
        await self._supervisor.wait_for_result()

    def stop(self) -> Awaitable[None]:
        """Finish the batches already received, checkpoint and close. Open bars stay open.

        It takes effect at once, so it can be a signal handler. Await it to wait for the end.
        """
        return self._supervisor.stop()

    async def __aenter__(self) -> Self:
        await self._supervisor.start()
        return self

    async def __aexit__(self, exception_type: object, *_: object) -> None:
        await self._supervisor.close(is_interrupted=exception_type is not None)
