"""The state covariance of a Kalman filter after missing rows, for a seasonal ARIMA model.

With the differencing included in a and A, the model is a regular and a seasonal filter in series:

    a(B) v[t] = c(B) e[t],    A(B^s) y[t] = C(B^s) v[t]

The state of each filter is the contribution of past rows to its future outputs. P is the covariance
of the errors that imputation leaves in those states, in units of the variance of e.

To make the cost per row independent of the season, the phases are partitioned into groups, each
with a separate P. A group depends on the previous group only through its separator: a copy of the
state of that group's last phase. The entries of P are the current row's e, the regular state, the
separator, and then the state of each phase.
"""

from typing import Self

import numpy as np

from streamts.kernels.arrays import Cube, Matrix, Vector
from streamts.kernels.compiler.simd import (
    LANES,
    broadcast,
    iota,
    load,
    round_up_to_lanes,
    store,
    where,
)
from streamts.kernels.jit import inline, jit_optsize
from streamts.kernels.record import Record, Saved, Shared
from streamts.operators.forecasting.sarimax.recursion import AR, MA, SEASONAL_AR, SEASONAL_MA

SHOCK, REGULAR = range(2)  # indices in P: the current e, and the start of the regular state
SEPARATOR = -1  # the phase index of the separator
MAX_EXACT_SEASON = 12  # up to this length, all phases are in one group
# For a longer season: the target size of P, and the minimum number of phases in a group.
GROUP_ENTRIES, MIN_GROUP_PHASES = 2 * LANES, 4
# Added to the separator's variance, so that its small errors are not amplified.
SEPARATOR_RIDGE = 0.1
# Prevents a negative variance from rounding, when an update cancels a very large one.
VARIANCE_INFLATION = 1 + 1e-12


