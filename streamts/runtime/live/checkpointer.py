"""Saves a live run periodically, and recovers it after a restart."""

import asyncio
import contextlib
import copy
import time
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from streamts.graph.base import GraphBase
from streamts.runtime.live.feed_monitor import FeedMonitor
from streamts.runtime.live.pipeline import INITIAL_SLICE_TICKS, MAX_SLICE_TICKS, Pipeline
from streamts.runtime.routing.log_entries import MembershipChange, Ticks
from streamts.runtime.storage.checkpoint_store import Checkpoint, CheckpointStore, StoredAlerts
from streamts.runtime.storage.write_ahead_log import group_entries
from streamts.runtime.threads import iterate_in_thread, run_in_dedicated_thread, run_in_thread


class Checkpointer:
    """A run that only records has one too, which syncs the log and rotates it when it is full."""

    def __init__(
        self, pipeline: Pipeline, monitor: FeedMonitor, store: CheckpointStore, interval: float
    ) -> None:
        self._monitor = monitor
        self.store, self._pipeline, self._interval = store, pipeline, interval
        self.count = 0
        self.saved_at: float | None = None
        self._deferred_changes: list[MembershipChange] = []
        self._final_unread: list[pa.RecordBatch] | None = None

    async def restore(self, graph: GraphBase) -> Checkpoint | None:
        """Lock the directories, and restore the graph if there is a checkpoint."""
        return await run_in_thread(self.store.open, graph)

    async def recover(self, saved: Checkpoint | None) -> None:
        """Replay the log since `saved`, if there is one, and start a new log."""
        # Defer `add` and `remove` until the replay ends, so that its ticks see the original keys.
        self._pipeline.executor.membership_listener = self._defer_change
        if saved:
            await self._replay_log(saved)
        await run_in_thread(self.store.start_log)

    async def start(self) -> None:
        """Apply the deferred changes, and save a checkpoint before the first live tick."""
        while self._deferred_changes:
            await self._pipeline.process(change := self._deferred_changes.pop(0))
            self.store.log.append(change)  # afterwards, so that an invalid change is never logged
        self._pipeline.executor.membership_listener = self._pipeline.change_members
        await self.save()

    def close(self) -> None:
        self._pipeline.executor.membership_listener = None
        self.store.close()

    async def save(self, is_final: bool = False) -> None:
        """Save a checkpoint. The calling task must hold the pipeline."""
        unread = self._pipeline.output_queue.get_unread_batches
        write_checkpoint = await self._capture(is_final)
        final_unread = unread() if is_final else None
        await run_in_dedicated_thread(write_checkpoint)
        self._final_unread = final_unread
        await self._confirm()

    async def save_periodically(self) -> None:
        """Ticks wait while the state is captured, and while it is written if a sink needs that."""
        pipeline, log_is_full = self._pipeline, self._pipeline.log_is_full
        while True:
            await run_in_dedicated_thread(self.store.retire_logs)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._interval):
                    await log_is_full.wait()
            await run_in_thread(self.store.log.sync)  # leaves little to sync during the pause
            async with pipeline:
                log_is_full.clear()
                if not pipeline.sinks.writes_before_confirm:
                    await self.save()
                    continue
                write_checkpoint = await self._capture(is_final=False)
            await run_in_dedicated_thread(write_checkpoint)
            del write_checkpoint  # frees the copy of the graph's state
            async with pipeline:
                await self._confirm()

    async def save_unread_rows(self, was_interrupted: bool) -> None:
        """When the block is left, update the final checkpoint with the rows read since it."""
        if self._final_unread is None or not self.store.checkpoint_directory:
            return
        unread = self._pipeline.output_queue.transfer_batches(was_interrupted)
        if list(map(id, unread)) != list(map(id, self._final_unread)):
            await run_in_dedicated_thread(self.store.replace_unread, _serialize_batches(unread))
        self._final_unread = None

    def _defer_change(
        self, added: Sequence[tuple[str, ...]], removed: Sequence[tuple[str, ...]]
    ) -> None:
        self._deferred_changes.append(MembershipChange([*added], [*removed]))

    async def _replay_log(self, saved: Checkpoint) -> None:
        pipeline, executor = self._pipeline, self._pipeline.executor
        pipeline.source_positions = saved.sources
        pipeline.router.resume(saved.router)
        self._monitor.inherit_alerts(saved.feed_alerts)
        pipeline.alert_log.restore(saved.alerts.recent, saved.alerts.unread_count)
        pipeline.sinks.alert_detector.restore(saved.alerts.active, saved.alerts.unverified_keys)
        pipeline.output_queue.inherit(
            list(pa.ipc.open_stream(saved.unread)) if saved.unread else []
        )
        # Entries are read in groups, because a switch of threads costs more than a small entry.
        groups = group_entries(self.store.read_entries_since(saved), MAX_SLICE_TICKS)
        async for entries in iterate_in_thread(groups):
            for entry in entries:
                if isinstance(entry, Ticks):
                    entry.batch = executor.convert_ticks(entry.batch)
                await pipeline.process(entry)

    async def _capture(self, is_final: bool) -> Callable[[], None]:
        """Return a blocking function that stores the run as it is now."""
        pipeline, executor, store = self._pipeline, self._pipeline.executor, self.store

        def capture_graph() -> Any:
            with pipeline.log_lock:  # the application may add or remove members at any time
                rows = pipeline.router.drain_rows()
                encode = executor.capture_snapshot() if store.checkpoint_directory else None
                return rows, store.mark_log_end(is_final), encode, executor.get_removed_members()

        rows, position, encode_graph, removed = await run_in_dedicated_thread(capture_graph)
        if rows is not None:
            await pipeline.emit(rows)
        if encode_graph is None:
            return lambda: store.save(None, position)
        # A tick of a keyed graph may now copy its partition, so slices take longer.
        pipeline.slice_ticks = min(pipeline.slice_ticks, 8 * INITIAL_SLICE_TICKS)
        mutable = pipeline.router.state, pipeline.source_positions, await pipeline.sinks.commit()
        owners = pipeline.router.state.owners  # has an item per key, and needs no deep copy
        memo = {id(owners): owners.copy()}
        router, sources, sinks = await run_in_thread(copy.deepcopy, mutable, memo)
        unread = pipeline.output_queue.get_unread_batches()
        faults, detector = self._monitor.get_uncleared_alerts(), pipeline.sinks.alert_detector
        active, unverified = detector.get_active_alerts(), detector.get_unverified_keys()
        alerts = StoredAlerts(*pipeline.alert_log.save(), active, unverified)

        def write_checkpoint() -> None:
            graph, rows = encode_graph(), _serialize_batches(unread)
            checkpoint = Checkpoint(graph, router, sources, sinks, rows, removed, faults, alerts)
            store.save(checkpoint, position)

        return write_checkpoint

    async def _confirm(self) -> None:
        if self.store.checkpoint_directory:
            self.count, self.saved_at = self.count + 1, time.monotonic()
            await self._pipeline.sinks.confirm()


def _serialize_batches(batches: list[pa.RecordBatch]) -> bytes:
    return b"".join(item.serialize() for item in [batches[0].schema, *batches]) if batches else b""
