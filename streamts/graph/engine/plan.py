"""A graph's nodes as a table of steps that one compiled loop runs, so no graph is compiled.

The plan holds what all partitions of a graph share: the kernels, and the buffers that carry a block
of rows between them. A node's state is at a fixed offset in the partition's record.
"""

import enum

import numpy as np

from streamts.graph.engine.bar_grid import BarGrid
from streamts.graph.engine.rate_steps import (
    count_bar_ends,
    gather_rows,
    mark_bar_ends,
    scatter_rows,
    select_rows,
)
from streamts.kernels.arrays import IntMatrix, Ints, Matrix, Vector
from streamts.kernels.buffer import BUFFER_TYPE, needs_resize
from streamts.kernels.compiler.pointers import (
    get_data_address,
    view_floats,
    view_record,
    view_words,
)
from streamts.kernels.compiler.simd import LANES
from streamts.kernels.history import copy_values
from streamts.kernels.jit import inline, jit_optsize
from streamts.kernels.record import WORD_BYTES, Record
from streamts.kernels.status import FAILED
from streamts.operators.driver import (
    ADDRESS,
    BLOCK_ROWS,
    CALL_TYPE,
    STATE_TYPE,
    WIDTH,
    run_block,
    skip_missing_rows,
)

# The columns of a step. SOURCE and TARGET are addresses, and `StepKind` describes the arguments.
KIND, RATE, SOURCE, TARGET, FIRST_ARGUMENT, SECOND_ARGUMENT = range(6)
STEP_WORDS = 6
ROW_COUNT, PARENT, INDICES = range(3)  # the columns of a rate; INDICES is an address
BAR_RATE, TICK_RATE = range(2)  # the rates that have no parent
MAX_INDICES = BLOCK_ROWS + LANES  # `select_rows` writes beyond the last
GRID_TYPE = BarGrid.compiled_type


class StepKind(enum.IntEnum):
    CALL = 0  # the `KernelCall` at SOURCE, with the state at this offset
    COPY = 1  # with these strides of the source and the target
    SELECT = 2  # the rate's rows, for this input index
    GATHER = 3  # rows of this width, from the rate's parent
    SCATTER = 4  # rows of this width, to the rate's parent
    MARK_BAR_ENDS = 5  # of the `BarGrid` at SOURCE


class Program(Record):
    steps: IntMatrix
    rates: IntMatrix


PROGRAM_TYPE = Program.compiled_type


class ExecutionPlan(Record):
    program_address: int  # it is built later, because it points into this record
    buffer_offsets: Ints  # of each `Buffer`, in the nodes' states
    needs_resize: int  # one of those buffers does
    failed_step: int  # 1 + the index of the step whose node raised an exception, or 0
    grid: BarGrid
    block_rows: int  # the bars in the block so far
    times: Ints
    clock: Vector
    inputs: Matrix  # [input, row]
    tick_rows: int  # the ticks and the ends of bars in the block so far
    tick_columns: Matrix  # [column, row]; empty in a graph with no tick stream
    columns: IntMatrix  # the block's address and width, for the times and for each output
    output_address: int  # a buffer with `output_capacity` rows of each column in turn
    output_capacity: int
    output_rows: int


@inline
def can_run_block(plan: ExecutionPlan) -> bool:
    """Return whether no node has failed, and all buffers have capacity for a full block."""
    is_blocked = plan.failed_step | plan.needs_resize
    return plan.output_rows + BLOCK_ROWS <= plan.output_capacity and not is_blocked


