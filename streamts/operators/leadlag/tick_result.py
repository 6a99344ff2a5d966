"""The fields of `LeadLag` on exact timestamps."""

import math
from typing import NamedTuple

from streamts.kernels.arrays import Vector
from streamts.kernels.jit import inline
from streamts.operators.fields import Count, Flag, Number


class TickLeadLagResult(NamedTuple):
    lag: Count
    corr: Number
    low: Number
    high: Number
    significant: Flag
    pvalue: Number
    leader: Count
    refined: Number
    ratio: Number
    at_edge: Flag
    instant_corr: Number
    seconds: Number
    low_seconds: Number
    high_seconds: Number
    beyond_range: Flag


FIELD_COUNT = len(TickLeadLagResult._fields)
# The index of each field in a result vector.
LAG, CORR, LOW, HIGH, SIGNIFICANT, PVALUE, LEADER, REFINED, RATIO, AT_EDGE = range(10)
INSTANT_CORR, SECONDS, LOW_SECONDS, HIGH_SECONDS, BEYOND_RANGE = range(10, FIELD_COUNT)


@inline
def round_to_bars(seconds: float, bar_seconds: float) -> float:
    """Return `seconds` as a whole number of bars, with halves rounded away from 0."""
    if math.isnan(seconds):
        return seconds
    return math.copysign(math.floor(abs(seconds) / bar_seconds + 0.5), seconds) + 0.0


@inline
def set_lead(result: Vector, seconds: float, bar_seconds: float) -> None:
    result[SECONDS], result[REFINED] = seconds, seconds / bar_seconds
    result[LAG] = round_to_bars(seconds, bar_seconds)


@inline
def set_interval(result: Vector, low: float, high: float, bar_seconds: float) -> None:
    """Set the bounds from `low` and `high` in seconds, and the leader that they imply."""
    result[LOW_SECONDS], result[HIGH_SECONDS] = low, high
    result[LOW], result[HIGH] = low / bar_seconds, high / bar_seconds
    result[LEADER] = 1.0 * (low > 0) - 1.0 * (high < 0)
