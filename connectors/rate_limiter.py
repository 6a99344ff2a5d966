"""A limit on the number of requests in a sliding window."""

import asyncio
import math
import time
from collections import deque
from typing import NamedTuple


class RateLimit(NamedTuple):
    request_count: int
    seconds: float


class RateLimiter:
    """Keeps requests within `limit`. It is bound to no event loop."""

    def __init__(self, limit: RateLimit) -> None:
        self._window = limit.seconds
        self._request_times = deque([-math.inf] * limit.request_count, limit.request_count)
        self._resume_time = -math.inf

    def get_delay(self) -> float:
        """Return the seconds until the next request is allowed, or a negative number if it is."""
        return max(self._request_times[0] + self._window, self._resume_time) - time.monotonic()

    def record_request(self) -> None:
        self._request_times.append(time.monotonic())

    def pause_requests(self, seconds: float) -> None:
        self._resume_time = max(self._resume_time, time.monotonic() + seconds)

    async def acquire_slot(self, deadline: float = math.inf) -> bool:
        """Wait until a request is allowed. Return False at once if that is after `deadline`."""
        while time.monotonic() + (delay := max(self.get_delay(), 0.0)) < deadline:
            if not delay:
                self.record_request()
                return True
            await asyncio.sleep(delay)
        return False
