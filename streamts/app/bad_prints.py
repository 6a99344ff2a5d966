"""Detection of zero and negative bad prints in recorded prices, with hindsight."""

from typing import Any

import numpy as np

from streamts.kernels.arrays import Vector
from streamts.kernels.correlation.jump_limiter import MAX_STEP_RATIO
from streamts.operators.transforms.levels import MAX_BAD_PRINTS

MAX_BAD_PRINT_FRACTION = 0.001


def find_nonpositive_prints(values: Vector) -> Any:
    """Mark the values that are not positive, if they are rare and far below all the others."""
    is_nonpositive = values <= 0
    count, positive = is_nonpositive.sum(), values[values > 0]
    is_bad = (
        0 < count <= max(MAX_BAD_PRINTS, MAX_BAD_PRINT_FRACTION * values.size) < positive.size
        and positive.min() - values[is_nonpositive].max()
        > MAX_STEP_RATIO * abs(np.diff(positive)).mean()
    )
    return is_nonpositive & bool(is_bad)
