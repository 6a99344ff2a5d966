"""Runs a kernel on whole arrays, a block at a time, and converts its flags to booleans."""

from typing import Annotated, Self

import numpy as np
from numba import types
from numpy.typing import NDArray

from streamts.kernels.arrays import Ints, Matrix
from streamts.kernels.compiler.pointers import get_data_address
from streamts.kernels.jit import jit_entry
from streamts.kernels.prototypes import cache_prototypes
from streamts.kernels.record import Record
from streamts.kernels.status import FAILED, OK
from streamts.operators.driver import ADDRESS, BLOCK_ROWS, WIDTH, KernelCall, State, run_block

BoolMatrix = Annotated[NDArray[np.bool_], types.boolean[:, ::1]]


class FlagBuffer(Record):
    """One block of each flag, as the floats that the kernel writes. It stays in the CPU cache."""

    ports: Ints
    values: Matrix  # [flag, row]

    @classmethod
    @cache_prototypes
    def create(cls, ports: tuple[int, ...]) -> Self:
        return cls(ports=np.array(ports, np.int64), values=(len(ports), BLOCK_ROWS))


@jit_entry
def run_rows(
    call: KernelCall, state: State, rows: int, buffer: FlagBuffer, flags: BoolMatrix
) -> int:
    """Run `rows` rows. The ports of `buffer` are written to `flags`, as [flag, row]."""
    for flag, port in enumerate(buffer.ports):
        call.ports[port, ADDRESS] = get_data_address(buffer.values[flag])
        call.ports[port, WIDTH] = 0  # so that `run_block` starts each block at that address
    for first in range(0, rows, BLOCK_ROWS):
        count = min(BLOCK_ROWS, rows - first)
        if run_block(call, state, first, count) == FAILED:
            return FAILED
        for flag in range(len(flags)):
            source, target = buffer.values[flag], flags[flag, first:]
            for i in range(count):
                target[i] = source[i] == 1.0
    return OK
