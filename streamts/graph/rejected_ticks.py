"""Reports of ticks that entered no bar, and of changes of timeline."""

import logging
from collections import deque
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from streamts.durations import SECOND

logger = logging.getLogger("streamts")

MAX_KEPT_TICKS = 10_000
EXPLANATIONS = {
    "late": "arrived after its bar had closed; a longer `lateness` would wait for it",
    "wild": "is far ahead of the ticks around it, and was rejected",
}


class RejectedTick(NamedTuple):
    key: str
    time: int
    value: float
    reason: Literal["late", "wild"]


class ClockStep(NamedTuple):
    """The graph has moved to the timeline of `key`, which is `length` nanoseconds later."""

    key: str
    length: int


class FaultReporter:
    """Logs rejected ticks and clock steps, and passes them to listeners."""

    def __init__(self) -> None:
        self.recent_ticks: deque[RejectedTick] = deque(maxlen=MAX_KEPT_TICKS)
        self.tick_listeners: list[Callable[[RejectedTick], object]] = []
        self.step_listeners: list[Callable[[ClockStep], object]] = []
        self.backward_step_count = 0
        self._counts = dict.fromkeys([*EXPLANATIONS, "step"], 0)

    def report(self, ticks: list[RejectedTick], steps: list[ClockStep]) -> None:
        self.recent_ticks.extend(ticks)
        for step in steps:
            self.backward_step_count += step.length <= 0
            if count := self._count_for_log("step"):
                kind = "gap or clock step" if step.length > 0 else "clock step"
                message = "%s %d: the timestamps of %r have moved by %+g s"
                logger.warning(message, kind, count, step.key, step.length / SECOND)
            for step_listener in self.step_listeners:
                step_listener(step)
        for tick in ticks:
            if count := self._count_for_log(tick.reason):
                time, explanation = np.datetime64(tick.time, "ns"), EXPLANATIONS[tick.reason]
                logger.warning(
                    "%s tick %d: %r at %sZ %s", tick.reason, count, tick.key, time, explanation
                )
            for listener in self.tick_listeners:
                listener(tick)

    def _count_for_log(self, kind: str) -> int:
        """Return the count if it is a power of ten, or else 0, so that a flood is hardly logged."""
        count = self._counts[kind] = self._counts[kind] + 1
        return count if str(count).rstrip("0") == "1" else 0
