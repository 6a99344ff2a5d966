"""Waiting for a condition that several tasks and callbacks affect."""

import asyncio
import time
from collections.abc import Callable

POLL_INTERVAL = 0.005


async def wait_until(condition: Callable[[], object], seconds: float) -> None:
    """Poll until `condition` holds, or `seconds` have elapsed."""
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(POLL_INTERVAL)
