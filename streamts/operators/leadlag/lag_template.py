"""The distribution of the lag between a change of y and the tick of x that it responds to.

Each change of y is modeled as the response to one of the nearby ticks of x, which has the same
direction or the opposite one. The template is the density of its lag and polarity, relative to a
uniform one. It is learned by online expectation-maximization, from a prior with a cusp at the
center. Normalizing over the nearby ticks cancels the level of activity, and so its daily cycle.
"""

import math
from typing import Self

import numpy as np

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.correlation.lag_cells import LagCells, get_edge, get_midpoint, get_width
from streamts.kernels.correlation.vector_scans import ROW_LENGTH, Matrix32
from streamts.kernels.jit import inline, jit_optsize, kernel
from streamts.kernels.record import Record, Saved, Shared

SAME, OPPOSITE = range(2)  # indices into the polarity axis
# The prior's mass, in changes of y: uniform for each polarity, and a cusp for each.
UNIFORM_PRIOR, CUSP_PRIORS = 45.0, (30.0, 10.0)
MAX_CUSP_STEPS = 10.0  # the distance from the center at which the cusp has half its height
MIN_POOLED_MASS = 2.0  # neighboring cells are pooled until they have this much
MIN_BUILD_INTERVAL, MAX_BUILD_INTERVAL = 16, 2048  # in changes of y
MAX_MASS = 20_000.0  # beyond it, old changes are forgotten exponentially
RETAINED_MASS = 100.0  # after the center moves
MODE_SHARE, MIN_MODE_MASS = 0.25, 4.0  # the mode's interval has this much of the net mass


class LagTemplate(Record):
    is_built: int  # whether `shifted` describes `density`; 0 in a restored state
    event_count: Saved[int]
    next_build: Saved[int]  # the `event_count` at which `density` is estimated again
    mass: Saved[Matrix]  # [polarity, cell]: the expected number of responses
    density: Saved[Matrix]  # [polarity, cell]
    # [2 * cell + polarity, shift]: the density there, if its center moved to the cell `shift`
    shifted: Matrix32
    edges: Shared[Vector]  # [cell]: its lower edge
    integrals: Shared[Matrix]  # [polarity, cell]: of the density, up to that edge

    @classmethod
    def create(cls, cell_count: int) -> Self:
        shape = 2, cell_count
        return cls(
            mass=shape,
            density=shape,
            shifted=(2 * cell_count, ROW_LENGTH),
            edges=cell_count + 1,
            integrals=(2, cell_count + 1),
        )


