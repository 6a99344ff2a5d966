"""The protocol by which `replay` passes a recording's receive times to a `WebSocket` source.

A source sends `HEADER` to loopback servers only. A server that returns it prefixes each message
with its receive time, in nanoseconds since the epoch. Other clients get the messages unchanged.
"""

from typing import Any

import numpy as np

from streamts.kernels.arrays import Ints

HEADER = "Streamts-Receive-Times"
PREFIX_LENGTH = 19


def add_receive_time(frame: str | bytes, receive_time: int) -> str | bytes:
    prefix = f"{receive_time:0{PREFIX_LENGTH}d}"
    return prefix + frame if isinstance(frame, str) else prefix.encode() + frame


def split_receive_times(frames: list[Any]) -> tuple[list[Any], Ints]:
    """Return `frames` without their prefixes, and the receive times."""
    times = np.array([int(frame[:PREFIX_LENGTH]) for frame in frames], np.int64)
    return [frame[PREFIX_LENGTH:] for frame in frames], times
