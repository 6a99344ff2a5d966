"""The ticks of a partition's tick streams, until they enter the block in order of event time.

They wait until their bar closes. In a long queue they wait only for the watermark, and a full one
releases its oldest tick. Ticks from a sorted source bypass it.

The buffer holds a binary heap, then the unused rows that releases leave, and then a sorted FIFO.
No tick in the FIFO precedes one in the heap, so without the unused rows, both form a heap. A tick
that arrives nearly in order is inserted in the FIFO. Any other first merges the FIFO into the heap.
"""

import math
from typing import Any, Self

import numpy as np

from streamts.durations import MIN_TIMESTAMP, SECOND
from streamts.graph.engine.bar_grid import add_saturating
from streamts.graph.engine.candidates import Tick
from streamts.graph.engine.state import EngineContext, PartitionState
from streamts.kernels.arrays import IntMatrix, Ints, Vector
from streamts.kernels.buffer import Buffer, needs_resize, view_buffer_floats, view_buffer_words
from streamts.kernels.compiler.pointers import get_data_address, view_record
from streamts.kernels.jit import inline, jit_optsize, kernel
from streamts.kernels.record import Record, Saved

MAX_QUEUED_TICKS = 1_000_000
LONG_QUEUE_TICKS = 4096
MIN_CAPACITY = 8
RETAINED_CAPACITY = 512  # a buffer does not shrink below this, as bursts of such a size recur
MAX_INSERTION_DEPTH = 32  # the rows of the FIFO that one insertion may move
TIME, SEQUENCE, INPUT_INDEX, VALUE = range(4)  # the words of a queued tick, before its fields
TICK_COLUMNS = ("time", "bar_end", "input", "value")  # those of the block, before the fields
CLOCK_COLUMN, BAR_END_COLUMN, INPUT_COLUMN, VALUE_COLUMN = range(len(TICK_COLUMNS))


class TickQueue(Record):
    """It is the first of the nodes' states, in a graph that has a tick stream."""

    row_words: int
    count: int
    heap_count: int
    fifo_start: int  # its first row
    max_heap_time: int  # valid unless the heap is empty
    sequence: Saved[int]  # the number of ticks queued so far
    release_time: Saved[int]  # ticks up to this time wait no longer
    origin: Saved[int]  # the event time at which the nodes' clock reads 0
    clock: Saved[float]  # its last reading, in nanoseconds
    buffer: Buffer

    @classmethod
    def create(cls, field_count: int) -> Self:
        row_words = VALUE + 1 + field_count
        buffer = Buffer(required=MIN_CAPACITY * row_words)
        return cls(
            row_words=row_words, release_time=MIN_TIMESTAMP, origin=MIN_TIMESTAMP, buffer=buffer
        )

    def save(self) -> dict[str, Any]:
        """Store the ticks sorted, so that the result does not depend on the layout."""
        saved = super().save()
        rows = saved["buffer"]["contents"].reshape(-1, self.row_words)
        fifo = rows[self.fifo_start :]
        if heap_count := self.heap_count:
            fifo = np.vstack([_sort_rows(rows[:heap_count]), fifo])
        return saved | {"buffer": _encode_buffer(fifo)}

    def load(self, saved: dict[str, Any]) -> None:
        """Older snapshots store a heap."""
        super().load(saved)
        rows = self.buffer.contents.reshape(-1, self.row_words)
        rows[:] = _sort_rows(rows)
        self.count, self.heap_count, self.fifo_start = len(rows), 0, 0
        if self.buffer.required < self.buffer.used + self.row_words:
            raise ValueError("the tick queue has no capacity for another tick")


QUEUE_TYPE = TickQueue.compiled_type


def decode_ticks(saved: dict[str, Any], field_count: int) -> list[Tick]:
    """Return the ticks of a saved queue, in order of arrival."""
    rows = np.reshape(saved["buffer"]["contents"], (-1, VALUE + 1 + field_count))
    rows = rows[np.argsort(rows[:, SEQUENCE])]
    pairs = zip(rows.tolist(), rows.view(float)[:, VALUE:].tolist(), strict=True)
    return [Tick(row[TIME], row[INPUT_INDEX], 0, x, tuple(fields)) for row, (x, *fields) in pairs]


