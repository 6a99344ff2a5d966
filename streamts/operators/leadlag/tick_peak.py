"""The lead, its significance and its confidence interval, from the sums of `tick_overlaps`.

Ticks come in bursts, whose terms are far from independent. So the variance of a sum, or of the
difference between two cells, is estimated from the window's blocks.
"""

import math
from typing import Self

import numpy as np

from streamts.durations import SECOND
from streamts.kernels.arrays import Vector
from streamts.kernels.correlation.lag_cells import get_edge, get_midpoint
from streamts.kernels.correlation.tick_overlaps import (
    BLOCK_COUNT,
    SCORE_SQUARES,
    SCORES,
    SIDE_CELLS,
    SIGNS,
    TickOverlaps,
)
from streamts.kernels.jit import inline, jit_optsize, kernel
from streamts.kernels.record import Record, Saved, Shared
from streamts.operators.leadlag.peak import (
    INTERVAL_Z_SCORE,
    SIGNIFICANCE_LEVEL,
    compute_lead_lag_ratio,
)
from streamts.operators.leadlag.tick_result import (
    AT_EDGE,
    BEYOND_RANGE,
    CORR,
    FIELD_COUNT,
    INSTANT_CORR,
    LEADER,
    PVALUE,
    RATIO,
    SIGNIFICANT,
    set_interval,
    set_lead,
)

# Once a leader is named, it is kept while its peak exceeds the other side by this z-score.
RETAIN_Z_SCORE = 0.25
# A peak that exceeds lag 0 by less than this fraction needs a higher z-score to lead.
MIN_LEAD_GAIN, SMALL_GAIN_DISCOUNT = 0.05, 0.6
PLATEAU_Z_SCORE = 4.0  # periodic ticks give a flat peak with steep sides, whose middle is the lead
COPY_CORRELATION = 0.7  # at lag 0, above which one series may be a sample of the other
COPY_SIMULTANEOUS_SHARE, COPY_Z_MARGIN = 0.4, 1.5  # likewise, and the z-score that it adds
RETAIN_TEST_COUNT = 2  # its lag is then roughly known in advance


class TickPeak(Record):
    unit: int  # in nanoseconds
    bar_seconds: float
    result: Saved[Vector]  # the fields of `TickLeadLagResult`
    scores: Shared[Vector]  # [cell]: their sum over the blocks
    corr: Shared[Vector]  # [cell]
    deficits: Shared[Vector]  # [cell]: the z-score by which it is below the peak
    likelihoods: Shared[Vector]  # [cell]

    @classmethod
    def create(cls, unit: int, every: int) -> Self:
        cell_count = 2 * SIDE_CELLS + 1
        return cls(
            unit=unit,
            bar_seconds=every / SECOND,
            result=np.full(FIELD_COUNT, math.nan),
            scores=cell_count,
            corr=cell_count,
            deficits=cell_count,
            likelihoods=cell_count,
        )


@jit_optsize
def find_tick_peak(peak: TickPeak, overlaps: TickOverlaps) -> None:
    """Fill `peak.result` from `overlaps`, with NaN if either price has no increment."""
    result, cells, scores = peak.result, overlaps.cells, peak.scores
    count, middle = cells.count, cells.count // 2
    if not _sum_blocks(peak, overlaps):
        result[:] = math.nan
        return
    best = middle
    for cell in range(count):
        if abs(scores[cell]) > abs(scores[best]):
            best = cell
    retains_leader = result[LEADER] * (best - middle) > 0
    test_count = RETAIN_TEST_COUNT if retains_leader else count  # for the Bonferroni correction
    pvalue = min(test_count * math.erfc(_compute_z_score(peak, overlaps, best) / math.sqrt(2)), 1.0)
    _compute_deficits(peak, overlaps, best)
    first, last = _find_interval(peak.deficits, count, best, retains_leader)
    selected = _select_median_cell(peak.deficits, peak.likelihoods, first, last)
    lag = get_midpoint(cells, selected)
    is_inside = first > 1 and last < count - 2
    if is_inside and min(peak.deficits[first - 2], peak.deficits[last + 2]) > PLATEAU_Z_SCORE:
        lag = (get_edge(cells, first) + get_edge(cells, last + 1)) / 2
    is_significant = pvalue <= SIGNIFICANCE_LEVEL
    if not is_significant:
        first, last = 0, count - 1
    low = max(get_edge(cells, first), -cells.max_lag) if first else -cells.max_lag
    high = get_edge(cells, last + 1) if last < count - 1 else cells.max_lag
    unit, center = float(peak.unit), cells.center
    set_lead(result, (center + lag) * unit / SECOND, peak.bar_seconds)
    set_interval(
        result, (center + low) * unit / SECOND, (center + high) * unit / SECOND, peak.bar_seconds
    )
    result[CORR], result[INSTANT_CORR] = peak.corr[selected], peak.corr[middle]
    result[SIGNIFICANT], result[PVALUE] = is_significant, pvalue
    result[RATIO] = compute_lead_lag_ratio(peak.corr, middle)
    result[AT_EDGE] = selected in (0, count - 1)
    result[BEYOND_RANGE] = is_significant and (first == 0 or last == count - 1)


