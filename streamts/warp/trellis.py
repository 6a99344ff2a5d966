"""The forward-backward algorithm and backward sampling on a grid of offsets.

The grid is a window that shifts by an integer number of cells per row. Every path starts in the
center cell.
"""

import math
from typing import Self

import numpy as np

from streamts.kernels.arrays import Bytes, Ints, Matrix, Vector
from streamts.kernels.compiler.exponential import exp
from streamts.kernels.compiler.prefix_sum import reduce_sum
from streamts.kernels.compiler.simd import (
    LANES,
    broadcast,
    extract_lane,
    iota,
    load,
    maximum,
    minimum,
    store,
    where,
)
from streamts.kernels.jit import inline, jit_entry
from streamts.kernels.record import Record
from streamts.warp.diffusion import TransitionCache, apply_diffusion, get_taps

MIN_CELL_WEIGHT = 1e-150  # a floor on each cell's weight, so that no row has probability 0
MIN_LOG_LIKELIHOOD = -140.0  # of a cell, relative to the maximum of its row


class Trellis(Record):
    """The shifts of the grid, and scratch space for the passes."""

    transitions: TransitionCache
    shifts: Ints  # [row]: the shift of the grid since the previous row, in cells
    beta: Vector  # [cell]: the scaled likelihood of all later rows
    weighted_beta: Vector
    second_difference: Vector

    @classmethod
    def create(cls, centers: Ints, cell_count: int) -> Self:
        shifts = np.diff(centers, prepend=centers[0])
        return cls(
            transitions=TransitionCache.create(cell_count),
            shifts=shifts,
            beta=cell_count,
            weighted_beta=cell_count,
            second_difference=cell_count,
        )


@jit_entry
def compute_likelihood(
    residuals: Matrix, is_pin: Bytes, precision: float, likelihood: Matrix
) -> float:
    """Set `likelihood` to the Gaussian likelihood of `residuals`, divided by each row's maximum.

    Return the sum of the logs of those maxima. In a row where `is_pin` is set, every cell except
    the center gets the minimum likelihood.
    """
    row_count, cell_count = residuals.shape
    total = 0.0
    for row in range(row_count):
        lane_minima = broadcast(math.inf)
        for cell in range(0, cell_count, LANES):
            squares = load(residuals, (row, cell)) * load(residuals, (row, cell))
            if is_pin[row]:
                squares = where(iota(cell) == cell_count // 2, squares, math.inf)
            store(likelihood, (row, cell), squares)
            lane_minima = minimum(squares, lane_minima)
        min_square = math.inf
        for i in range(LANES):
            min_square = min(min_square, extract_lane(lane_minima, i))
        for cell in range(0, cell_count, LANES):
            log_ratios = 0.5 * precision * (min_square - load(likelihood, (row, cell)))
            store(likelihood, (row, cell), exp(maximum(log_ratios, MIN_LOG_LIKELIHOOD)))
        total -= 0.5 * precision * min_square
    return total


@jit_entry
def run_forward_pass(
    trellis: Trellis, variances: Vector, likelihood: Matrix, weights: Matrix
) -> float:
    """Set `weights` to each row's filtering distribution, and return the log likelihood.

    `variances` holds the variance of the step into each row, in squared cells.
    """
    row_count, cell_count = weights.shape
    weights[0, :] = 0.0
    weights[0, cell_count // 2] = 1.0
    log_likelihood = 0.0
    for row in range(row_count):
        current, row_likelihood = weights[row], likelihood[row]
        if row:
            taps = get_taps(trellis.transitions, 0, variances[row])
            apply_diffusion(
                taps, weights[row - 1], trellis.shifts[row], trellis.transitions.padded, current
            )
        for cell in range(cell_count):
            current[cell] += MIN_CELL_WEIGHT
        total = _compute_dot(current, row_likelihood)
        inverse = 1.0 / total
        for cell in range(cell_count):
            current[cell] *= row_likelihood[cell] * inverse
        log_likelihood += math.log(total)
    return log_likelihood


@jit_entry
def run_backward_pass(
    trellis: Trellis, variances: Vector, likelihood: Matrix, weights: Matrix
) -> float:
    """Convert `weights` from filtering distributions to smoothing distributions, in place.

    Return the derivative of the log likelihood with respect to the log of a common factor on
    `variances`.
    """
    row_count, cell_count = weights.shape
    beta = trellis.beta
    weighted_beta = trellis.weighted_beta
    second_difference = trellis.second_difference
    beta[:] = 1.0
    derivative = 0.0
    for row in range(row_count - 1, 0, -1):
        taps = get_taps(trellis.transitions, 0, variances[row])
        previous, row_likelihood = weights[row - 1], likelihood[row]
        for cell in range(cell_count):
            weighted_beta[cell] = beta[cell] * row_likelihood[cell] + MIN_CELL_WEIGHT
        apply_diffusion(taps, weighted_beta, -trellis.shifts[row], trellis.transitions.padded, beta)
        inverse = 1.0 / (_compute_dot(previous, beta) + MIN_CELL_WEIGHT**2)
        # By the heat equation, the derivative in the variance is half the second difference.
        for cell in range(1, cell_count - 1):
            second_difference[cell] = beta[cell - 1] - 2.0 * beta[cell] + beta[cell + 1]
        derivative += 0.5 * variances[row] * _compute_dot(previous, second_difference) * inverse
        for cell in range(cell_count):
            beta[cell] *= inverse
            previous[cell] *= beta[cell]
    return derivative


@jit_entry
def sample_path(
    trellis: Trellis, variances: Vector, weights: Matrix, uniforms: Vector, path: Ints
) -> None:
    """Sample a cell per row into `path`, last row first, from the filtering `weights`."""
    row_count, cell_count = weights.shape
    path[-1] = _sample_index(weights[row_count - 1], uniforms[-1])
    for row in range(row_count - 1, 0, -1):
        taps = get_taps(trellis.transitions, 0, variances[row])
        probabilities = trellis.weighted_beta
        zero_step_cell = min(max(path[row] + trellis.shifts[row], 0), cell_count - 1)
        start = max(zero_step_cell - taps.size + 1, 0)
        end = min(zero_step_cell + taps.size, cell_count)
        for cell in range(start, end):
            probabilities[cell] = weights[row - 1, cell] * taps[abs(cell - zero_step_cell)]
        path[row - 1] = start + _sample_index(probabilities[start:end], uniforms[row - 1])


@inline
def _compute_dot(a: Vector, b: Vector) -> float:
    products = broadcast(0.0)
    for cell in range(0, a.size, LANES):
        products += load(a, cell) * load(b, cell)
    return reduce_sum(products)


@inline
def _sample_index(weights: Vector, uniform: float) -> int:
    """Return an index with probability proportional to `weights`, by inverse transform sampling."""
    remainder = uniform * weights.sum()
    for cell in range(weights.size - 1):
        remainder -= weights[cell]
        if remainder < 0.0:
            return cell
    return weights.size - 1
