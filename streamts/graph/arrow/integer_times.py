"""Infers the unit of a table's integer times, and converts them to nanoseconds."""

import bisect
import enum

import numpy as np

from streamts.durations import DAY, EPOCH_UNITS, MAX_TIMESTAMP, PLAUSIBLE_TIMESTAMPS, SECOND
from streamts.kernels.arrays import Ints

# The ranges of plausible epochs in each unit, and the scale in each range. It is 0 outside them.
EPOCH_BOUNDS = [
    bound // scale
    for scale in EPOCH_UNITS.values()
    for bound in (PLAUSIBLE_TIMESTAMPS.start, PLAUSIBLE_TIMESTAMPS.stop)
]
EPOCH_SCALES = np.array([0, *(item for scale in EPOCH_UNITS.values() for item in (scale, 0))])
MAX_SENTINELS = 3  # distinct integers, such as 0 and -1, that a small table of epochs may contain
MAX_EPOCH_STEP = 31 * DAY


class IntegerTimes(enum.StrEnum):
    """How a graph reads a column of integer times. Its first column decides, if it can."""

    UNDECIDED = "undecided"
    AT_ORIGIN = "at_origin"  # undecided, after times that were all 0 or -1
    EPOCHS = "epochs"  # in the unit that each one's magnitude shows, or else that of the others
    NANOSECONDS = "nanoseconds"


def scale_integers(counts: Ints, mode: IntegerTimes) -> tuple[Ints, IntegerTimes]:
    """Return `counts` as nanoseconds, and the `mode` for the next column."""
    if mode is IntegerTimes.NANOSECONDS:
        return counts, mode
    # `argmin` has a fraction of the overhead of `min`.
    if (minimum := counts.item(counts.argmin())) >= PLAUSIBLE_TIMESTAMPS.start:
        return counts, mode
    if mode is IntegerTimes.EPOCHS:
        index = bisect.bisect(EPOCH_BOUNDS, minimum)
        if (scale := EPOCH_SCALES[index]) and counts.item(counts.argmax()) < EPOCH_BOUNDS[index]:
            return counts * scale, mode
    scales = EPOCH_SCALES[np.searchsorted(EPOCH_BOUNDS, counts, "right")]
    is_undecided = mode is not IntegerTimes.EPOCHS
    if is_undecided:
        mode = _classify_integers(counts, scales, mode)
    if mode is not IntegerTimes.EPOCHS or not scales.any():
        return counts, mode
    if not scales.all():
        scale = _get_median_scale(scales)
        is_in_range = (-MAX_TIMESTAMP // scale < counts) & (counts <= MAX_TIMESTAMP // scale)
        if (rows := np.flatnonzero(~is_in_range & (scales == 0))).size and is_undecided:
            raise ValueError(
                f"the time {counts[rows[0]]} is outside the years 1678 to 2262 in the unit of the "
                "other integer times; remove or correct its tick"
            )
        scales[scales == 0] = scale
        scales[rows] = 1  # a running graph counts these ticks as late or wild
    return counts * scales, mode


def _classify_integers(counts: Ints, scales: Ints, mode: IntegerTimes) -> IntegerTimes:
    """Tell epochs from nanoseconds since an origin of 0, which pass through the same ranges."""
    if not scales.any():
        is_at_origin = -1 <= counts.min() <= counts.max() <= 0
        return IntegerTimes.AT_ORIGIN if is_at_origin else IntegerTimes.NANOSECONDS
    if mode is IntegerTimes.AT_ORIGIN or np.mean(scales == _get_median_scale(scales)) < 0.99:
        return (
            IntegerTimes.EPOCHS if _is_epoch_cluster(counts, scales) else IntegerTimes.NANOSECONDS
        )
    # Multiples of a billion are whole seconds, unless there is only one and it is a recent epoch.
    is_one_epoch = counts.min() == counts.max() >= 10**12
    return (
        IntegerTimes.EPOCHS if is_one_epoch or np.any(counts % SECOND) else IntegerTimes.UNDECIDED
    )


def _is_epoch_cluster(counts: Ints, scales: Ints) -> bool:
    """Return whether `counts` are closely spaced epochs, apart from a few sentinels.

    Nanoseconds that rose from 0 in such small steps would have many values outside the ranges.
    """
    if np.unique(counts[scales == 0]).size > MAX_SENTINELS:
        return False
    times = np.unique((counts * scales)[scales != 0])
    if not np.any(times % (1000 * SECOND)):  # round numbers of nanoseconds
        return False
    # A few times may be the first nanoseconds after 0: within 4.2 s, or around a whole second.
    may_follow_origin = _get_median_scale(scales) == SECOND or not all(counts[scales != 0] % SECOND)
    if times.size <= MAX_SENTINELS and may_follow_origin:
        return False
    return bool(times.size == 1 or np.median(np.diff(times)) <= MAX_EPOCH_STEP)


def _get_median_scale(scales: Ints) -> int:
    return int(np.quantile(scales[scales != 0], 0.5, method="lower"))