class KalmanCovariance(Record):
    season: int
    phases_per_group: int
    regular_degree: int
    seasonal_degree: int
    excess_variance: Saved[float]  # the forecast variance of the next row that is due to imputation
    matrices: Saved[Cube]  # P: [group, entry, entry]
    polynomials: Shared[Matrix]  # [polynomial, power], set by the caller
    gains: Shared[Vector]  # [entry]: its covariance with the latest innovation
    # [separator entry, entry]: the regression coefficients in the group just entered.
    loadings: Shared[Matrix]

    stored_keys = {"excess_variance": "excess", "matrices": "tables"}

    @classmethod
    def create(cls, regular_degree: int, seasonal_degree: int, season: int) -> Self:
        regular_degree, seasonal_degree = max(regular_degree, 1), max(seasonal_degree, 1)
        group_capacity = max(
            (GROUP_ENTRIES - REGULAR - regular_degree) // seasonal_degree - 1, MIN_GROUP_PHASES
        )
        phases = season if season <= MAX_EXACT_SEASON else group_capacity
        entry_count = REGULAR + regular_degree + (1 + phases) * seasonal_degree
        return cls(
            season=season,
            phases_per_group=phases,
            regular_degree=regular_degree,
            seasonal_degree=seasonal_degree,
            matrices=(-(-season // phases), entry_count, round_up_to_lanes(entry_count)),
            polynomials=(4, 1 + max(regular_degree, seasonal_degree)),
            gains=round_up_to_lanes(entry_count),
            loadings=(seasonal_degree, round_up_to_lanes(entry_count)),
        )


@inline
def get_state_offset(covariance: KalmanCovariance, phase: int) -> int:
    """Return the index in P at which the state of `phase` starts."""
    return REGULAR + covariance.regular_degree + (phase + 1) * covariance.seasonal_degree


@inline
def count_phases(covariance: KalmanCovariance, group: int) -> int:
    return min(covariance.phases_per_group, covariance.season - group * covariance.phases_per_group)


@inline
def get_next_group(covariance: KalmanCovariance, group: int) -> int:
    return group + 1 if group + 1 < len(covariance.matrices) else 0


@inline
def apply_measurement_update(covariance: KalmanCovariance, group: int, phase: int) -> None:
    """Condition P on an observed row, and fill `gains`. P must contain the variance of its e."""
    matrix = covariance.matrices[group]
    gains = covariance.gains
    offset = get_state_offset(covariance, phase)
    for i in range(0, gains.size, LANES):
        store(
            gains,
            i,
            load(matrix, (SHOCK, i)) + load(matrix, (REGULAR, i)) + load(matrix, (offset, i)),
        )
    _add_outer_product(
        matrix, 0, gains, gains, -1 / (matrix[SHOCK, SHOCK] + covariance.excess_variance)
    )


@inline
def apply_time_update(covariance: KalmanCovariance, group: int, phase: int) -> bool:
    """Advance P by one row. Return whether that starts another group, and if so set `loadings`."""
    matrices = covariance.matrices
    offset = get_state_offset(covariance, phase)
    is_last = phase + 1 == count_phases(covariance, group)
    next_group = get_next_group(covariance, group) if is_last else group
    if next_group != group:
        _enter_next_group(covariance, matrices[group], matrices[next_group], offset)
    _apply_transition(covariance, matrices[group], offset)
    matrix = matrices[next_group]
    offset = get_state_offset(covariance, 0 if is_last else phase + 1)
    variance = matrix[REGULAR, REGULAR] + 2 * matrix[REGULAR, offset] + matrix[offset, offset]
    covariance.excess_variance = max(variance, 0.0) * VARIANCE_INFLATION
    return next_group != group


@inline
def _add_outer_product(
    matrix: Matrix, first_row: int, left: Vector, right: Vector, factor: float
) -> None:
    for i in range(0, right.size, LANES):
        scaled = load(right, i) * factor
        for row in range(first_row, len(matrix)):
            store(matrix, (row, i), load(matrix, (row, i)) + left[np.uint64(row)] * scaled)


@jit_optsize
def _apply_transition(covariance: KalmanCovariance, matrix: Matrix, offset: int) -> None:
    """Set P = T P T', where T changes only the regular state and the state at `offset`."""
    changed_count = covariance.regular_degree + covariance.seasonal_degree
    for first in range(0, matrix.shape[1], LANES):
        _transform_columns(covariance, matrix, offset, first)
    for i in range(changed_count):
        _transform_row(covariance, matrix[_get_changed_entry(covariance, offset, i)], offset)
    # Copy the changed rows to their columns, starting with the zeroed SHOCK row.
    for i in range(-1, changed_count):
        changed = np.uint64(_get_changed_entry(covariance, offset, i))
        for entry in range(len(matrix)):
            matrix[entry, changed] = matrix[changed, entry]


@inline
def _get_changed_entry(covariance: KalmanCovariance, offset: int, i: int) -> int:
    """Return the index in P of entry `i` of the regular state followed by the state at `offset`."""
    regular_degree = covariance.regular_degree
    return REGULAR + i if i < regular_degree else offset + i - regular_degree


@inline
def _transform_row(covariance: KalmanCovariance, row: Vector, offset: int) -> None:
    polynomials = covariance.polynomials
    regular_degree = covariance.regular_degree
    seasonal_degree = covariance.seasonal_degree
    e = row[SHOCK]
    v = row[REGULAR] + e
    y = row[offset] + v
    for k in range(1, regular_degree + 1):
        shifted = row[REGULAR + k] if k < regular_degree else 0.0
        row[REGULAR + k - 1] = shifted + polynomials[MA, k] * e - polynomials[AR, k] * v
    for k in range(1, seasonal_degree + 1):
        shifted = row[offset + k] if k < seasonal_degree else 0.0
        row[offset + k - 1] = (
            shifted + polynomials[SEASONAL_MA, k] * v - polynomials[SEASONAL_AR, k] * y
        )


@inline
def _transform_columns(
    covariance: KalmanCovariance, matrix: Matrix, offset: int, first: int
) -> None:
    """Apply `_transform_row` to eight columns of `matrix`, starting at column `first`."""
    polynomials = covariance.polynomials
    regular_degree = covariance.regular_degree
    seasonal_degree = covariance.seasonal_degree
    e = load(matrix, (SHOCK, first))
    v = load(matrix, (REGULAR, first)) + e
    y = load(matrix, (offset, first)) + v
    store(matrix, (SHOCK, first), broadcast(0.0))
    for k in range(1, regular_degree + 1):
        shifted = load(matrix, (REGULAR + k, first)) if k < regular_degree else broadcast(0.0)
        store(
            matrix,
            (REGULAR + k - 1, first),
            shifted + polynomials[MA, k] * e - polynomials[AR, k] * v,
        )
    for k in range(1, seasonal_degree + 1):
        shifted = load(matrix, (offset + k, first)) if k < seasonal_degree else broadcast(0.0)
        change = polynomials[SEASONAL_MA, k] * v - polynomials[SEASONAL_AR, k] * y
        store(matrix, (offset + k - 1, first), shifted + change)


@jit_optsize
def _enter_next_group(
    covariance: KalmanCovariance, previous: Matrix, current: Matrix, last_offset: int
) -> None:
    """Copy the regular state from `previous` to `current`, and replace the latter's separator.

    The new separator is the state at `last_offset` in `previous`.
    """
    separator = get_state_offset(covariance, SEPARATOR)
    first = get_state_offset(covariance, 0)
    loadings = covariance.loadings
    _regress_on_separator(covariance, current)
    for i in range(first):
        row, source = current[i], previous[i if i < separator else last_offset + i - separator]
        fill_zeros(row)
        for j in range(first):
            row[j] = source[j if j < separator else last_offset + j - separator]
        for k in range(covariance.seasonal_degree):
            add_scaled(row, loadings[k], row[separator + k])
    for i in range(first, len(current)):
        for j in range(first):
            current[i, j] = 0.0
    for k in range(covariance.seasonal_degree):
        _add_outer_product(current, first, loadings[k], current[separator + k], 1.0)
    _apply_transition(covariance, current, separator)


@inline
def _regress_on_separator(covariance: KalmanCovariance, matrix: Matrix) -> None:
    """Regress the phases on each separator entry in turn, leaving the residual covariance."""
    separator, loadings = get_state_offset(covariance, SEPARATOR), covariance.loadings
    for k in range(covariance.seasonal_degree):
        variance = (
            max(matrix[separator + k, separator + k], 0.0) * VARIANCE_INFLATION + SEPARATOR_RIDGE
        )
        fill_zeros(loadings[k])
        add_scaled(loadings[k], matrix[separator + k], 1 / variance)
        _add_outer_product(matrix, separator, loadings[k], loadings[k], -variance)
    for k in range(covariance.seasonal_degree - 1, -1, -1):
        for j in range(k + 1, covariance.seasonal_degree):
            add_scaled(loadings[k], loadings[j], -loadings[k, separator + j])
        for i in range(0, get_state_offset(covariance, 0), LANES):
            is_phase = iota(i) >= get_state_offset(covariance, 0)
            store(loadings, (k, i), where(is_phase, load(loadings, (k, i)), 0.0))


@inline
def add_scaled(total: Vector, values: Vector, factor: float) -> None:
    for i in range(0, total.size, LANES):
        store(total, i, load(total, i) + factor * load(values, i))


@inline
def fill_zeros(values: Vector) -> None:
    for i in range(0, values.size, LANES):
        store(values, i, broadcast(0.0))
