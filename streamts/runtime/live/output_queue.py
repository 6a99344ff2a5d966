"""The batches that wait for `async for batch in run`."""

import asyncio
import contextlib
import logging
import time
import weakref
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Self

import pyarrow as pa

logger = logging.getLogger("streamts")

MAX_BATCHES = 256
MAX_UNCLAIMED_BYTES = 64 << 20  # of rows that wait for iteration to begin
# Small batches have much overhead, so every MERGED_BATCHES are merged, up to MERGED_ROWS rows.
MERGED_BATCHES, MERGED_ROWS = 32, 4096
ITERATOR_TIMEOUT = 60.0  # seconds from the start, within which iteration is expected to begin
FULL_QUEUE_TIMEOUT = 10.0  # seconds for which a full queue waits for that


class OutputQueue:
    """With an iterator, a full queue blocks the run. Without one, its oldest rows are discarded."""

    def __init__(self, schema: pa.Schema) -> None:
        self.batches: deque[pa.RecordBatch] = deque()
        self.discarded_rows = 0
        self._schema = schema
        row_bytes = sum(8 * getattr(field.type, "list_size", 1) for field in schema)
        self._max_unclaimed_rows = MAX_UNCLAIMED_BYTES // row_bytes
        self._row_count = self._unmerged_count = 0
        self._deadline = time.monotonic() + ITERATOR_TIMEOUT
        self._has_backpressure = self._may_be_iterated = True
        self._is_closed = self._was_iterated = self._has_inherited = False
        self._current: list[pa.RecordBatch] = []  # returned, and perhaps not yet processed
        self._iterators: weakref.WeakSet[BatchIterator] = weakref.WeakSet()
        self._filled, self._changed = asyncio.Event(), asyncio.Event()

    def create_iterator(self, wait_for_end: Callable[[], Awaitable[None]]) -> BatchIterator:
        if self.discarded_rows:
            logger.warning("%d rows were discarded before iteration began", self.discarded_rows)
        self._iterators.add(iterator := BatchIterator(self, wait_for_end))
        self._was_iterated = True
        self._changed.set()
        return iterator

    async def put(self, batch: pa.RecordBatch) -> None:
        while self._has_backpressure and self._is_full():
            if not (self._iterators or self._is_iterator_expected()):
                self.discarded_rows += len(self._pop_batch())
                continue
            self._changed.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(FULL_QUEUE_TIMEOUT):
                    await self._changed.wait()
            if not (self._changed.is_set() or self._iterators):
                self._deadline = 0.0
        self._append_batch(batch)
        self._unmerged_count = 0 if self._iterators else self._unmerged_count + 1
        if self._may_be_iterated and MERGED_BATCHES <= self._unmerged_count <= len(self.batches):
            newest = [self.batches.pop() for _ in range(self._unmerged_count)]
            self.batches.append(pa.concat_batches(newest[::-1]))
            self._unmerged_count = int(len(self.batches[-1]) < MERGED_ROWS)

    async def get(self) -> pa.RecordBatch | None:
        self._current.clear()
        while not self.batches:
            if self._is_closed:
                return None
            self._filled.clear()
            await self._filled.wait()
        self._changed.set()
        self._current.append(self._pop_batch())
        return self._current[-1]

    def get_unread_batches(self) -> list[pa.RecordBatch]:
        """Return what a consumer would miss after a crash."""
        is_owed = self._was_iterated or self._is_iterator_expected()
        return [*self._current, *self.batches] if is_owed else []

    def transfer_batches(self, was_interrupted: bool) -> list[pa.RecordBatch]:
        """Remove and return the batches that the next run is to deliver."""
        if not (self._was_iterated or was_interrupted or self._has_inherited):
            return []
        if not was_interrupted:
            self._current.clear()
        if batches := self.get_unread_batches():
            self.batches.clear()
        return batches

    def inherit(self, batches: list[pa.RecordBatch]) -> None:
        """Queue the unread batches of the previous run. A column that they lack is null."""
        for batch in batches:
            fields = list(batch.schema)
            columns = [
                batch[field.name] if field in fields else pa.nulls(len(batch), field.type)
                for field in self._schema
            ]
            self._append_batch(pa.RecordBatch.from_arrays(columns, schema=self._schema))
            self._has_inherited = True

    def expect_no_iterator(self) -> None:
        self._may_be_iterated = False
        self._changed.set()

    def disable_backpressure(self) -> None:
        """The run is stopping, and must be able to finish its current batch of ticks."""
        self._has_backpressure = False
        self._changed.set()

    def close(self) -> None:
        self._is_closed = True
        self._filled.set()

    def _is_full(self) -> bool:
        if self._iterators or not self._may_be_iterated:
            return len(self.batches) >= MAX_BATCHES
        return self._row_count > self._max_unclaimed_rows

    def _is_iterator_expected(self) -> bool:
        return self._may_be_iterated and time.monotonic() < self._deadline

    def _append_batch(self, batch: pa.RecordBatch) -> None:
        self.batches.append(batch)
        self._row_count += len(batch)
        self._filled.set()

    def _pop_batch(self) -> pa.RecordBatch:
        self._row_count -= len(batch := self.batches.popleft())
        return batch


class BatchIterator:
    """Not an async generator, because after a `break` its finalizer would start a task."""

    def __init__(self, queue: OutputQueue, wait_for_end: Callable[[], Awaitable[None]]) -> None:
        self._queue, self._wait_for_end = queue, wait_for_end

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> pa.RecordBatch:
        if (batch := await self._queue.get()) is None:
            await self._wait_for_end()
            raise StopAsyncIteration
        return batch
