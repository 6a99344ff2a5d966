"""Pruned DTW of `LANES` candidates against one query. A cost is a sum of squares."""

import math

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.compiler.simd import Lanes, broadcast, load, minimum, store, to_bitmask
from streamts.kernels.jit import kernel


@kernel
def compute_pruned_costs(
    query: Vector,
    candidates: Matrix,
    band: int,
    remaining_bounds: Matrix,
    limit: float,
    row: Matrix,
) -> Lanes:
    """Return the cost of each lane of `candidates`, or infinity once all must exceed `limit`.

    `remaining_bounds[i]` is a lower bound on the cost of the candidates' rows from i on. `row` is
    scratch space of `query.size` + 1 rows. Cells that exceed the limit in every lane are pruned
    from both ends of a row.
    """
    size = query.size
    store(row, (0, 0), broadcast(0.0))
    # row[low:end] holds the unpruned cells of the previous row; cell j is at index j + 1.
    low, end = 0, 1
    for i in range(size):
        value, threshold = load(candidates, (i, 0)), limit - load(remaining_bounds, (i + 1, 0))
        first, stop = max(low, i - band + 1, 1), min(size, i + band + 1) + 1
        corner = load(row, (first - 1, 0)) if low < first <= end else broadcast(math.inf)
        cost = broadcast(math.inf)
        for j in range(first, min(end, stop)):
            difference, up = value - query[j - 1], load(row, (j, 0))
            # The next cell depends on this sum, so the addition is last, and is not fused.
            cost = minimum(minimum(corner, up), cost) + abs(difference * difference)
            store(row, (j, 0), cost)
            corner = up
        j, cost = max(end, first), minimum(corner, cost)
        while j < stop and to_bitmask(cost <= threshold):
            difference = value - query[j - 1]
            cost += abs(
                difference * difference
            )  # unfused too, so rounding is independent of other lanes
            store(row, (j, 0), cost)
            j += 1
        low, end = first, min(j, stop)
        while low < end and not to_bitmask(load(row, (low, 0)) <= threshold):
            low += 1
        if low >= end:
            return broadcast(math.inf)
        while not to_bitmask(load(row, (end - 1, 0)) <= threshold):
            end -= 1
    return load(row, (size, 0)) if end == size + 1 else broadcast(math.inf)
