"""Evaluation of streaming operators on entire samples, in bounded memory and time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from streamts.kernels.arrays import Ints, Vector
from streamts.operators.base import Operator

CHUNK_SIZE = 16_384
MAX_LEVEL_ROWS = 10_000  # statistics of levels gain little from a higher sampling rate


def update_in_chunks(operator: Operator, *inputs: Vector) -> Iterator[tuple[int, Any]]:
    """Update `operator` with `inputs`, yielding the start index and the results of each chunk."""
    for start in range(0, inputs[0].size, CHUNK_SIZE):
        chunks = (values[start : start + CHUNK_SIZE] for values in inputs)
        yield start, operator.update_many(*chunks)


def compute_last_result(operator: Operator, *inputs: Vector) -> Any:
    """Update `operator` with all rows of `inputs`, and return the result for the last row."""
    for _ in update_in_chunks(operator, *(values[:-1] for values in inputs)):
        pass
    return operator.update(*(float(values[-1]) for values in inputs))


def compute_stride(row_count: int) -> int:
    return -(-row_count // MAX_LEVEL_ROWS)


def select_strided_rows(row_count: int) -> Ints:
    """Return at most `MAX_LEVEL_ROWS` evenly spaced indices that end at `row_count - 1`."""
    return np.arange(row_count - 1, -1, -compute_stride(row_count))[::-1]
