"""What an executor is told of its sources, and what it reports of their keys."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from streamts.kernels.arrays import Ints

REMOVED = -2  # the source of a key that is no longer an input


class SourceClock(Protocol):
    @property
    def ordered(self) -> bool:
        """Whether it is finite and sorted, so that its ticks are never waited for or held."""

    @property
    def clock_per_key(self) -> bool: ...


class KeyActivity(NamedTuple):
    """`keys` is the same list, and only grows, until the keys are renumbered."""

    keys: Sequence[str]
    sources: Ints  # UNASSIGNED before its first tick, and REMOVED if it is no longer an input
    marks: Ints  # a number that changes when its timestamps advance
    progress: Ints = np.zeros(0, np.int64)  # its newest timestamp, in the engine's time


def encode_sources(sources: Sequence[SourceClock]) -> dict[str, int]:
    """Return the saved fields of `ClockSettings`."""
    return {
        "all_sources": _build_mask([True] * len(sources)),
        "ordered_sources": _build_mask([source.ordered for source in sources]),
        "per_key_sources": _build_mask([source.clock_per_key for source in sources]),
    }


def _build_mask(flags: Sequence[bool]) -> int:
    """Return the flags as the bits of a signed 64-bit integer."""
    mask = sum(bool(flag) << index for index, flag in enumerate(flags))
    return mask - (mask >> 63 << 64)