@jit_optsize
def run_plan(plan: ExecutionPlan, node_states: Ints) -> None:
    """Run the block through every node, and append the output columns to the output buffer."""
    if plan.block_rows | plan.tick_rows == 0:
        return
    program = view_record(PROGRAM_TYPE, plan.program_address)
    steps, rates = program.steps, program.rates
    rates[BAR_RATE, ROW_COUNT], rates[TICK_RATE, ROW_COUNT] = plan.block_rows, plan.tick_rows
    plan.tick_rows = 0
    for i in range(len(steps)):
        step = steps[i]
        rows = rates[step[RATE], ROW_COUNT]
        if step[KIND] == StepKind.COPY:
            _copy_strided(step, rows)
        elif step[KIND] != StepKind.CALL:
            _convert_rate(plan, rates, step)
        elif rows:
            state = view_record(STATE_TYPE, _get_address(node_states, step[FIRST_ARGUMENT]))
            if run_block(view_record(CALL_TYPE, step[SOURCE]), state, 0, rows) == FAILED:
                plan.failed_step, plan.block_rows = i + 1, 0
                return
    for offset in plan.buffer_offsets:
        plan.needs_resize |= needs_resize(
            view_record(BUFFER_TYPE, _get_address(node_states, offset))
        )
    _append_output(plan)


@jit_optsize
def skip_empty_bars(plan: ExecutionPlan, node_states: Ints, first_bar: int, end_bar: int) -> None:
    """Advance every node on bars by the missing rows of these bars, and write no output."""
    program = view_record(PROGRAM_TYPE, plan.program_address)
    row_counts = program.rates[:, ROW_COUNT]
    row_counts[:] = 0
    row_counts[BAR_RATE] = end_bar - first_bar
    for i in range(len(program.steps)):
        step = program.steps[i]
        if step[KIND] == StepKind.MARK_BAR_ENDS:
            slow_grid = view_record(GRID_TYPE, step[SOURCE])
            row_counts[step[RATE]] = count_bar_ends(plan.grid, slow_grid, first_bar, end_bar)
        elif step[KIND] == StepKind.CALL and row_counts[step[RATE]]:
            state = view_record(STATE_TYPE, _get_address(node_states, step[FIRST_ARGUMENT]))
            call = view_record(CALL_TYPE, step[SOURCE])
            if skip_missing_rows(call, state, row_counts[step[RATE]]) == FAILED:
                plan.failed_step = i + 1


@jit_optsize
def _convert_rate(plan: ExecutionPlan, rates: IntMatrix, step: Ints) -> None:
    rate, kind, width = rates[step[RATE]], step[KIND], step[FIRST_ARGUMENT]
    rows, parent_rows = rate[ROW_COUNT], rates[rate[PARENT], ROW_COUNT]
    source, target, indices = step[SOURCE], step[TARGET], view_words(rate[INDICES], rows)
    if kind == StepKind.SELECT:
        selector, indices = view_floats(source, parent_rows), view_words(rate[INDICES], MAX_INDICES)
        rate[ROW_COUNT] = select_rows(selector, step[FIRST_ARGUMENT], indices)
    elif kind == StepKind.GATHER:
        parent_block = view_floats(source, parent_rows * width)
        gather_rows(parent_block, indices, width, view_floats(target, rows * width))
    elif kind == StepKind.SCATTER:
        parent_block = view_floats(target, parent_rows * width)
        scatter_rows(view_floats(source, rows * width), indices, width, parent_block)
    else:
        slow_grid, times = view_record(GRID_TYPE, source), plan.times[:parent_rows]
        mark_bar_ends(plan.grid, slow_grid, times, view_floats(target, parent_rows))


@inline
def _get_address(node_states: Ints, offset: int) -> int:
    return get_data_address(node_states) + offset * WORD_BYTES


@inline
def _append_output(plan: ExecutionPlan) -> None:
    rows, offset, column_address = plan.block_rows, plan.output_rows, plan.output_address
    columns = plan.columns
    for i in range(len(columns)):
        source, width = columns[i, ADDRESS], columns[i, WIDTH]
        target = view_floats(column_address + offset * width * WORD_BYTES, rows * width)
        copy_values(view_floats(source, rows * width), target)
        column_address += plan.output_capacity * width * WORD_BYTES
    plan.output_rows, plan.block_rows = offset + rows, 0


@inline
def _copy_strided(step: Ints, rows: int) -> None:
    source_stride, target_stride = step[FIRST_ARGUMENT], step[SECOND_ARGUMENT]
    source = view_floats(step[SOURCE], rows * source_stride)
    target = view_floats(step[TARGET], rows * target_stride)
    for row in range(rows):
        target[np.uint64(row * target_stride)] = source[np.uint64(row * source_stride)]
