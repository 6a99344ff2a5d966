"""Sentences on a lead and its changes, which alerts, the terminal and the report share."""

import math
from typing import NamedTuple

from streamts.durations import SECOND
from streamts.time_format import format_bar_timestamp, format_seconds


class LeadChange(NamedTuple):
    """A drift alert for a pair. A positive lead means that the first series is ahead."""

    time: int
    start_time: int | None  # the estimated beginning of the change
    old_seconds: float
    new_seconds: float  # NaN if the relationship was lost
    latency_seconds: tuple[float, float]  # the change in each feed's delay, or NaN
    has_latency_moved: bool | None  # whether that explains the change; None if it is unknown

    @property
    def shift_seconds(self) -> float:
        return self.new_seconds - self.old_seconds


def describe_lead(a: str, b: str, seconds: float, adverb: str = "") -> str:
    if not seconds:
        return f"{a} and {b} {adverb}move together"
    leader, follower = (a, b) if seconds > 0 else (b, a)
    return f"{leader} {adverb}leads {follower} by {format_seconds(abs(seconds))}"


def describe_shift(a: str, b: str, change: LeadChange, bar_length: int) -> str:
    """Describe the size, the direction and the start of `change`, and the role of latency.

    >>> change = LeadChange(0, 60 * SECOND, 0.1, 0.6, (0.0, -0.48), True)
    >>> print(describe_shift("x", "y", change, SECOND))  # doctest: +NORMALIZE_WHITESPACE
    y has been 500 ms later relative to x since about 1970-01-01 00:01:00 UTC.
    The latency of y fell by 480 ms with it, so suspect its clock or its feed.
    """
    since = ""
    if change.start_time is not None:
        since = f" {format_since(change.start_time, bar_length)}"
    if math.isnan(change.new_seconds):
        return since and f"It has been so{since}."
    direction = "later" if change.shift_seconds > 0 else "earlier"
    shift = format_seconds(abs(change.shift_seconds))
    text = f"{b} has been {shift} {direction} relative to {a}{since}."
    if change.has_latency_moved is None:
        return text
    if not change.has_latency_moved:
        return f"{text} Neither feed's latency moved with it."
    name, seconds = max(zip((a, b), change.latency_seconds, strict=True), key=lambda x: abs(x[1]))
    latency = f"{'rose' if seconds > 0 else 'fell'} by {format_seconds(abs(seconds))}"
    return f"{text} The latency of {name} {latency} with it, so suspect its clock or its feed."


def format_since(time: int, bar_length: int) -> str:
    return f"since about {format_bar_timestamp(time, max(bar_length, SECOND))}"


def describe_transition(a: str, b: str, old: float, new: float) -> str:
    """Describe a change of the lead, from `old` to `new` seconds.

    >>> describe_transition("XRP", "SOL", 0.8, 0.1)
    'XRP now leads SOL by 100 ms, was 800 ms'
    """
    previous = f" (was: {describe_lead(a, b, old)})"
    if math.isnan(new):
        return f"{a} and {b} have lost their link{previous}"
    if old * new > 0:
        previous = f", was {format_seconds(abs(old))}"
    return describe_lead(a, b, new, "now ") + previous


def describe_delays(delays: dict[str, float]) -> str:
    """Describe the median seconds from timestamp to receipt, which `delays` has for each feed."""
    return ", ".join(f"{name} {format_seconds(seconds)}" for name, seconds in delays.items())
