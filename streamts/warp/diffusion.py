"""The transition kernel of a random walk on a grid, shared by the filter and the batch fits.

The kernel is the discrete Gaussian: a step of k cells has probability exp(-v) I_k(v). Unlike a
sampled normal density, it has variance v however small v is, and n steps equal one step of variance
n v exactly.
"""

import math
from typing import Self

import numpy as np

from streamts.kernels.arrays import Ints, Matrix, Vector
from streamts.kernels.compiler.simd import LANES, load, load_masked, store
from streamts.kernels.jit import inline, inline_view, jit_optsize
from streamts.kernels.record import Record, Shared

# In grid widths. On a circular grid, a step with this sd already has a uniform distribution.
MAX_STEP_SD = 1.25
TAIL_SDS, TAIL_CELLS = 7.0, 5  # the truncated taps sum to less than 1e-11


class TransitionCache(Record):
    """A cache of convolution taps. Each slot holds the taps of its last requested variance."""

    cell_count: int
    variances: Shared[Vector]  # [slot], in squared cells
    radii: Shared[Ints]  # [slot]
    taps: Shared[Matrix]  # [slot, k]: the probability of a step of k cells, or of -k cells
    padded: Shared[Vector]  # scratch space for the padded input of a convolution

    @classmethod
    def create(cls, cell_count: int, slot_count: int = 1) -> Self:
        """Return an empty cache for `cell_count` cells, which must be a multiple of eight."""
        radius = math.ceil(TAIL_SDS * MAX_STEP_SD * cell_count) + TAIL_CELLS
        return cls(
            cell_count=cell_count,
            variances=np.full(slot_count, np.nan),
            radii=slot_count,
            taps=(slot_count, radius + 1),
            padded=cell_count + 2 * (radius + LANES),
        )


@inline_view
def get_taps(cache: TransitionCache, slot: int, variance: float) -> Vector:
    """Return the taps for `variance`, recomputing them if `slot` holds another variance."""
    if variance != cache.variances[slot]:
        _compute_taps(cache, slot, variance)
    return cache.taps[slot, : cache.radii[slot] + 1]


@jit_optsize
def _compute_taps(cache: TransitionCache, slot: int, variance: float) -> None:
    max_sd = MAX_STEP_SD * cache.cell_count
    sd = math.sqrt(variance) if variance < max_sd**2 else max_sd
    radius, taps, ratio = int(TAIL_SDS * sd) + TAIL_CELLS, cache.taps[slot], 0.0
    for k in range(radius, 0, -1):  # I_k / I_(k-1), by the stable backward recurrence
        taps[k] = ratio = 1.0 / (2.0 * k / (sd * sd) + ratio)
    taps[0] = total = 1.0
    for k in range(1, radius + 1):
        taps[k] *= taps[k - 1]
        total += 2.0 * taps[k]
    for k in range(radius + 1):
        taps[k] /= total
    cache.variances[slot], cache.radii[slot] = variance, radius


@inline
def apply_diffusion(
    taps: Vector, source: Vector, shift: int, padded: Vector, target: Vector
) -> None:
    """Convolve `source` with `taps` into `target`, whose cell 0 is cell `shift` of `source`.

    Probability mass that leaves the grid is discarded.
    """
    for i in range(0, target.size + 2 * taps.size, LANES):
        store(padded, i, load_masked(source, shift - taps.size + i, 0.0))
    _convolve_taps(taps, padded, taps.size, target)


@inline
def apply_circular_diffusion(taps: Vector, values: Vector, padded: Vector) -> None:
    """Convolve `values` with `taps` in place, with periodic boundaries."""
    margin = -(-taps.size // LANES) * LANES
    cell = -margin % values.size
    for i in range(0, values.size + 2 * margin, LANES):
        store(padded, i, load(values, cell))
        cell = cell + LANES if cell + LANES < values.size else 0
    _convolve_taps(taps, padded, margin, values)


@jit_optsize
def _convolve_taps(taps: Vector, padded: Vector, margin: int, target: Vector) -> None:
    for cell in range(0, target.size, LANES):
        center = margin + cell
        total = taps[0] * load(padded, center)
        for k in range(1, taps.size):
            total += taps[k] * (load(padded, center - k) + load(padded, center + k))
        store(target, cell, total)
