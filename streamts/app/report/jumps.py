"""Removal of one-off discontinuities, such as a split, that would decide a finding on their own."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamts.app.report.aligned_series import (
    MIN_INTERVALS,
    AlignedSample,
    BarSeries,
    compute_shared_changes,
)
from streamts.app.report.inference import standardize_values
from streamts.kernels.arrays import Ints, Vector

MAX_JUMPS = 4  # per series; more are a feature of the series
# A jump is at least MAX_DEVIATIONS standard deviations of the other changes or, in a short sample,
# MIN_DEVIATIONS and half of the variance. In a long sample it is also a sixth of the variance.
MIN_DEVIATIONS, MAX_DEVIATIONS, MIN_VARIANCE_RATIO = 8, 15, 0.2
GAP_SPACINGS, GAP_WEIGHT = 50, 0.02  # a change over a night or a weekend is expected to be large
MIN_SHARED_CORRELATION, MAX_CORRELATION_GAIN = 0.3, 0.25


class Jump(NamedTuple):
    name: str
    time: int
    before: float
    after: float


def remove_jumps(sample: AlignedSample) -> tuple[AlignedSample, list[Jump]]:
    """Return `sample` with each series joined across its jumps, and those jumps."""
    adjusted, jumps = [], []
    for series in sample.series:
        ticks = series.ticks
        levels = np.log(ticks.values) if series.is_price else ticks.values
        others = [other for other in sample.series if other is not series]
        rows = [  # a crash that related series share is no jump
            row
            for row in _find_dominant_changes(ticks.times, levels)
            if not any(_is_shared_move(series, other, ticks.times[row]) for other in others)
        ]
        jumps += [
            Jump(series.name, int(ticks.times[row]), *ticks.values[row - 1 : row + 1].tolist())
            for row in rows
        ]
        adjusted.append(_replace_levels(series, _join_levels(levels, rows)) if rows else series)
    return replace(sample, series=adjusted), jumps


def _find_dominant_changes(times: Ints, levels: Vector) -> list[int]:
    """Return the index of the tick that ends each jump."""
    spacings, squares = np.diff(times), np.diff(levels) ** 2
    squares[spacings > GAP_SPACINGS * spacings.mean()] *= GAP_WEIGHT
    rows = np.flatnonzero(squares)
    if rows.size < MIN_INTERVALS:
        return []
    rows = rows[np.argpartition(-squares[rows], range(MAX_JUMPS))]
    for count in range(MAX_JUMPS, 0, -1):
        others = squares[rows[count:]]
        ratio = min(max(others.size, MIN_DEVIATIONS**2), MAX_DEVIATIONS**2) / others.size
        if squares[rows[count - 1]] >= max(ratio, MIN_VARIANCE_RATIO) * others.sum():
            return _select_level_shifts(levels, sorted((rows[:count] + 1).tolist()), others.mean())
    return []


def _select_level_shifts(levels: Vector, rows: list[int], variance: float) -> list[int]:
    """Omit the changes that only undo a gradual move, as removing one would shift the level."""
    joined, selected = _join_levels(levels, rows), []
    for row in rows:
        # Over this many rows, a random walk moves by a fifth of the jump.
        radius = int(min((levels[row] - levels[row - 1]) ** 2 / variance / 25, levels.size)) + 1
        nearby = slice(max(row - radius, 0), row + radius)
        if joined[nearby].std() < levels[nearby].std():
            selected.append(row)
    return selected


def _is_shared_move(series: BarSeries, other: BarSeries, time: int) -> bool:
    """Return whether the change at `time` only confirms a correlation with `other`."""
    bars, changes = compute_shared_changes(series, other)
    index = bars.searchsorted(series.bars[series.times.searchsorted(time)])
    if bars.size < MIN_INTERVALS or index == bars.size:
        return False
    full, rest = (
        float(np.mean(standardize_values(x) * standardize_values(y)))
        for x, y in (changes, np.delete(changes, index, axis=1))
    )
    gain = (full - rest) * np.sign(rest)
    return bool(abs(rest) >= MIN_SHARED_CORRELATION and 0 < gain <= MAX_CORRELATION_GAIN)


def _join_levels(levels: Vector, rows: list[int]) -> Vector:
    """Set the changes that end at `rows` to 0. The longest stretch between them keeps its level."""
    changes = np.diff(levels, prepend=levels[0])
    changes[rows] = 0
    starts = [0, *rows]
    anchor = starts[np.diff([*starts, levels.size]).argmax()]
    joined = changes.cumsum()
    return np.asarray(joined + (levels[anchor] - joined[anchor]))


def _replace_levels(series: BarSeries, levels: Vector) -> BarSeries:
    ticks = replace(series.ticks, values=np.exp(levels) if series.is_price else levels)
    last_rows = ticks.times.searchsorted(series.times, "right") - 1
    return replace(series, values=ticks.values[last_rows], ticks=ticks)
