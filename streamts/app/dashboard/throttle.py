"""A limit on the share of CPU time that a repeated computation takes from the run."""

import contextlib
import time
from collections.abc import Iterator


class Throttle:
    """Delays a computation so that it uses `cpu_fraction` of a core.

    `max_delay` bounds the delay after a single slow computation, such as one that compiles.
    """

    def __init__(
        self, cpu_fraction: float, min_delay: float = 0.0, max_delay: float = 10.0
    ) -> None:
        self._cpu_fraction, self._due_time = cpu_fraction, 0.0
        self._min_delay, self._max_delay = min_delay, max_delay

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_time

    @contextlib.contextmanager
    def measure_cost(self, multiplier: int = 1) -> Iterator[None]:
        """Postpone `is_due` by the block's CPU time, times `multiplier`, over the fraction."""
        start = time.thread_time()
        yield
        delay = (time.thread_time() - start) * multiplier / self._cpu_fraction
        self._due_time = time.monotonic() + min(max(delay, self._min_delay), self._max_delay)
