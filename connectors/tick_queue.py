"""The bounded queue between the task that reads a socket and the consumer of the source."""

import asyncio
from collections import deque
from collections.abc import Coroutine, Iterator
from enum import StrEnum
from typing import Any, Literal, NamedTuple, Self

from streamts.operators.arguments import validate_choice, validate_integer

type Overflow = Literal["block", "drop_oldest"]
DEFAULT_CAPACITY = 65_536
MAX_BATCH_SIZE = 4_096  # ticks; processing a larger batch would block the event loop for too long


class OverflowPolicy(StrEnum):
    BLOCK = "block"
    DROP_OLDEST = "drop_oldest"


class QueueLimits(NamedTuple):
    capacity: int
    overflow: OverflowPolicy


def validate_queue_limits(capacity: int, overflow: Overflow) -> QueueLimits:
    """Validate a source's `capacity` and `overflow`. Its queue is created only on iteration."""
    policy = validate_choice("overflow", overflow, [policy.value for policy in OverflowPolicy])
    return QueueLimits(validate_integer("capacity", capacity), OverflowPolicy(policy))


class TickQueue[Chunk]:
    """A queue of chunks of ticks, for one producer and one consumer, bounded by tick count.

    With `is_sliceable`, chunks are sequences of ticks, and are sliced to meet the capacity and
    `MAX_BATCH_SIZE` exactly. Otherwise chunks are atomic, and one chunk may exceed either limit.
    Iteration yields the list of queued chunks, up to `MAX_BATCH_SIZE` ticks at a time.
    """

    def __init__(self, limits: QueueLimits, *, is_sliceable: bool) -> None:
        self.capacity, self._is_sliceable = limits.capacity, is_sliceable
        self._is_blocking = limits.overflow is OverflowPolicy.BLOCK
        self._entries: deque[tuple[Any, int]] = deque()  # each chunk with its size
        self._size = 0
        self._not_empty, self._not_full = asyncio.Event(), asyncio.Event()
        self._producer: asyncio.Task[None] | None = None
        self._is_closed = False
        self._error: BaseException | None = None
        self.is_blocked = False
        """Whether the producer is waiting in `put_chunk`."""

    def __len__(self) -> int:
        return self._size

    @property
    def should_pause(self) -> bool:
        """Whether a producer that calls `append_chunk` must stop until ticks are consumed."""
        return self._is_blocking and self._size >= self.capacity

    @property
    def has_producer(self) -> bool:
        return self._producer is not None and not self._is_closed

    def iterate_chunks(self) -> Iterator[Chunk]:
        """Yield the queued chunks, oldest first, without removing them."""
        return (chunk for chunk, _ in self._entries)

    def start_producer(self, producer: Coroutine[Any, Any, None], name: str) -> None:
        """Run `producer` as a task. Its return or exception follows the last queued tick."""
        self._producer = asyncio.create_task(producer, name=f"streamts {name}")
        self._producer.add_done_callback(self._handle_producer_exit)

    async def stop_producer(self) -> None:
        # Drop the reference first: the task's traceback refers to this queue, which makes a cycle.
        producer, self._producer = self._producer, None
        if producer is not None:
            producer.cancel()
            await asyncio.wait([producer])

    def append_chunk(self, chunk: Chunk, size: int) -> list[Chunk]:
        """Append `chunk`, of `size` ticks, without waiting. Return the chunks that were dropped."""
        if size:
            self._entries.append((chunk, size))
            self._size += size
            self._not_empty.set()
        if self._is_blocking or (excess := self._size - self.capacity) <= 0:
            return []
        # The newest atomic chunk is kept, even if it alone exceeds the capacity.
        return self._pop_chunks(excess if self._is_sliceable else min(excess, self._size - size))

    async def put_chunk(self, chunk: Any) -> list[Chunk]:
        """Append a sliceable `chunk` as capacity allows. Return the chunks that were dropped."""
        while self._is_blocking and len(chunk) > (free := self.capacity - self._size):
            self.append_chunk(chunk[:free], free)
            chunk = chunk[free:]
            self._not_full.clear()
            self.is_blocked = True
            await self._not_full.wait()
            self.is_blocked = False
        return self.append_chunk(chunk, len(chunk))

    def pop_available(self, max_count: int) -> list[Chunk]:
        """Remove up to `max_count` ticks, without waiting."""
        if chunks := self._pop_chunks(min(self._size, max_count)):
            self._not_full.set()
        return chunks

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> list[Chunk]:
        while not self._size:
            if self._is_closed:
                raise self._error or StopAsyncIteration
            self._not_empty.clear()
            await self._not_empty.wait()
        self._not_full.set()
        return self._pop_chunks(min(self._size, MAX_BATCH_SIZE))

    def _handle_producer_exit(self, producer: asyncio.Task[None]) -> None:
        self._is_closed = True
        self._error = asyncio.CancelledError() if producer.cancelled() else producer.exception()
        self._not_empty.set()

    def _pop_chunks(self, tick_count: int) -> list[Chunk]:
        """Remove the oldest `tick_count` ticks, rounded up to a chunk if chunks are atomic."""
        chunks = []
        while tick_count > 0:
            chunk, size = self._entries.popleft()
            if self._is_sliceable and size > tick_count:
                self._entries.appendleft((chunk[tick_count:], size - tick_count))
                chunk, size = chunk[:tick_count], tick_count
            chunks.append(chunk)
            tick_count -= size
            self._size -= size
        return chunks