def encode_ticks(ticks: list[Tick], field_count: int) -> dict[str, Any]:
    """Return the entries of a saved queue that hold `ticks`."""
    rows = np.empty((len(ticks), VALUE + 1 + field_count), np.int64)
    for sequence, tick in enumerate(sorted(ticks, key=lambda tick: tick.time)):
        rows[sequence, :VALUE] = tick.time, sequence, tick.input_index
        rows.view(float)[sequence, VALUE:] = tick.value, *tick.fields
    return {"sequence": len(ticks), "buffer": _encode_buffer(rows)}


def _encode_buffer(rows: IntMatrix) -> dict[str, Any]:
    return {"required": rows.size + MIN_CAPACITY * rows.shape[1], "contents": rows.ravel()}


def _sort_rows(rows: IntMatrix) -> IntMatrix:
    return rows[np.lexsort((rows[:, SEQUENCE], rows[:, TIME]))]


@inline
def get_queue(state: PartitionState) -> TickQueue:
    return view_record(QUEUE_TYPE, get_data_address(state.node_states))


@inline
def has_tick_streams(context: EngineContext) -> bool:
    return context.is_tick_input.size > 0


@inline
def get_oldest_time(queue: TickQueue) -> int:
    return _get_time(queue, 0 if queue.heap_count else queue.fifo_start)


@kernel
def enqueue_tick(
    context: EngineContext, queue: TickQueue, time: int, input_index: int, value: float
) -> None:
    """Add a tick, whose fields are `context.tick_fields`."""
    is_in_order = _can_insert_in_fifo(queue, time)
    row = _open_fifo_row(queue, time) if is_in_order else _open_heap_row(queue, time)
    buffer, size = queue.buffer, queue.row_words
    words, values, start = view_buffer_words(buffer), view_buffer_floats(buffer), row * size
    words[start + TIME], words[start + SEQUENCE] = time, queue.sequence
    words[start + INPUT_INDEX], values[start + VALUE] = input_index, value
    for i, field in enumerate(context.tick_fields):
        values[start + VALUE + 1 + i] = field
    queue.sequence, queue.count = queue.sequence + 1, queue.count + 1
    buffer.used += size
    buffer.required = max(buffer.required, buffer.used + size)
    context.needs_resize |= needs_resize(buffer)


@kernel
def release_oldest_tick(context: EngineContext, queue: TickQueue) -> None:
    buffer, size = queue.buffer, queue.row_words
    start = 0 if queue.heap_count else queue.fifo_start * size
    words, values = view_buffer_words(buffer)[start:], view_buffer_floats(buffer)[start:]
    fields = values[VALUE + 1 : size]
    append_tick(context, queue, words[TIME], words[INPUT_INDEX], values[VALUE], fields)
    if queue.heap_count:
        _pop_heap(queue)
    else:
        queue.fifo_start += 1
    queue.count -= 1
    if queue.fifo_start - queue.heap_count > queue.count:
        _remove_unused_rows(queue)


@inline
def append_tick(
    context: EngineContext,
    queue: TickQueue,
    time: int,
    input_index: int,
    value: float,
    fields: Vector,
) -> None:
    columns, row = context.tick_columns, _append_time(context, queue, time)
    columns[BAR_END_COLUMN, row], columns[INPUT_COLUMN, row] = math.nan, input_index
    columns[VALUE_COLUMN, row] = value
    for i in range(fields.size):
        columns[np.uint64(VALUE_COLUMN + 1 + i), row] = fields[np.uint64(i)]


@inline
def append_bar_end(context: EngineContext, queue: TickQueue, time: int) -> None:
    columns, row = context.tick_columns, _append_time(context, queue, time)
    columns[BAR_END_COLUMN, row] = 1.0
    for column in range(INPUT_COLUMN, len(columns)):
        columns[np.uint64(column), row] = math.nan
    # The buffer shrinks slowly, so that it is not reallocated in every bar.
    buffer, required = queue.buffer, queue.buffer.required
    minimum = buffer.used + RETAINED_CAPACITY * queue.row_words
    buffer.required = min(required, max(required - (required >> 4), minimum))


