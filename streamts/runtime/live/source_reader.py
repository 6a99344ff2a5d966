"""Reads a live run's sources, one task each, and submits their batches to the pipeline."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any, cast

import pyarrow as pa

from streamts.durations import SECOND
from streamts.graph.arrow.ticks import get_batches
from streamts.runtime.live.key_mismatch import KeyMismatchDetector
from streamts.runtime.live.pipeline import Pipeline
from streamts.runtime.live.subscription_sync import SubscriptionSync
from streamts.runtime.protocols import Source
from streamts.runtime.routing.log_entries import End, SourcePosition, Ticks
from streamts.runtime.sources import IterableSource, describe_sources
from streamts.runtime.threads import run_in_thread
from streamts.runtime.tick_fields import require_fields


class SourceReader:
    def __init__(self, pipeline: Pipeline, sources: Sequence[Source]) -> None:
        self.sources, self.origins = sources, describe_sources(sources)
        self._mismatch_detector = KeyMismatchDetector(pipeline.executor.input_keys, self.origins)
        self._pipeline = pipeline
        self._has_batch = [False] * len(sources)
        self._tasks: dict[int, asyncio.Task[Any]] = {}
        self._is_finishing = self._uses_receipt_time = False
        self.subscriptions = SubscriptionSync(pipeline, sources, self._has_batch)

    def prepare_sources(self) -> None:
        store = self._pipeline.store
        require_fields(
            self._pipeline.executor, self.sources, bool(store and store.record_directory)
        )
        if any(source.uses_receipt_time for source in self.sources):
            self._switch_to_receipt_time()
        for source in self.sources:
            source.is_only_source = len(self.sources) == 1
            source.prepare()

    def is_current(self, index: int) -> bool:
        """Return whether all that the source has received has been processed."""
        return self.sources[index].is_current and not self._has_batch[index]

    async def read_source(self, index: int) -> None:
        pipeline, source, name = self._pipeline, self.sources[index], self.origins[index].name
        if self._is_finishing:
            return
        self._tasks[index] = cast(asyncio.Task[Any], asyncio.current_task())
        is_durable = bool(pipeline.store and pipeline.store.checkpoint_directory)
        if name in pipeline.source_positions:
            source.resume(pipeline.source_positions[name])
        if is_durable:
            source.hold_acknowledgements()
            pipeline.source_positions[name] = source.position()  # such as a session's identifier
        batches = aiter(source)
        try:
            async for data in batches:
                self._has_batch[index] = True
                position = source.position() if is_durable else None
                async with pipeline:
                    await self._submit_batch(index, data, position)
                    if is_durable:
                        await self._acknowledge_batch(source)
                    if self.subscriptions.is_source_changed:
                        await self.subscriptions.log_subscriptions(index)
                self._has_batch[index] = False
                if self._is_finishing:
                    return
        finally:
            if hasattr(batches, "aclose"):
                await batches.aclose()
        self._has_batch[index] = True
        async with pipeline:
            await pipeline.submit(End(index))

    async def finish(self) -> None:
        """Stop reading. A batch that a source has already yielded is still processed."""
        self._is_finishing = True
        for index, task in self._tasks.items():
            if not self._has_batch[index]:
                task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks.values())
        self._tasks.clear()  # their tracebacks refer to this reader

    def _switch_to_receipt_time(self) -> None:
        """A lead between an exchange's clock and the local one would measure their offset."""
        self._uses_receipt_time = True
        for source in self.sources:
            source.prefer_receipt_time()

    async def _submit_batch(self, index: int, data: Any, position: Any) -> None:
        pipeline = self._pipeline
        ticks = pipeline.executor.convert_ticks(data)
        if not len(ticks):
            return
        batch = (
            ticks if isinstance(ticks, pa.RecordBatch) else pa.concat_batches(get_batches(ticks))
        )
        if self.subscriptions.removed_keys:
            batch = data = self.subscriptions.filter_ticks(batch)
            if not len(batch):
                await pipeline.submit(SourcePosition(index, position))
                return
        self._mismatch_detector.check_batch(index, batch)
        if self.sources[index].uses_receipt_time and not self._uses_receipt_time:
            self._switch_to_receipt_time()
        if assignment := pipeline.router.assign_new_keys(index, batch):
            await pipeline.submit(assignment)
        if pipeline.is_local_time_stale:
            await pipeline.submit_local_time()
        if isinstance(source := self.sources[index], IterableSource):
            source.stats.messages += 1
            source.stats.ticks += len(batch)
            source.stats.lag = (time.time_ns() - batch.column(0)[-1].value) / SECOND
        is_recorded = pipeline.store and pipeline.store.record_directory
        recorded = Ticks(index, _add_extra_columns(batch, data), position) if is_recorded else None
        await pipeline.submit(Ticks(index, batch, position), recorded)

    async def _acknowledge_batch(self, source: Source) -> None:
        if type(source).acknowledge is not Source.acknowledge:  # the sender will discard its copy
            assert self._pipeline.store
            await run_in_thread(self._pipeline.store.log.sync)
            source.acknowledge()


def _add_extra_columns(ticks: pa.RecordBatch, data: Any) -> pa.RecordBatch:
    """Return `ticks` with the other flat columns of `data`."""
    for field in data.schema if isinstance(data, pa.RecordBatch) else ():
        if field.name not in ticks.schema.names and not pa.types.is_nested(field.type):
            column = data[field.name]
            is_encoded = pa.types.is_dictionary(field.type)  # a log holds no dictionaries
            ticks = ticks.append_column(
                field.name, column.dictionary_decode() if is_encoded else column
            )
    return ticks
