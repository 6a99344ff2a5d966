"""The status that a kernel returns for its last row."""

import enum
import math

from streamts.kernels.jit import inline


class Status(enum.IntEnum):
    """Whether the result is defined and, if not, why. Snapshots store the numbers."""

    FAILED = -1  # a Python node raised an exception
    WARMING = 0
    OK = 1
    MISSING = 2
    CONSTANT = 3
    DEGENERATE = 4


# Compiled code uses the plain integers: numba would box an enum member through a Python call.
FAILED, WARMING, OK, MISSING, CONSTANT, DEGENERATE = map(int, Status)


@inline
def get_result_status(result: float, status_if_nan: int) -> int:
    return status_if_nan if math.isnan(result) else OK