@jit_optsize
def estimate_density(template: LagTemplate, cells: LagCells) -> None:
    """Estimate `density` from the smoothed `mass` and the prior."""
    count, density = cells.count, template.density
    span = get_edge(cells, count) - get_edge(cells, 0)
    cusp_width = cells.step * min(1 + span / cells.step / 400, MAX_CUSP_STEPS)
    cusp_area = total = observed_mass = 0.0
    for cell in range(count):
        cusp_area += get_width(cells, cell) / (abs(get_midpoint(cells, cell)) + cusp_width)
    for polarity in range(2):
        for cell in range(count):
            cusp = 1 / (abs(get_midpoint(cells, cell)) + cusp_width) / cusp_area
            prior = UNIFORM_PRIOR / span + CUSP_PRIORS[polarity] * cusp
            density[polarity, cell] = prior + _pool_mass(template.mass[polarity], cells, cell)
            total += density[polarity, cell] * get_width(cells, cell)
            observed_mass += template.mass[polarity, cell]
    for polarity in range(2):
        for cell in range(count):
            density[polarity, cell] *= 2 * span / total
            template.mass[polarity, cell] *= min(MAX_MASS / observed_mass, 1.0)
    interval = min(max(template.event_count // 3, MIN_BUILD_INTERVAL), MAX_BUILD_INTERVAL)
    template.next_build, template.is_built = template.event_count + interval, False


@inline
def _pool_mass(mass: Vector, cells: LagCells, cell: int) -> float:
    """Return the mass per unit of lag around `cell`. A cell of one step needs no neighbors."""
    start, stop, total = cell, cell + 1, mass[cell]
    min_cells = 1 if cells.count < cells.starts.size - 1 else 2
    while (total < MIN_POOLED_MASS or stop - start < min_cells) and stop - start < cells.count:
        if start > 0:
            start -= 1
            total += mass[start]
        if stop < cells.count:
            total += mass[stop]
            stop += 1
    return float(total / (get_edge(cells, stop) - get_edge(cells, start)))


@kernel
def build_shifted_densities(template: LagTemplate, cells: LagCells) -> None:
    """Fill `shifted`. Each shift stands for its whole cell, so its density is averaged over it."""
    count, shifted, edges = cells.count, template.shifted, template.edges
    density, integrals = template.density, template.integrals
    _integrate_density(template, cells)
    for shift in range(count):
        shift_width, center = edges[shift + 1] - edges[shift], (edges[shift] + edges[shift + 1]) / 2
        total, low_cell, high_cell = 0.0, 0, 0
        for cell in range(count):
            cell_width = edges[cell + 1] - edges[cell]
            width = max(cell_width, shift_width)
            low = edges[cell] + (cell_width - width) / 2 - center
            high = low + width
            low_cell = _find_cell(edges, count, low, low_cell)
            high_cell = _find_cell(edges, count, high, high_cell)
            for polarity in range(2):
                upper = _get_integral(
                    edges, integrals[polarity], density[polarity], high, high_cell
                )
                lower = _get_integral(edges, integrals[polarity], density[polarity], low, low_cell)
                mean = shifted[2 * cell + polarity, shift] = (upper - lower) * (1 / width)
                total += mean * cell_width
        total /= 2 * (edges[count] - edges[0])
        for row in range(2 * count if total > 1 else 0):  # extrapolation must add no probability
            shifted[row, shift] *= 1 / total
    template.is_built = True


@jit_optsize
def move_template(template: LagTemplate, cells: LagCells, offset: float) -> None:
    """Re-express the template around a center that is `offset` later, with less weight."""
    total = 0.0
    for cell in range(cells.count):
        total += template.mass[SAME, cell] + template.mass[OPPOSITE, cell]
    span = get_edge(cells, cells.count) - get_edge(cells, 0)
    edges = template.edges
    _integrate_density(template, cells)
    for polarity in range(2):
        integrals, density = template.integrals[polarity], template.density[polarity]
        for cell in range(cells.count):
            low, high = edges[cell] + offset, edges[cell + 1] + offset
            area = _get_integral(
                edges, integrals, density, high, _find_cell(edges, cells.count, high, cell)
            )
            area -= _get_integral(
                edges, integrals, density, low, _find_cell(edges, cells.count, low, cell)
            )
            template.mass[polarity, cell] = area / (2 * span) * min(total, RETAINED_MASS)
    template.event_count = 0
    estimate_density(template, cells)


@jit_optsize
def find_mode(template: LagTemplate, cells: LagCells) -> tuple[float, float]:
    """Return the median and the width of the shortest interval that has much of the net mass.

    The net mass is that of the dominant polarity, less that of the other. The median is NaN if
    there is too little of it.
    """
    count, net_mass = cells.count, template.integrals[0]
    net_mass[0] = 0.0
    for cell in range(count):
        net_mass[cell + 1] = net_mass[cell] + (
            template.mass[SAME, cell] - template.mass[OPPOSITE, cell]
        )
    most_positive = most_negative = 0.0
    lowest = highest = 0.0
    for mass in net_mass[1 : count + 1]:
        most_positive, most_negative = (
            max(most_positive, mass - lowest),
            max(most_negative, highest - mass),
        )
        lowest, highest = min(lowest, mass), max(highest, mass)
    sign = 1.0 if most_positive >= most_negative else -1.0
    required = max(MODE_SHARE * max(most_positive, most_negative), MIN_MODE_MASS)
    median, min_width, max_mass = math.nan, math.inf, 0.0
    for start in range(count):
        stop = start + 1
        while stop < count and sign * (net_mass[stop] - net_mass[start]) < required:
            stop += 1
        mass = sign * (net_mass[stop] - net_mass[start])
        width = get_edge(cells, stop) - get_edge(cells, start)
        if mass >= required and (width < min_width or (width == min_width and mass > max_mass)):
            cell = start
            while sign * (net_mass[cell + 1] - net_mass[start]) < mass / 2:
                cell += 1
            median, min_width, max_mass = get_midpoint(cells, cell), width, mass
    return median, min_width


@jit_optsize
def _integrate_density(template: LagTemplate, cells: LagCells) -> None:
    """Fill `template.edges` and `template.integrals`."""
    integrals = template.integrals
    template.edges[0], integrals[SAME, 0], integrals[OPPOSITE, 0] = get_edge(cells, 0), 0.0, 0.0
    for cell in range(cells.count):
        template.edges[cell + 1] = get_edge(cells, cell + 1)
        for polarity in range(2):
            area = template.density[polarity, cell] * get_width(cells, cell)
            integrals[polarity, cell + 1] = integrals[polarity, cell] + area


@inline
def _find_cell(edges: Vector, count: int, lag: float, cell: int) -> int:
    """Return the cell of `lag`, or else the nearest one, searching from `cell`."""
    while cell > 0 and edges[np.uint64(cell)] > lag:
        cell -= 1
    while cell < count - 1 and edges[np.uint64(cell + 1)] < lag:
        cell += 1
    return cell


@inline
def _get_integral(
    edges: Vector, integrals: Vector, density: Vector, lag: float, cell: int
) -> float:
    """Return the integral of `density` up to `lag`, whose cell is `cell`.

    Beyond the range, the density is that of the outermost cell, but at most uniform.
    """
    index = np.uint64(cell)
    inside = min(max(lag, edges[index]), edges[np.uint64(cell + 1)])
    integral = integrals[index] + (inside - edges[index]) * density[index]
    return float(integral + (lag - inside) * min(density[index], 1.0))
