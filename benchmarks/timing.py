"""Interleaved timing of implementations, and formatting of the results table.

The csp worker imports this module under an older interpreter, without streamts.
"""

import abc
import gc
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

MIN_ROUNDS, MAX_ROUNDS = 2, 7
TIME_BUDGET = 1.5  # total seconds after which an implementation skips its remaining rounds
TABLE_HEADER = "| Job | Per | streamts | Peer | Peer's time | Ratio | Target |\n" + "|---" * 7 + "|"


@dataclass
class PeerComparison:
    """One row of the results table. Times are in seconds per `unit`."""

    job: str
    unit: str  # the unit of work, such as "row"
    streamts_time: float
    peer: str
    peer_time: float
    target: float | None  # the minimum acceptable ratio

    @property
    def ratio(self) -> float:
        return self.peer_time / self.streamts_time

    def __str__(self) -> str:
        ratio = f"{self.ratio:,.0f}x" if self.ratio >= 20 else f"{self.ratio:.2f}x"
        target = "" if self.target is None else f"{self.target:,g}x"
        status = " missed" if self.ratio < (self.target or 0) else ""
        streamts_time, peer_time = map(format_duration, (self.streamts_time, self.peer_time))
        cells = self.job, self.unit, streamts_time, self.peer, peer_time, ratio
        return f"| {' | '.join(cells)} | {target}{status} |"


class SelfTimed(abc.ABC):
    """An implementation that measures its own run time, such as one in another process."""

    @abc.abstractmethod
    def measure_time(self) -> float:
        """Run once and return the elapsed seconds."""


def measure_time(implementation: Callable[[], Any] | SelfTimed) -> float:
    """Run `implementation` once and return the elapsed seconds."""
    if isinstance(implementation, SelfTimed):
        return implementation.measure_time()
    start = time.perf_counter()
    implementation()
    return time.perf_counter() - start


def measure_best_times(*implementations: Callable[[], Any] | SelfTimed) -> list[float]:
    """Return the minimum run time of each of `implementations`, in seconds.

    Runs are interleaved round-robin, so that transient load affects all implementations equally.
    Call each one beforehand, to compile it and to check its result.
    """
    samples: list[list[float]] = [[] for _ in implementations]
    gc.collect()
    for _ in range(MAX_ROUNDS):
        for implementation, times in zip(implementations, samples, strict=True):
            if len(times) < MIN_ROUNDS or sum(times) < TIME_BUDGET:
                times.append(measure_time(implementation))
    return [min(times) for times in samples]


def measure_fastest_peer(
    run_streamts: Callable[[], Any], peers: dict[str, Callable[[], Any]]
) -> tuple[float, str, float]:
    """Return the time of `run_streamts`, and the name and time of the fastest of `peers`."""
    streamts_time, *peer_times = measure_best_times(run_streamts, *peers.values())
    peer_time, peer = min(zip(peer_times, peers, strict=True))
    return streamts_time, peer, peer_time


def assert_results_match(actual: Any, expected: Any, tolerance: float = 1e-8) -> None:
    """Assert that `actual` has a finite value and equals `expected` within `tolerance`."""
    if not np.isfinite(actual).any():
        raise AssertionError(f"actual must contain a finite value, got none in {np.size(actual)}")
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def format_duration(seconds: float) -> str:
    units = (1, "s"), (1e-3, "ms"), (1e-6, "µs")
    scale, unit = next((entry for entry in units if seconds >= entry[0]), (1e-9, "ns"))
    value = seconds / scale
    return f"{value:.3g} {unit}" if value < 999.5 else f"{value:.0f} {unit}"
