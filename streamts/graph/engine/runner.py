"""Calls the compiled loop for one thread, and does whatever it stops for."""

import contextlib
import functools
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamts.graph.arrow.key_table import KeyTable
from streamts.graph.builder import GraphBuilder
from streamts.graph.engine.candidates import Tick
from streamts.graph.engine.commands import Command, reserve_row, run_command
from streamts.graph.engine.partition import Partition
from streamts.graph.engine.planner import OUTPUT_ROWS, Planner
from streamts.graph.engine.state import EngineContext, PartitionState, ReturnReason
from streamts.graph.engine.tick_loop import DONE
from streamts.graph.engine.timeline import TimelineResolver
from streamts.graph.engine.watermark import ENDED
from streamts.graph.rejected_ticks import ClockStep, RejectedTick
from streamts.kernels.arrays import Ints
from streamts.operators.driver import BLOCK_ROWS

logger = logging.getLogger("streamts")

HAS_CLOSED_EARLY = EngineContext.record_fields["has_closed_early"].index


class PartitionRunner:
    """The nodes' operators are views into `state`: see `mount`."""

    def __init__(self, builder: GraphBuilder, max_open_bars: int, is_keyed: bool = False) -> None:
        self.planner = planner = Planner(builder, max_open_bars, is_keyed)
        self.context, self.nodes, offsets = planner.context, planner.nodes, planner.state_offsets
        self.input_count, self.settings = len(builder.inputs), self.context.settings
        self.state = PartitionState.create(self.input_count, self.settings, offsets[-1])
        for node, start, end in zip(self.nodes, offsets, offsets[1:], strict=False):
            node.operator.move_state(self.state.node_states[start:end])
        self.tick_queue, self.buffer_offsets = planner.tick_queue, planner.buffer_offsets
        if self.tick_queue:
            self.tick_queue.move_to(self.state.node_states[: offsets[0]])
        self.labels: KeyTable | None = None
        """In a keyed graph, the label of each partition, by its index."""
        self.local_time: int | None = None
        self.has_failed = False
        self.diverting_partitions: dict[Partition, None] = {}
        """Those that have a candidate timeline, as an ordered set."""
        self.batches: list[pa.RecordBatch] = []
        self.batch_bytes = self.flushed_rows = 0
        self.rejected_ticks: list[RejectedTick] = []
        self.clock_steps: list[ClockStep] = []
        self._has_logged_early_closing = False

    @contextlib.contextmanager
    def mount(self, partition: Partition, is_read_only: bool = False) -> Iterator[None]:
        """Within the block, the nodes' operators have the state of `partition`."""
        if partition.state is self.state:
            yield
            return
        self.state.node_states = partition.state.node_states
        yield
        if not is_read_only:
            partition.state.node_states = self.state.node_states

    def run_command(
        self,
        partitions: Sequence[Partition],
        command: Command,
        index: int = 0,
        time: int = 0,
        value: float = 0.0,
    ) -> None:
        self._run_command(partitions, _get_addresses(partitions), command, index, time, value)

    def _run_command(
        self,
        partitions: Sequence[Partition],
        addresses: Ints,
        command: Command,
        index: int = 0,
        time: int = 0,
        value: float = 0.0,
    ) -> None:
        """`addresses` are those of `partitions`. Listing them takes longer than most commands."""
        run: Any = run_command.entry
        while (stop := run(self.context.address, addresses, command, index, time, value)) != DONE:
            self.resume(partitions[len(partitions) - addresses.size + stop])
            addresses = addresses[stop + 1 :]

    def resume(self, partition: Partition) -> None:
        """Handle a stop of the loop in `partition`, and run all the bars that have closed."""
        addresses, diverted = _get_addresses([partition]), self._handle_stop(partition)
        while run_command.entry(self.context, addresses, Command.RESUME.value, 0, 0, 0.0) != DONE:
            self._handle_stop(partition)
        if diverted:
            self.resolve_ticks(partition, diverted)

    def resolve_ticks(self, partition: Partition, ticks: Sequence[Tick]) -> None:
        with self._open_resolver(partition) as resolver:
            for tick in ticks:
                resolver.process_tick(tick)

    def resolve_expired(self, partition: Partition) -> None:
        with self._open_resolver(partition) as resolver:
            resolver.resolve_expired()

    def resolve_pending(self, partition: Partition, source: int | None, duration: int) -> None:
        """Decide on the pending ticks of a source, or of all, that is idle for `duration`."""
        # With a local clock, they time out by themselves.
        if partition.candidates and (duration == ENDED or self.local_time is None):
            with self._open_resolver(partition) as resolver:
                for feed in list(partition.candidates):
                    if source in (None, feed[0]):
                        resolver.resolve_now(feed, is_final=duration == ENDED)

    def finish_partitions(self, partitions: Sequence[Partition]) -> None:
        """Decide on their pending ticks, close all their bars, and flush their events."""
        for partition in partitions:
            if partition.candidates:
                self.resolve_pending(partition, None, ENDED)
        self.run_command(partitions, Command.CLOSE_ALL)
        if any(node.operator.has_events for node in self.nodes):
            for partition in partitions:
                self._flush_events(partition)

    def _flush_events(self, partition: Partition) -> None:
        """Add one row, for the bar after the last, if an output's event is still pending."""
        try:
            with self.mount(partition):
                results = {
                    n: n.operator.flush_pending() for n in self.nodes if n.operator.has_events
                }
        except Exception:
            self.has_failed = True
            raise
        fired = {node: result for node, result in results.items() if result.fired}
        outputs = [stream.origin for stream in self.planner.outputs]
        if any(stream.source in fired for stream in outputs):
            values = [getattr(fired.get(s.source), s.field.name, np.nan) for s in outputs]
            time = reserve_row(self.context, partition.state)
            self.planner.append_row(time, values, partition.state.index)
            self._handle_stop(partition)

    def flush_output(self) -> None:
        """Move the rows in the output buffer to `batches`."""
        words = self.planner.context_words
        if rows := words[OUTPUT_ROWS]:
            self.flushed_rows += rows
            self.batch_bytes += rows * self.planner.row_bytes
            self.batches.append(self.planner.pop_batch(self.labels))
        if words[HAS_CLOSED_EARLY] and not self._has_logged_early_closing:
            self._has_logged_early_closing = True
            logger.warning(
                "over %d bars are open, so the oldest are closed early, and ticks for them "
                "will be late: a source is far behind, or `lateness` is too long",
                self.context.max_open_bars,
            )

    def discard_partial_work(self) -> None:
        """Clear what an interrupted call has left in the context, before a restore."""
        context = self.context
        context.block_rows = context.tick_rows = context.returned_count = context.failed_step = 0

    def update_diverting(self, partition: Partition) -> None:
        partition.state.is_diverting = bool(partition.candidates)
        if partition.candidates:
            self.diverting_partitions[partition] = None
        else:
            self.diverting_partitions.pop(partition, None)

    def _handle_stop(self, partition: Partition) -> list[Tick]:
        """Raise a node's exception, or free the buffers. Return the ticks that were diverted."""
        context, state = self.context, partition.state
        if context.failed_step:
            step, context.failed_step, context.returned_count = context.failed_step - 1, 0, 0
            self.has_failed = True
            self.planner.nodes_by_step[step].operator.raise_failure()
        if context.output_rows + BLOCK_ROWS > context.output_capacity:
            self.flush_output()
        if 2 * (state.tail - state.head) >= state.capacity:
            partition.set_open_bars(partition.open_bars)
        if context.needs_resize:
            self._resize_buffers(partition)
        count, context.returned_count = context.returned_count, 0
        if not count:
            return []
        diverted, values = [], context.returned_values[:count].tolist()
        ticks = zip(context.returned_ticks[:count].tolist(), values, strict=True)
        for columns, (value, *fields) in ticks:
            time, input_index, source, reason = columns
            if reason == ReturnReason.DIVERTED:
                diverted.append(Tick(time, input_index, source, value, tuple(fields)))
            else:
                key, is_late = partition.keys[input_index], reason == ReturnReason.LATE
                tick = RejectedTick(key, time, value, "late" if is_late else "wild")
                self.rejected_ticks.append(tick)
        return diverted

    def _resize_buffers(self, partition: Partition) -> None:
        offsets = [i for i in self.buffer_offsets if partition.get_buffer(i).needs_resize]
        try:
            partition.reallocate_buffers(offsets)
        except ValueError:  # a window is over its limit
            self.has_failed = True
            raise
        self.context.needs_resize = False

    @contextlib.contextmanager
    def _open_resolver(self, partition: Partition) -> Iterator[TimelineResolver]:
        resolver = TimelineResolver(
            self.context,
            partition.state,
            partition.candidates,
            self.local_time,
            functools.partial(self._run_command, [partition], _get_addresses([partition])),
        )
        yield resolver
        self.update_diverting(partition)
        self.clock_steps += [ClockStep(partition.keys[i], step) for i, step in resolver.steps]


def _get_addresses(partitions: Sequence[Partition]) -> Ints:
    return np.array([partition.state.address for partition in partitions], np.int64)
