"""Runs any operator's kernel on any number of rows, and applies the rule for missing rows.

Every kernel is compiled to one signature, (state, ports, rows), where the ports are a table of
(address, width) pairs: its inputs, then its outputs. So this code is compiled once for all kernels.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numba import types

from streamts.kernels.arrays import MAX_MAGNITUDE, Bytes, IntMatrix, Vector
from streamts.kernels.compiler.fence import fence_memory
from streamts.kernels.compiler.missing_rows import (
    clear_missing_bits,
    compress_rows,
    copy_with_nan,
    count_set_bits,
    expand_rows,
    is_bit_set,
)
from streamts.kernels.compiler.pointers import (
    call_function_pointer,
    get_data_address,
    make_port_reader,
    view_floats,
    view_record,
)
from streamts.kernels.compiler.simd import LANES, broadcast, load, to_bitmask
from streamts.kernels.jit import (
    c_entry,
    inline,
    inline_view,
    jit_entry,
    jit_entry_with_gil,
    jit_optsize,
    kernel,
)
from streamts.kernels.prototypes import cache_prototypes
from streamts.kernels.record import WORD_BYTES, Record, Saved
from streamts.kernels.status import FAILED, MISSING, OK
from streamts.operators.fields import get_signature

BLOCK_ROWS = 512  # per kernel call: amortizes the call overhead, and fits in the CPU cache
ADDRESS, WIDTH = range(2)  # the columns of a table of ports


class State(Record):
    """Base class of operator states. The driver updates these fields; a kernel may read them."""

    rows: Saved[int]  # before the current call, missing ones included
    missing: Saved[int]
    status: Saved[int]
    write_sequence: int  # odd during a write, so that another thread can detect a torn read


class KernelCall(Record):
    """A kernel, and the columns that it reads and writes."""

    kernel: int
    counts_rows: int
    memory: int
    input_count: int
    ports: IntMatrix
    block: IntMatrix  # the ports of the current block, which the kernel receives
    cleaned: Vector  # scratch space for a block of inputs that has missing values
    bitmap: Bytes  # which of the block's rows are complete

    @classmethod
    @cache_prototypes
    def create(
        cls, input_widths: tuple[int, ...], output_widths: tuple[int, ...], **scalars: int
    ) -> Self:
        """Return a call whose ports have these widths, and no addresses yet."""
        ports = np.array([(0, width) for width in (*input_widths, *output_widths)])
        return cls(
            input_count=len(input_widths),
            ports=ports,
            block=ports,
            cleaned=BLOCK_ROWS * sum(input_widths),
            bitmap=BLOCK_ROWS // LANES,
            **scalars,
        )


STATE_TYPE, CALL_TYPE = State.compiled_type, KernelCall.compiled_type


@functools.cache
def get_kernel_entry(function: Callable[..., int]) -> c_entry:
    """Return the entry point of a kernel, whose parameters are its state, inputs and output."""
    signature = get_signature(function)
    state_type = signature.state
    read_ports = make_port_reader(types.Tuple([*signature.inputs, signature.out]))
    body = inline(getattr(function, "py_func", function))  # a call would copy each array's header

    def entry(state: int, ports: int, rows: int) -> int:
        return body(view_record(state_type, state), *read_ports(ports, rows))

    # The names go into the cache's file names and the linker's symbols, so they must be unique.
    entry.__name__ = function.__name__
    entry.__qualname__ = f"{function.__module__}.{function.__qualname__}.entry"
    return c_entry(entry, function.__module__)


@jit_entry_with_gil
def set_port_address(call: KernelCall, port: int, column: Vector) -> None:
    call.ports[port, ADDRESS] = get_data_address(column)


@jit_entry
def skip_rows(call: KernelCall, state: State, rows: int) -> int:
    return skip_missing_rows(call, state, rows)


@inline
def run_block(call: KernelCall, state: State, first: int, rows: int) -> int:
    """Run `rows` rows, at most a block, from row `first` of the ports."""
    ports, block = call.ports, call.block
    for port in range(len(ports)):
        block[port, ADDRESS] = ports[port, ADDRESS] + first * ports[port, WIDTH] * WORD_BYTES
    _advance_write_sequence(state)
    status = _run_kernel(call, state, rows)
    _advance_write_sequence(state)
    return status


@inline
def run_complete_row(call: KernelCall, state: State) -> int:
    """Like `run_block`, for the first row of the ports, in which no value is missing."""
    _advance_write_sequence(state)
    status = _record_rows(state, 1, _call_kernel(call, state, call.ports, 1))
    _advance_write_sequence(state)
    return status


@jit_optsize
def skip_missing_rows(call: KernelCall, state: State, rows: int) -> int:
    """Process `rows` missing rows, of which the kernel receives at most `call.memory`.

    The outputs must have capacity for `rows` rows, or for a block.
    """
    _advance_write_sequence(state)
    status = _run_missing_rows(call, state, rows)
    _advance_write_sequence(state)
    return status


@inline
def _advance_write_sequence(state: State) -> None:
    fence_memory()
    state.write_sequence += 1
    fence_memory()


@inline
def _run_kernel(call: KernelCall, state: State, rows: int) -> int:
    block = call.block
    for port in range(call.input_count):
        if not _is_complete(_view_column(block, port, rows)):
            return _run_with_missing(call, state, rows)
    return _record_rows(state, rows, _call_kernel(call, state, block, rows))


@inline
def _call_kernel(call: KernelCall, state: State, ports: IntMatrix, rows: int) -> int:
    return call_function_pointer(
        call.kernel, get_data_address(state), get_data_address(ports), rows
    )


@inline
def _run_missing_rows(call: KernelCall, state: State, rows: int) -> int:
    ports, block = call.ports, call.block
    kernel_rows = min(rows, call.memory)
    for first in range(0, kernel_rows, BLOCK_ROWS):
        count = min(BLOCK_ROWS, kernel_rows - first)
        call.cleaned[:] = math.nan
        for port in range(len(ports)):
            is_input = port < call.input_count
            block[port, ADDRESS] = (
                get_data_address(call.cleaned) if is_input else ports[port, ADDRESS]
            )
        if _run_with_missing(call, state, count) == FAILED:
            return FAILED
    if rows > kernel_rows:
        state.missing += rows - kernel_rows
        _record_rows(state, rows - kernel_rows, state.status if kernel_rows else MISSING)
    return OK


@inline
def _record_rows(state: State, rows: int, status: int) -> int:
    if status != FAILED:
        state.rows += rows
        state.status = status
    return status


@inline_view
def _view_column(ports: IntMatrix, port: int, rows: int) -> Any:
    return view_floats(ports[port, ADDRESS], rows * ports[port, WIDTH])


@inline
def _is_complete(values: Vector) -> bool:
    """Test the sum of magnitudes. A false negative on huge values only selects the slow path."""
    simd_end = values.size // (2 * LANES) * (2 * LANES)
    totals, tail_total = broadcast(0.0), 0.0
    for i in range(0, simd_end, 2 * LANES):  # in pairs, to halve the chain of additions
        totals += abs(load(values, i)) + abs(load(values, i + LANES))
    for i in range(simd_end, values.size):
        tail_total += abs(values[np.uint64(i)])
    return bool(to_bitmask(~(totals + tail_total <= MAX_MAGNITUDE)) == 0)


@kernel
def _run_with_missing(call: KernelCall, state: State, rows: int) -> int:
    """With `counts_rows` the kernel gets NaN for missing values; otherwise, only complete rows."""
    block, bitmap, cleaned = call.block, call.bitmap[: -(-rows // LANES)], call.cleaned
    bitmap[:] = 255
    bitmap[-1] >>= -rows % LANES
    needs_copy = not call.counts_rows
    for port in range(call.input_count):
        column = _view_column(block, port, rows)
        needs_copy |= not clear_missing_bits(column, block[port, WIDTH], bitmap)
    for port in range(call.input_count if needs_copy else 0):
        column = _view_column(block, port, rows)
        if call.counts_rows:
            copy_with_nan(column, cleaned)
        else:
            compress_rows(column, block[port, WIDTH], bitmap, cleaned)
        block[port, ADDRESS] = get_data_address(cleaned)
        cleaned = cleaned[BLOCK_ROWS * block[port, WIDTH] :]
    complete_rows, status = count_set_bits(bitmap), MISSING
    kernel_rows = rows if call.counts_rows else complete_rows
    if kernel_rows:
        status = _call_kernel(call, state, block, kernel_rows)
    if status == FAILED:
        return FAILED
    if not call.counts_rows:
        for port in range(call.input_count, len(block)):
            expand_rows(_view_column(block, port, rows), block[port, WIDTH], bitmap, complete_rows)
    if not is_bit_set(bitmap, rows - 1) and not (call.counts_rows and status == OK):
        status = MISSING
    state.missing += rows - complete_rows
    return _record_rows(state, rows, status)
