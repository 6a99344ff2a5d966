"""A sequential test for a shift in time of the whole `lag_template`, by any amount.

Each event has a likelihood under the template, and one under each shift of it. A CUSUM for each
shift sums their log ratios. Four rules adapt it to real feeds:

- Events in one direction that are close in time, relative to the shift, share one unit of weight.
- A shift is tested only after the template has clearly beaten it.
- It must also beat the uniform template, so that a weaker relationship is no shift.
- It must also beat its mixture with the template, so that a second peak is no shift.
"""

import math
from typing import Self

import numpy as np

from streamts.kernels.arrays import Ints, Matrix
from streamts.kernels.compiler.simd import (
    LANES,
    broadcast,
    extract_lane,
    load,
    maximum,
    minimum,
    round_up_to_lanes,
    store,
    where,
)
from streamts.kernels.correlation.lag_cells import LagCells, get_midpoint
from streamts.kernels.correlation.vector_scans import ROW_LENGTH, Floats32, add_weighted_rows
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Record, Saved, Shared
from streamts.operators.leadlag.lag_template import LagTemplate

# The rows of `sums`. CHANGE is the CUSUM. It last left 0 at START_TIME, since when PRESENCE and
# DOMINANCE sum the log ratios against the uniform template and the mixture.
CHANGE, START_TIME, PRESENCE, DOMINANCE, REJECTION = range(5)
WEIGHT, LOG_LIKELIHOOD, MIXTURE_RATIO, EVIDENCE = range(4)  # the rows of `terms`
OUTLIER_LIKELIHOOD = 0.05  # added to each likelihood, for events that respond to nothing
MAX_LOG_RATIO = 3.0  # of one event
BURST_SHARE = 0.01  # of `max_lag`; with SHIFT_SHARE of the shift, the spacing for a weight of 1
SHIFT_SHARE = 0.6
PRESENCE_SHARE, DOMINANCE_SHARE = 0.5, 0.12  # the fractions of the threshold that they must reach
REJECTION_THRESHOLD = 16.0  # the log ratio by which the template must first beat a shift
NEIGHBOR_COUNT = 4  # on each side of the best shift, that its estimate averages over


class ShiftCusums(Record):
    sums: Saved[Matrix]  # [CHANGE or ..., shift]
    terms: Shared[Matrix]  # [WEIGHT or ..., shift]
    likelihoods: Shared[Floats32]  # [shift]
    rows: Shared[Ints]  # of `LagTemplate.shifted`, for which the event has a share
    row_shares: Shared[Floats32]
    roots: Shared[Floats32]  # [shift]: the 8th roots of `likelihoods`

    @classmethod
    def create(cls, cell_count: int) -> Self:
        padded_count = round_up_to_lanes(cell_count)
        return cls(
            sums=(5, padded_count),
            terms=(4, padded_count),
            likelihoods=ROW_LENGTH,
            rows=2 * cell_count,
            row_shares=2 * cell_count,
            roots=ROW_LENGTH,
        )


@kernel
def update_cusums(
    cusums: ShiftCusums,
    template: LagTemplate,
    cells: LagCells,
    shares: Matrix,
    time: int,
    spacing: float,
) -> tuple[int, float]:
    """Add an event at `time`. Return the shift with the most evidence, and that evidence."""
    _compute_likelihoods(cusums, template, cells.count, shares)
    _compute_terms(cusums, cells, spacing)
    sums, terms, best = cusums.sums, cusums.terms, cells.count // 2
    log_unshifted, zero = terms[LOG_LIKELIHOOD, best], broadcast(0.0)
    max_evidences = zero
    for i in range(0, cells.count, LANES):
        weight, log_shifted = load(terms[WEIGHT], i), load(terms[LOG_LIKELIHOOD], i)
        log_ratio = weight * minimum(log_shifted - log_unshifted, broadcast(MAX_LOG_RATIO))
        rejection, change = load(sums[REJECTION], i), load(sums[CHANGE], i)
        is_tested, is_running = rejection >= REJECTION_THRESHOLD, change > 0.0
        new_rejection = maximum(rejection - log_ratio, broadcast(-REJECTION_THRESHOLD))
        start_time = where(is_running, load(sums[START_TIME], i), broadcast(float(time)))
        change = where(is_tested, maximum(change + log_ratio, zero), zero)
        presence = where(is_running, load(sums[PRESENCE], i), zero)
        presence += weight * (log_shifted - math.log1p(OUTLIER_LIKELIHOOD))
        dominance = where(is_running, load(sums[DOMINANCE], i), zero)
        dominance += weight * load(terms[MIXTURE_RATIO], i)
        # These come first, or else LLVM turns the next two into masked stores, which are slow.
        store(sums[CHANGE], i, change)
        store(sums[PRESENCE], i, presence)
        store(sums[DOMINANCE], i, dominance)
        store(sums[START_TIME], i, start_time)
        store(sums[REJECTION], i, where(is_tested, rejection, new_rejection))
        bound = minimum(presence * (1 / PRESENCE_SHARE), dominance * (1 / DOMINANCE_SHARE))
        store(terms[EVIDENCE], i, minimum(change, bound))
        max_evidences = maximum(minimum(change, bound), max_evidences)
    max_evidence = 0.0
    for lane in range(LANES):
        max_evidence = max(max_evidence, extract_lane(max_evidences, lane))
    for shift in range(cells.count if max_evidence else 0):
        if terms[EVIDENCE, shift] == max_evidence:
            return shift, max_evidence
    return best, 0.0


