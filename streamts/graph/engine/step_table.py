"""Turns nodes into steps, and allocates the buffers that carry a block of rows between them."""

from typing import Any

import numpy as np

from streamts.graph.builder import GraphBuilder
from streamts.graph.engine.plan import (
    BAR_RATE,
    MAX_INDICES,
    STEP_WORDS,
    TICK_RATE,
    ExecutionPlan,
    Program,
    StepKind,
)
from streamts.graph.engine.rate_steps import ANY_VALUE
from streamts.graph.engine.tick_queue import TICK_COLUMNS, VALUE_COLUMN
from streamts.graph.node import Node
from streamts.graph.rates import BarEnds, Rate, TickColumn
from streamts.graph.streams import Stream
from streamts.kernels.arrays import Vector
from streamts.kernels.record import allocate_words, get_address
from streamts.operators.driver import ADDRESS, BLOCK_ROWS


class StepTable:
    """A stream gets a buffer at a rate, and the steps that fill it, when it is first needed."""

    def __init__(self, builder: GraphBuilder, plan: ExecutionPlan) -> None:
        self._builder, self._wiring, self._tick_columns = builder, builder.wiring, plan.tick_columns
        self._allocations: list[object] = []
        self.nodes_by_step: dict[int, Node] = {}
        self._steps: list[tuple[int, ...]] = []
        self._rate_numbers = {self._wiring.bars: BAR_RATE, self._wiring.ticks: TICK_RATE}
        self._rates = [(0, BAR_RATE, 0), (0, TICK_RATE, 0)]
        self._kernel_outputs: dict[Stream, Vector] = {}
        bar_blocks = zip(
            [builder.clock, *builder.inputs.values()], [plan.clock, *plan.inputs], strict=True
        )
        self._blocks = {(stream, self._wiring.bars): block for stream, block in bar_blocks}

    def build_program(self) -> Program:
        steps = np.array(self._steps, np.int64).reshape(-1, STEP_WORDS)
        return Program(steps=steps, rates=np.array(self._rates, np.int64))

    def add_node(self, node: Node, state_offset: int) -> None:
        call, last_port = node.operator.create_call(), len(node.operator.input_widths) - 1
        rate = node.rates.kernel
        self._get_rate_number(node.rates.result)  # a slower clock provides the ends of its bars
        blocks = [self.get_block(stream, rate) for stream in node.inputs]
        if len(blocks) != last_port + 1:
            blocks[last_port:] = [self._stack_blocks(blocks[last_port:], rate)]
        for stream in node.streams.values():
            blocks.append(self._allocate_block(stream.field.width))
            self._kernel_outputs[stream] = blocks[-1]
        call.ports[:, ADDRESS] = [get_address(block) for block in blocks]
        self._allocations.append(call)
        self._add_step(StepKind.CALL, rate, call.words, call.words, state_offset)
        self.nodes_by_step[len(self._steps) - 1] = node

    def get_block(self, stream: Stream, rate: Rate) -> Vector:
        """Return the buffer that holds a stream's rows at `rate`, while a block runs."""
        if (stream, rate) not in self._blocks:
            width = stream.field.width
            if isinstance(stream.source, float):
                block = self._allocate_block(1)
                block[:] = stream.source
            elif rate is stream.rate:
                block = self._compute_block(stream)
            elif rate.parent and rate.is_below(stream.rate):
                block = self._move_rows(
                    StepKind.GATHER, self.get_block(stream, rate.parent), rate, width
                )
            else:
                block = self._scatter(self.get_block(stream, stream.rate), stream.rate, rate, width)
            self._blocks[stream, rate] = block
        return self._blocks[stream, rate]

    def _compute_block(self, stream: Stream) -> Vector:
        """Return the buffer of a stream at its own rate."""
        source, rate, width = stream.source, stream.rate, stream.field.width
        if isinstance(source, Node):
            block, rates = self._kernel_outputs[stream], source.rates
            if rates.selection:
                return self._move_rows(StepKind.GATHER, block, rates.selection, width)
            return self._scatter(block, rates.kernel, rate, width)
        if isinstance(source, TickColumn):
            if source.key is None:
                return self._tick_columns[TICK_COLUMNS.index(source.name)]
            column = VALUE_COLUMN + ["value", *self._builder.fields].index(source.name)
            return self._move_rows(StepKind.GATHER, self._tick_columns[column], rate, 1)
        if isinstance(source, Stream) and stream.element is None:
            return self.get_block(source, rate)
        element, block = self.get_block(source, rate)[stream.element :], self._allocate_block(1)
        self._add_step(StepKind.COPY, rate, element, block, source.field.width, 1)
        return block

    def _scatter(self, block: Vector, rate: Rate, ancestor: Rate, width: int) -> Vector:
        while rate is not ancestor and rate.parent:
            block, rate = self._move_rows(StepKind.SCATTER, block, rate, width), rate.parent
        return block

    def _move_rows(self, kind: StepKind, block: Vector, rate: Rate, width: int) -> Vector:
        """Gather the rows of `rate` from its parent's, or scatter them to those."""
        if self._get_rate_number(rate) == TICK_RATE:
            return block
        target = self._allocate_block(width)
        self._add_step(kind, rate, block, target, width)
        return target

    def _get_rate_number(self, rate: Rate) -> int:
        """At the first call, add the step that selects its rows."""
        if rate.key is not None and len(self._builder.tick_keys) == 1:
            return TICK_RATE
        if rate.parent and rate not in self._rate_numbers:
            parent_number, indices = self._get_rate_number(rate.parent), allocate_words(MAX_INDICES)
            self._allocations.append(indices)
            self._rate_numbers[rate] = len(self._rates)
            self._rates.append((0, parent_number, get_address(indices)))
            self._add_selection(rate, rate.parent)
        return self._rate_numbers[rate]

    def _add_selection(self, rate: Rate, parent: Rate) -> None:
        selector = self._wiring.input_index if rate.selector is None else rate.selector
        if isinstance(selector.source, BarEnds):
            grid = self._builder.create_grid(selector.source.every)
            ends = self._blocks[selector, parent] = self._allocate_block(1)
            self._allocations.append(grid)
            self._add_step(StepKind.MARK_BAR_ENDS, rate, grid.words, ends)
        block = self.get_block(selector, parent)
        index = ANY_VALUE if rate.key is None else list(self._builder.inputs).index(rate.key)
        self._add_step(StepKind.SELECT, rate, block, block, index)

    def _stack_blocks(self, blocks: list[Vector], rate: Rate) -> Vector:
        matrix = self._allocate_block(max(len(blocks), 1))
        for i, block in enumerate(blocks):
            self._add_step(StepKind.COPY, rate, block, matrix[i:], 1, len(blocks))
        return matrix

    def _add_step(
        self, kind: StepKind, rate: Rate, source: Any, target: Any, first: int = 0, second: int = 0
    ) -> None:
        addresses = get_address(source), get_address(target)
        step = kind, self._get_rate_number(rate), *addresses, first, second
        self._steps.append(step)

    def _allocate_block(self, width: int) -> Vector:
        block = allocate_words(BLOCK_ROWS * width).view(np.float64)
        self._allocations.append(block)
        return block
