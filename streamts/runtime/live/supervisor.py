"""The tasks of a live run: how they start, stop and fail."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from typing import Any

import pyarrow as pa

from streamts.graph.base import GraphBase
from streamts.runtime.live.checkpointer import Checkpointer
from streamts.runtime.live.feed_monitor import FeedMonitor
from streamts.runtime.live.pipeline import CANCELLED, Pipeline
from streamts.runtime.live.source_history import collect_history
from streamts.runtime.live.source_reader import SourceReader
from streamts.runtime.merged_source import MergedSource
from streamts.runtime.routing.log_entries import Start, Ticks
from streamts.runtime.sources import describe_sources
from streamts.runtime.storage.checkpoint_store import Checkpoint
from streamts.runtime.threads import iterate_in_thread, run_in_thread, wait_uncancellable

logger = logging.getLogger("streamts")

SHUTDOWN_TIMEOUT = 5.0  # seconds for the sinks to finish, when an exception leaves the block


class Supervisor:
    """Runs the main task, which starts and stops the workers. The first error stops them all."""

    def __init__(
        self,
        graph: GraphBase,
        pipeline: Pipeline,
        reader: SourceReader,
        monitor: FeedMonitor,
        checkpointer: Checkpointer | None,
        history: MergedSource | None,
    ) -> None:
        self._graph, self._pipeline, self._reader = graph, pipeline, reader
        self._monitor, self._checkpointer, self._history = monitor, checkpointer, history
        self._ready, self._stopping = asyncio.Event(), asyncio.Event()
        self._main_task: asyncio.Task[None] | None = None
        self._workers: list[asyncio.Task[None]] = []
        self._error: BaseException | None = None
        self._is_entered = self._was_error_raised = False
        self.servers = contextlib.AsyncExitStack()
        """Closed by `close`, after the main task has ended."""

    @property
    def is_running(self) -> bool:
        return self._ready.is_set() and not self._stopping.is_set()

    async def start(self) -> None:
        """Return once the run is ready. Raise the error if it fails before that."""
        if self._main_task:
            raise RuntimeError("a run can be entered only once: call graph.stream again")
        executor = self._pipeline.executor
        executor.begin_run()
        self._main_task = task = asyncio.create_task(
            self._supervise(self._run), name="streamts run"
        )
        task.add_done_callback(lambda _: setattr(executor, "is_running", False))
        try:
            await self._ready.wait()
        except asyncio.CancelledError:
            task.cancel()
            await wait_uncancellable([task])
            raise
        if task.done() and self._error:
            await self.wait_for_result()
        self._is_entered = True

    def stop(self) -> Awaitable[None]:
        main_task = self.require_started()
        self._begin_stopping()
        if asyncio.current_task() in (main_task, *self._workers):  # a sink can't await its own end
            return asyncio.gather()  # type: ignore[return-value]
        return asyncio.shield(main_task)

    async def close(self, is_interrupted: bool) -> None:
        """Stop, and wait for the end. `is_interrupted` is whether an exception leaves the block."""
        main_task = self.require_started()
        self.stop()
        try:
            await asyncio.wait([main_task], timeout=SHUTDOWN_TIMEOUT if is_interrupted else None)
        finally:
            main_task.cancel()
            async with self.servers:
                await wait_uncancellable([main_task])
                if self._checkpointer:
                    await self._checkpointer.save_unread_rows(is_interrupted)
        if not (is_interrupted or self._was_error_raised):
            await self.wait_for_result()

    def require_started(self) -> asyncio.Task[None]:
        """Return the main task, or raise if there is none yet."""
        if self._main_task is None:
            raise RuntimeError("the run hasn't started: use `async with graph.stream(...) as run`")
        return self._main_task

    async def wait_for_result(self) -> None:
        await asyncio.wait([self.require_started()])
        if self._error:
            self._was_error_raised = True
            raise self._error

    async def _supervise(self, function: Callable[..., Awaitable[None]], *args: Any) -> None:
        """Await `function(*args)`. If it fails, keep the first error and stop the run."""
        try:
            await function(*args)
        except Exception as error:
            if self._is_entered and error is not self._error:  # the caller may never await it
                logger.error("the run has failed: %r", error, extra={"event": "run_failed"})
            self._error = self._error or error
            self._begin_stopping()
        except asyncio.CancelledError:
            if not self._stopping.is_set():  # the run did not cancel it itself
                self._error = RuntimeError(CANCELLED)
                self._begin_stopping()
            raise

    def _begin_stopping(self) -> None:
        self._stopping.set()
        self._pipeline.output_queue.disable_backpressure()
        self._pipeline.sinks.release()

    def _start_worker(self, function: Callable[..., Awaitable[None]], *args: Any) -> None:
        name = f"streamts {function.__name__.lstrip('_')}"
        self._workers.append(asyncio.create_task(self._supervise(function, *args), name=name))

    async def _run(self) -> None:
        pipeline, checkpointer = self._pipeline, self._checkpointer
        async with contextlib.AsyncExitStack() as stack:
            for callback in self._ready.set, self._stopping.set, pipeline.output_queue.close:
                stack.callback(callback)
            stack.callback(pipeline.alert_log.close)
            if checkpointer:
                stack.callback(checkpointer.close)
            stack.enter_context(self._reader.subscriptions.listen_to_changes())
            await asyncio.to_thread(self._prepare)
            saved = await checkpointer.restore(self._graph) if checkpointer else None
            stack.callback(pipeline.executor.clear_local_time)
            stack.enter_context(self._monitor.listen_to_faults())
            stack.push_async_callback(pipeline.sinks.close)
            await pipeline.sinks.open(self._graph.schema, saved and saved.sinks)
            stack.push_async_callback(self._stop_workers)
            async with pipeline:
                await self._start_input(saved)
            self._ready.set()
            await self._stopping.wait()
            await self._reader.finish()
            async with pipeline:
                await self._stop_workers()
                await self._reader.subscriptions.flush_changes()
                await self._monitor.report_losses()
                await (checkpointer.save(is_final=True) if checkpointer else pipeline.flush())
            if checkpointer:
                await run_in_thread(checkpointer.store.retire_logs)

    def _prepare(self) -> None:
        self._graph.compile()
        self._reader.prepare_sources()
        if self._checkpointer and self._checkpointer.store.checkpoint_directory:
            self._pipeline.executor.capture_snapshot()  # raises if a node can't be saved
        pa.scalar(0.0)  # pyarrow's first conversion imports pandas, which would block the loop

    async def _start_input(self, saved: Checkpoint | None) -> None:
        pipeline, reader, checkpointer = self._pipeline, self._reader, self._checkpointer
        if saved and saved.log_number:
            self._ready.set()  # the replayed rows need their consumer
        if checkpointer:
            await checkpointer.recover(saved)
        is_cold = not saved and not self._graph.stats.ticks
        if is_cold:
            self._history = await collect_history(pipeline.executor, reader.sources, self._history)
        # Sources connect while the history is read, so that no tick falls between the two.
        for source_index in range(len(reader.sources)):
            self._start_worker(self._read_source, source_index)
        if self._history and is_cold:
            await run_in_thread(
                self._history.select_fields, pipeline.executor.builder.fields, False
            )
            await pipeline.submit(Start(describe_sources([self._history]), history=True, cold=True))
            async for batch in iterate_in_thread(self._history.batches()):
                await pipeline.submit(Ticks(0, batch))
            is_cold, self._history = False, None
        await pipeline.submit(Start(reader.origins, cold=is_cold))
        await pipeline.submit_local_time()
        if checkpointer:
            await checkpointer.start()
            self._start_worker(checkpointer.save_periodically)
        self._start_worker(self._monitor.check_periodically)
        self._start_worker(reader.subscriptions.follow_changes)

    async def _read_source(self, source_index: int) -> None:
        await self._reader.read_source(source_index)
        if self._pipeline.router.has_ended:
            self._stopping.set()

    async def _stop_workers(self) -> None:
        self._begin_stopping()
        for worker in self._workers:
            worker.cancel()
        await wait_uncancellable(self._workers)
        self._workers.clear()  # their tracebacks refer to this run, and would keep it alive