@inline
def _compute_terms(cusums: ShiftCusums, cells: LagCells, spacing: float) -> None:
    """Fill `cusums.terms`. Roots and quotients are several times faster in 32 bits."""
    terms, likelihoods, starts, count = cusums.terms, cusums.likelihoods, cells.starts, cells.count
    weights, logs, ratios = terms[WEIGHT], terms[LOG_LIKELIHOOD], terms[MIXTURE_RATIO]
    step, min_burst_length = cells.step, BURST_SHARE * cells.max_lag
    for i in range(count // 2 + 1):  # the cells are symmetric
        distance = (step - starts[i] - starts[i + 1]) / 2
        weight = min(spacing / (distance * SHIFT_SHARE + min_burst_length), 1.0)
        weights[i] = weights[np.uint64(count - 1 - i)] = weight
    for i in range(count, weights.size):
        weights[i] = 0.0
    unshifted, one = likelihoods[count // 2], np.float32(1.0)
    roots = cusums.roots
    for i in range(logs.size):  # without 64-bit results, this loop has twice as many SIMD lanes
        roots[i] = math.sqrt(math.sqrt(math.sqrt(likelihoods[i])))
    for i in range(logs.size):
        # To 0.1% from 0.001 to 1,000, log(x) is 16 atanh(s), where s is from the 8th root of x.
        shifted, s = likelihoods[i], (roots[i] - one) / (roots[i] + one)
        logs[i] = s * (np.float32(16) + s * s * (np.float32(16 / 3) + s * s * np.float32(16 / 5)))
        # This approximates log(shifted / mixture), and is bounded.
        ratios[i] = np.float32(2) * (shifted - unshifted) / (np.float32(3) * shifted + unshifted)


@inline
def estimate_shift(cusums: ShiftCusums, cells: LagCells, best: int) -> float:
    """Return the posterior mean of the shifts around `best`, as a multiple of the step."""
    changes = cusums.sums[CHANGE]
    total = weighted_total = 0.0
    for shift in range(max(best - NEIGHBOR_COUNT, 0), min(best + NEIGHBOR_COUNT + 1, cells.count)):
        weight = math.exp(min(changes[shift] - changes[best], REJECTION_THRESHOLD))
        total += weight
        weighted_total += weight * get_midpoint(cells, shift)
    return float(math.floor(weighted_total / total / cells.step + 0.5) * cells.step)


@inline
def _compute_likelihoods(
    cusums: ShiftCusums, template: LagTemplate, count: int, shares: Matrix
) -> None:
    rows, row_shares, row_count = cusums.rows, cusums.row_shares, 0
    for cell in range(count):
        for polarity in range(2):
            share, index = shares[polarity, cell], np.uint64(row_count)
            rows[index], row_shares[index] = 2 * cell + polarity, share
            row_count += share > 0
    cusums.likelihoods[:] = OUTLIER_LIKELIHOOD
    add_weighted_rows(template.shifted, rows[:row_count], row_shares, cusums.likelihoods)
