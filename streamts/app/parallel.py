"""A parallel map over threads. Compiled kernels, numpy and Arrow all release the GIL."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

WORKER_COUNT = min(os.cpu_count() or 1, 4)  # capped, because peak memory grows with each worker


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Apply `function` to `items` in a thread pool. An error or Ctrl-C cancels pending calls."""
    with ThreadPoolExecutor(WORKER_COUNT) as pool:
        return list(pool.map(function, items))
