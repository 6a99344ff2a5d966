"""Lays out a graph's nodes and buffers in memory, as the plan that the engine runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamts.graph.arrow.batch_writer import BatchWriter
from streamts.graph.arrow.key_table import KeyTable
from streamts.graph.arrow.schema import KEY_FIELD
from streamts.graph.builder import GraphBuilder
from streamts.graph.engine.state import MAX_RETURNED_TICKS, EngineContext
from streamts.graph.engine.step_table import StepTable
from streamts.graph.engine.tick_queue import TICK_COLUMNS, TickQueue
from streamts.graph.engine.watermark import ClockSettings
from streamts.graph.precompile import precompile_graph
from streamts.kernels.arrays import Matrix
from streamts.kernels.record import WORD_BYTES, get_address
from streamts.operators.driver import ADDRESS, BLOCK_ROWS, WIDTH
from streamts.operators.ticks import BufferedState

MAX_OUTPUT_BYTES = 8 << 20
MAX_OUTPUT_ROWS = 16_384  # with more, a narrow graph's rows leave the CPU cache before conversion
OUTPUT_ADDRESS, OUTPUT_CAPACITY, OUTPUT_ROWS = (
    EngineContext.record_fields[f"output_{name}"].index for name in ("address", "capacity", "rows")
)


class Planner:
    """Builds the `EngineContext`, and owns all the memory that it points to."""

    def __init__(self, builder: GraphBuilder, max_open_bars: int, is_keyed: bool) -> None:
        self.nodes, self.outputs = builder.freeze(), list(builder.columns.values())
        precompile_graph(self.nodes, is_keyed)
        self.tick_queue = TickQueue.create(len(builder.fields)) if builder.tick_keys else None
        self._lay_out_states()
        # The columns are the time, the partition's index if it is keyed, and the outputs.
        self._widths = [1, *[1] * is_keyed, *(stream.field.width for stream in self.outputs)]
        self._is_keyed, self.row_bytes = is_keyed, WORD_BYTES * sum(self._widths)
        self.context = context = self._create_context(builder, max_open_bars, is_keyed)
        self._table = table = StepTable(builder, context)
        for node, offset in zip(self.nodes, self.state_offsets, strict=False):
            table.add_node(node, offset)
        blocks: list[Any] = [context.times, *[context.partition_indices] * is_keyed]
        blocks += [table.get_block(stream, builder.wiring.bars) for stream in self.outputs]
        self.nodes_by_step, self._program = table.nodes_by_step, table.build_program()
        context.program_address = self._program.address
        context.columns[:, ADDRESS] = [get_address(block) for block in blocks]
        context.columns[:, WIDTH] = self._widths
        schema = builder.schema.insert(1, KEY_FIELD) if is_keyed else builder.schema
        self.writer = BatchWriter(schema, [stream.field for stream in self.outputs], is_keyed)
        self.context_words = context.words.data
        """The context's fields by index, which is faster to access than its attributes."""
        self._allocate_output(2 * BLOCK_ROWS)

    def pop_batch(self, labels: KeyTable | None) -> pa.RecordBatch:
        """Empty the output buffer into a batch. If it was full, replace it with a larger one."""
        rows, self.context_words[OUTPUT_ROWS] = self.context_words[OUTPUT_ROWS], 0
        batch = self.writer.write_batch(self._output, self._capacity, rows, labels)
        if rows + BLOCK_ROWS > self._capacity:
            capacity = min(4 * self._capacity, MAX_OUTPUT_ROWS, MAX_OUTPUT_BYTES // self.row_bytes)
            if capacity > self._capacity:
                self._allocate_output(capacity)
        return batch

    def append_row(self, time: int, values: Sequence[Any], partition_index: int) -> None:
        """Write a row, with a value for each output, directly to the output buffer."""
        times, *columns = self._get_free_rows()
        times.view(np.int64)[0] = time
        if self._is_keyed:
            columns.pop(0).view(np.int64)[0] = partition_index
        for column, value in zip(columns, values, strict=True):
            column[0] = value
        self.context.output_rows += 1

    def _allocate_output(self, capacity: int) -> None:
        """Replace the empty output buffer. If this is interrupted, the old one stays valid."""
        output, words = np.empty(capacity * sum(self._widths)), self.context_words
        address = get_address(output)
        words[OUTPUT_ADDRESS], words[OUTPUT_CAPACITY] = address, capacity
        self._output, self._capacity = output, capacity

    def _get_free_rows(self) -> list[Matrix]:
        columns = np.split(self._output, np.cumsum(self._widths[:-1]) * self._capacity)
        return [
            column.reshape(self._capacity, -1)[self.context.output_rows :] for column in columns
        ]

    def _create_context(
        self, builder: GraphBuilder, max_open_bars: int, is_keyed: bool
    ) -> EngineContext:
        tick_keys, field_count = set(builder.tick_keys), len(builder.fields)
        is_tick_input = [key in tick_keys for key in builder.inputs if tick_keys]
        return EngineContext(
            buffer_offsets=np.array(self.buffer_offsets, np.int64),
            times=BLOCK_ROWS,
            clock=BLOCK_ROWS,
            inputs=(len(builder.inputs), BLOCK_ROWS),
            tick_columns=(len(TICK_COLUMNS) + field_count if tick_keys else 0, BLOCK_ROWS),
            is_tick_input=np.array(is_tick_input, np.int64),
            tick_fields=field_count,
            columns=(len(self._widths), 2),
            grid=builder.create_grid(),
            settings=ClockSettings.create(builder.every, builder.lateness, builder.idle_after),
            has_regular_bars=builder.every is not None,
            reach=1 + max((node.reach for node in self.nodes), default=0),
            max_open_bars=max_open_bars,
            partition_indices=BLOCK_ROWS * is_keyed,
            returned_ticks=(MAX_RETURNED_TICKS, 4),
            returned_values=(MAX_RETURNED_TICKS, 1 + field_count),
        )

    def _lay_out_states(self) -> None:
        """Set the offsets of the nodes' states, which follow the tick queue, and of the buffers."""
        states = [self.tick_queue, *(node.operator.state for node in self.nodes)]
        offsets = np.cumsum([0, *(state.words.size if state else 0 for state in states)]).tolist()
        self.state_offsets: list[int] = offsets[1:]
        self.buffer_offsets = [
            offset + (state.buffer.address - state.address) // WORD_BYTES
            for state, offset in zip(states, offsets, strict=False)
            if isinstance(state, TickQueue | BufferedState)
        ]
