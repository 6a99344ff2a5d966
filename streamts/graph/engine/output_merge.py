"""Joins the output buffers of a graph's threads, so that `drain` converts one batch.

Converting a batch for each thread and concatenating them would add to the serial time of a call.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from streamts.graph.engine.plan import ExecutionPlan
from streamts.kernels.compiler.pointers import view_floats
from streamts.kernels.history import copy_values
from streamts.kernels.jit import jit_entry_with_gil
from streamts.kernels.record import WORD_BYTES
from streamts.operators.driver import WIDTH

if TYPE_CHECKING:
    from streamts.graph.engine.runner import PartitionRunner


def merge_outputs(runners: Sequence[PartitionRunner]) -> None:
    """Move rows to an earlier runner where they fit, in their order. Each must be flushed next."""
    target = runners[0]
    for runner in runners[1:]:
        if runner.batches or not move_rows(runner.context, target.context):
            target = runner


@jit_entry_with_gil
def move_rows(source: ExecutionPlan, target: ExecutionPlan) -> bool:
    """Append the output of `source` to that of `target`, or return False if it does not fit."""
    rows, offset, column = source.output_rows, target.output_rows, 0
    if offset + rows > target.output_capacity:
        return False
    for width in source.columns[:, WIDTH]:
        source_address = source.output_address + column * source.output_capacity * WORD_BYTES
        start = column * target.output_capacity + offset * width
        target_values = view_floats(target.output_address + start * WORD_BYTES, rows * width)
        copy_values(view_floats(source_address, rows * width), target_values)
        column += width
    source.output_rows, target.output_rows = 0, offset + rows
    return True