@jit_optsize
def restart_clock(queue: TickQueue, time: int) -> None:
    """Let event time step back to `time`. The nodes see a gap as long as the step."""
    if queue.origin != MIN_TIMESTAMP:
        step = max(add_saturating(queue.origin + int(queue.clock), -time), 0)
        queue.origin = add_saturating(add_saturating(queue.origin, -step), -step)
    queue.release_time = MIN_TIMESTAMP


@inline
def _append_time(context: EngineContext, queue: TickQueue, time: int) -> np.uint64:
    if queue.origin == MIN_TIMESTAMP:
        queue.origin = time // SECOND * SECOND
    row = np.uint64(context.tick_rows)
    queue.clock = max(queue.clock, float(add_saturating(time, -queue.origin)))
    context.tick_columns[CLOCK_COLUMN, row] = queue.clock
    context.tick_rows += 1
    return row


@inline
def _get_time(queue: TickQueue, row: int) -> int:
    return view_buffer_words(queue.buffer)[np.uint64(row * queue.row_words + TIME)]


@inline
def _get_fifo_end(queue: TickQueue) -> int:
    return queue.fifo_start + queue.count - queue.heap_count


@inline
def _can_insert_in_fifo(queue: TickQueue, time: int) -> bool:
    row = _get_fifo_end(queue) - MAX_INSERTION_DEPTH - 1
    if row >= queue.fifo_start:
        return time >= _get_time(queue, row)
    return queue.heap_count == 0 or time >= queue.max_heap_time


@inline
def _open_fifo_row(queue: TickQueue, time: int) -> int:
    """Move the ticks that are later than `time`, and return the row before them."""
    row = _get_fifo_end(queue)
    while row > queue.fifo_start and _get_time(queue, row - 1) > time:
        _move_tick(queue, row - 1, row)
        row -= 1
    return row


@inline
def _open_heap_row(queue: TickQueue, time: int) -> int:
    """Merge the FIFO into the heap, and return the row at which `time` keeps the heap's order."""
    _remove_unused_rows(queue)
    row = queue.count
    if row > queue.heap_count:
        queue.max_heap_time = _get_time(queue, row - 1)
    queue.heap_count = queue.fifo_start = row + 1
    while row and _get_time(queue, (row - 1) >> 1) > time:
        _move_tick(queue, (row - 1) >> 1, row)
        row = (row - 1) >> 1
    return row


@inline
def _pop_heap(queue: TickQueue) -> None:
    words, size = view_buffer_words(queue.buffer), queue.row_words
    row, last = 0, queue.heap_count - 1
    while 2 * row + 1 < last:
        child = 2 * row + 1
        child += _precedes(words, (child + 1) * size, child * size)  # that sibling may be `last`
        if child == last or _precedes(words, last * size, child * size):
            break
        _move_tick(queue, child, row)
        row = child
    _move_tick(queue, last, row)
    queue.heap_count = last


@kernel
def _remove_unused_rows(queue: TickQueue) -> None:
    unused_count = queue.fifo_start - queue.heap_count
    if unused_count:
        for row in range(queue.heap_count, queue.count):
            _move_tick(queue, row + unused_count, row)
        queue.fifo_start, queue.buffer.used = queue.heap_count, queue.count * queue.row_words


@inline
def _precedes(words: Ints, first: int, second: int) -> bool:
    """Compare the ticks that start at these words."""
    time, other_time = words[np.uint64(first + TIME)], words[np.uint64(second + TIME)]
    is_older = words[np.uint64(first + SEQUENCE)] < words[np.uint64(second + SEQUENCE)]
    return (time < other_time) | ((time == other_time) & is_older)


@inline
def _move_tick(queue: TickQueue, source: int, target: int) -> None:
    words, size = view_buffer_words(queue.buffer), queue.row_words
    for i in range(size):
        words[np.uint64(target * size + i)] = words[np.uint64(source * size + i)]
