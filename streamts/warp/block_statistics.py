"""Statistics of a block of observations, from which `WarpFilter` starts or detects a break."""

import math

from streamts.kernels.jit import jit_optsize
from streamts.kernels.record import Record, Saved


class BlockStatistics(Record):
    """Statistics of a block's observations, where x = y - origin, and of their angles."""

    stored_keys = {
        "outlier_count": "outliers",
        "minimum": "lowest",
        "maximum": "highest",
        "sum_x": "x",
        "sum_xx": "xx",
        "sum_sin": "sin",
        "sum_cos": "cos",
        "sum_x_sin": "x_sin",
        "sum_x_cos": "x_cos",
    }

    count: Saved[int]
    outlier_count: Saved[int]
    minimum: Saved[float]
    maximum: Saved[float]
    sum_x: Saved[float]
    sum_xx: Saved[float]
    sum_sin: Saved[float]
    sum_cos: Saved[float]
    sum_x_sin: Saved[float]
    sum_x_cos: Saved[float]


@jit_optsize
def add_to_block(block: BlockStatistics, x: float, angle: float) -> None:
    """Add the observation `x` at `angle`. A `block.count` of 0 starts a new block."""
    if block.count == 0:
        block.minimum = block.maximum = x
        block.sum_x = block.sum_xx = block.sum_sin = block.sum_cos = 0.0
        block.sum_x_sin = block.sum_x_cos = 0.0
    block.count += 1
    block.minimum, block.maximum = min(block.minimum, x), max(block.maximum, x)
    block.sum_x += x
    block.sum_xx += x * x
    block.sum_sin += math.sin(angle)
    block.sum_cos += math.cos(angle)
    block.sum_x_sin += x * math.sin(angle)
    block.sum_x_cos += x * math.cos(angle)
