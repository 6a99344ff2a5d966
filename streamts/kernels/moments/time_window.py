"""Sums and moments of the ticks in a time window, (t - window, t], in amortized constant time.

The ticks are a queue of two stacks. Each older tick holds the suffix sums from itself to the end of
its stack, and the newer ticks have one running sum, so nothing is subtracted. When the older stack
is empty, all ticks move to it. The latest becomes the origin of the sums, and expires last.
"""

import math
from typing import Any, Self

from streamts.kernels.arrays import Vector
from streamts.kernels.buffer import Buffer, view_buffer_floats
from streamts.kernels.correlation.statistic import Statistic
from streamts.kernels.history import copy_values
from streamts.kernels.jit import inline, kernel
from streamts.kernels.moments.central_moments import UNDEFINED, Moments, center_sums
from streamts.kernels.moments.moment_sums import SUM_COUNT, add_sums
from streamts.kernels.record import Record, Saved

# The words of a tick: its time, then its sums. A newer tick has x and y in place of their sums.
UNIVARIATE_WORDS, BIVARIATE_WORDS = 3, 1 + SUM_COUNT


class TimeWindow(Record):
    statistic: int  # a `Statistic`
    ddof: int
    length: float  # in nanoseconds, like the other times
    min_elapsed: float  # since the first tick
    min_span: float  # from the oldest tick in the window to the latest
    min_periods: int
    tick_words: int
    max_rows: int
    first_time: Saved[float]  # NaN before the first tick
    # Word indices in the buffer: the oldest tick in the window, and the first of the newer stack.
    head: Saved[int]
    split: Saved[int]
    origin_x: Saved[float]
    origin_y: Saved[float]
    newer_sums: Saved[Vector]

    @classmethod
    def create(
        cls,
        statistic: Statistic,
        length: int,
        min_periods: int | None,
        ddof: int,
        max_rows: int,
    ) -> Self:
        """Return the initial state, for calls of at most `max_rows` rows."""
        is_covered = min_periods is not None or statistic == Statistic.SUM
        return cls(
            statistic=statistic,
            ddof=ddof,
            length=length,
            min_elapsed=length if min_periods is None else 0,
            min_span=0 if is_covered else length / 2,
            min_periods=min_periods or statistic.get_default_periods(ddof),
            tick_words=UNIVARIATE_WORDS if statistic.series_count == 1 else BIVARIATE_WORDS,
            max_rows=max_rows,
            first_time=math.nan,
            newer_sums=SUM_COUNT,
        )


@inline
def slide_window(
    window: TimeWindow,
    buffer: Buffer,
    time: Vector,
    x: Vector,
    y: Vector,
    write: Any,
    out: Any,
    tick_words: int,
) -> bool:
    """Call a writer of `central_moments` for each row, and return whether the last row is warming.

    `tick_words` is that of `window`, as a constant. A sum omits the ticks whose `x` is NaN.
    """
    ticks, end = view_buffer_floats(buffer), buffer.used
    head = min(max(window.head, 0), end) // tick_words * tick_words
    split, origin = min(window.split, end), (window.origin_x, window.origin_y)
    end = end // tick_words * tick_words
    newer, statistic = _load_sums(window.newer_sums, 0, BIVARIATE_WORDS), window.statistic
    is_sum = statistic == Statistic.SUM
    if math.isnan(window.first_time):
        window.first_time = time[0]
    is_warming = True
    for i in range(time.size):
        now, latest = time[i], (x[i], y[i])
        if math.isnan(latest[0]):
            write(statistic, UNDEFINED, out, i)
            continue
        ticks[end] = now
        _store_sums(ticks, end + 1, tick_words, (x[i], 0.0, y[i], 0.0, 0.0))
        end += tick_words
        while now - ticks[head] >= window.length:
            head += tick_words
        if head < split:
            newer = add_sums(newer, _compute_terms(latest, origin))
        else:
            origin, newer = (0.0, 0.0) if is_sum else latest, (0.0, 0.0, 0.0, 0.0, 0.0)
            _rebuild_older_stack(ticks, head, end, tick_words, origin)
            split = end = end - head
            head = 0
        sums = add_sums(_load_sums(ticks, head + 1, tick_words), newer)
        count = (end - head) // tick_words
        is_warming = (
            count < window.min_periods
            or now - window.first_time < window.min_elapsed
            or now - ticks[head] < window.min_span
        )
        moments = center_sums(sums, math.nan if is_warming else count, origin, latest, window.ddof)
        if is_sum:
            moments = Moments(math.nan if is_warming else sums[0], 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        write(statistic, moments, out, i)
    window.head, window.split, (window.origin_x, window.origin_y) = head, split, origin
    _store_sums(window.newer_sums, 0, tick_words, newer)
    buffer.used, buffer.required = end, end + window.max_rows * tick_words
    return is_warming


@kernel
def _rebuild_older_stack(ticks: Vector, head: int, end: int, tick_words: int, origin: Any) -> None:
    """Move the ticks from `head` to the start of the buffer, and compute their suffix sums."""
    copy_values(ticks[head:end], ticks)
    sums = 0.0, 0.0, 0.0, 0.0, 0.0
    for start in range(end - head - tick_words, -1, -tick_words):
        x, _, y, _, _ = _load_sums(ticks, start + 1, tick_words)
        sums = add_sums(sums, _compute_terms((x, y), origin))
        _store_sums(ticks, start + 1, tick_words, sums)


@inline
def _compute_terms(values: Any, origin: Any) -> Any:
    x, y = values[0] - origin[0], values[1] - origin[1]
    return x, x * x, y, x * y, y * y


@inline
def _load_sums(words: Vector, start: int, tick_words: int) -> Any:
    if tick_words == UNIVARIATE_WORDS:
        return words[start], words[start + 1], 0.0, 0.0, 0.0
    return words[start], words[start + 1], words[start + 2], words[start + 3], words[start + 4]


@inline
def _store_sums(words: Vector, start: int, tick_words: int, sums: Any) -> None:
    words[start], words[start + 1] = sums[:2]
    if tick_words == BIVARIATE_WORDS:
        words[start + 2], words[start + 3], words[start + 4] = sums[2:]