@kernel
def _sum_blocks(peak: TickPeak, overlaps: TickOverlaps) -> bool:
    """Fill `peak.scores` and `peak.corr`, and return whether the correlations are defined."""
    x_squares = y_squares = 0.0
    for block in range(BLOCK_COUNT):
        x_squares += overlaps.squares[block, 0]
        y_squares += overlaps.squares[block, 1]
    scale = math.sqrt(x_squares) * math.sqrt(y_squares)
    scores, corr, count = peak.scores, peak.corr, overlaps.cells.count
    if not 0.0 < scale < math.inf:
        corr[:] = math.nan
        return False
    scores[:] = corr[:] = 0.0
    for block in range(BLOCK_COUNT):
        block_scores, products = overlaps.sums[block, SCORES], overlaps.products[block]
        for cell in range(count):
            scores[cell] += block_scores[cell]
            corr[cell] += products[cell]
    for cell in range(count):
        corr[cell] = min(max(corr[cell] / scale, -1.0), 1.0)
    return True


@inline
def _compute_z_score(peak: TickPeak, overlaps: TickOverlaps, cell: int) -> float:
    """Return the z-score of `cell`, by the larger of the variances from terms and from blocks."""
    total, squares, term_squares, block_count = peak.scores[cell], 0.0, 0.0, 0
    for block in range(BLOCK_COUNT):
        squares += np.float64(overlaps.sums[block, SCORES, cell]) ** 2
        term_squares += overlaps.sums[block, SCORE_SQUARES, cell]
        block_count += overlaps.sums[block, SCORE_SQUARES, cell] > 0
    if block_count < 2:
        return 0.0
    block_variance = (squares - total * total / block_count) * block_count / (block_count - 1)
    return float(abs(total) / math.sqrt(max(block_variance, term_squares)))


@kernel
def _compute_deficits(peak: TickPeak, overlaps: TickOverlaps, best: int) -> None:
    deficits, scores, count = peak.deficits, peak.scores, overlaps.cells.count
    deficits[:] = 0.0
    for block in range(BLOCK_COUNT):
        sums = overlaps.sums[block, SCORES]
        best_sum = sums[best]
        for cell in range(count):
            difference = np.float64(best_sum - sums[cell])
            deficits[cell] += difference * difference
    best_score, sign, middle = scores[best], math.copysign(1.0, scores[best]), count // 2
    for cell in range(count):
        deficit = sign * (best_score - scores[cell]) / math.sqrt(deficits[cell])
        deficits[cell] = deficit if deficits[cell] else 0.0
    if sign * scores[middle] > (1 - MIN_LEAD_GAIN) * abs(scores[best]):
        deficits[middle] *= SMALL_GAIN_DISCOUNT
    is_simultaneous = overlaps.simultaneous_share > COPY_SIMULTANEOUS_SHARE
    if is_simultaneous or abs(peak.corr[middle]) > COPY_CORRELATION:
        # Momentum can move the peak of a series against a sparser sample of itself off lag 0. It
        # cannot make their directions agree more often than they do at lag 0.
        total = squares = 0.0
        for block in range(BLOCK_COUNT):
            signs = overlaps.sums[block, SIGNS]
            difference = np.float64(signs[best] - signs[middle])
            total, squares = total + difference, squares + difference * difference
        sign_deficit = sign * total / math.sqrt(max(squares, 1.0))
        if is_simultaneous:
            sign_deficit -= COPY_Z_MARGIN
        deficits[middle] = max(min(deficits[middle], sign_deficit), 0.0)


@inline
def _find_interval(
    deficits: Vector, count: int, best: int, retains_leader: bool
) -> tuple[int, int]:
    """Return the first and last cell that is not significantly below `best`."""
    first = last = best
    for cell in range(count):
        opposes_leader = retains_leader and (cell - count // 2) * (best - count // 2) <= 0
        if deficits[cell] <= (RETAIN_Z_SCORE if opposes_leader else INTERVAL_Z_SCORE):
            first, last = min(first, cell), max(last, cell)
    return first, last


@inline
def _select_median_cell(deficits: Vector, likelihoods: Vector, first: int, last: int) -> int:
    """Return the median cell by likelihood, which is more stable than a broad peak's maximum."""
    balance = 0.0
    for cell in range(first, last + 1):
        likelihoods[cell] = math.exp(-(deficits[cell] ** 2) / 2)
        balance += likelihoods[cell]
    for cell in range(first, last):
        balance -= 2 * likelihoods[cell]
        if balance <= 0:
            return cell
    return last
