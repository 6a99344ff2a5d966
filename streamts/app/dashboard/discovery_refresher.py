"""Estimates price discovery in a background thread, while a client is interested in it."""

import asyncio

from streamts.app.dashboard.model import RunModel
from streamts.app.dashboard.throttle import Throttle

CPU_FRACTION, MIN_DELAY, MAX_DELAY = 0.01, 2.0, 60.0


class DiscoveryRefresher:
    """Runs at most one estimate at a time, throttled, and only if there are new rows."""

    def __init__(self, model: RunModel) -> None:
        self._model, self._throttle = model, Throttle(CPU_FRACTION, MIN_DELAY, MAX_DELAY)
        self._task: asyncio.Task[None] | None = None
        self._estimated_version = 0

    def refresh_if_due(self) -> None:
        model = self._model
        is_due = model.version != self._estimated_version and (
            self._throttle.is_due or model.has_ended
        )
        if model.market and is_due and (self._task is None or self._task.done()):
            self._estimated_version = model.version
            self._task = asyncio.create_task(asyncio.to_thread(self._estimate_shares))

    async def wait_for_estimate(self) -> None:
        if self._task:
            await asyncio.wait([self._task])

    def _estimate_shares(self) -> None:
        with self._throttle.measure_cost():
            self._model.estimate_price_discovery()
