"""The corrections that a Kalman filter adds to a seasonal ARIMA recursion after missing rows.

The recursion treats imputed rows as observed. Each later innovation carries information on their
errors, and corrects future rows through the gains of `KalmanCovariance`. The covariance is zero
without gaps, and decays to zero after one. This code runs only while it is nonzero.
"""

from typing import Self

import numpy as np

from streamts.kernels.arrays import Cube, Matrix, Vector
from streamts.kernels.compiler.pointers import flatten_array
from streamts.kernels.compiler.simd import LANES, Lanes, load, round_up_to_lanes, store
from streamts.kernels.history import copy_values
from streamts.kernels.jit import inline, jit_optsize
from streamts.kernels.record import Record, Saved, Shared
from streamts.operators.forecasting.sarimax.kalman_covariance import (
    REGULAR,
    SEPARATOR,
    SHOCK,
    KalmanCovariance,
    add_scaled,
    apply_measurement_update,
    apply_time_update,
    count_phases,
    fill_zeros,
    get_next_group,
    get_state_offset,
)
from streamts.operators.forecasting.sarimax.recursion import (
    AR,
    SEASONAL_AR,
    SEASONAL_MA,
    wrap_index,
)

NEGLIGIBLE_VARIANCE = 1e-10  # in units of the noise variance


class KalmanCorrections(Record):
    """Pending corrections to the forecast and its derivatives, which share the same gains."""

    remaining_rows: Saved[int]  # until the covariance is treated as zero
    pending: Saved[Matrix]  # [row mod size, quantity]
    # [group, entry, quantity]: the corrections that the previous group's last phase has received
    # and this group's separator, its copy, has not.
    deferred: Saved[Cube]
    # [quantity]: the current row's values to propagate, set by the caller.
    innovations: Shared[Vector]
    covariance: KalmanCovariance

    stored_keys = {"remaining_rows": "rows_left", "deferred": "arrears", "covariance": "doubt"}

    @classmethod
    def create(cls, covariance: KalmanCovariance, quantity_count: int) -> Self:
        max_lag = covariance.regular_degree + covariance.seasonal_degree * covariance.season
        width = round_up_to_lanes(quantity_count)
        return cls(
            pending=(1 << max_lag.bit_length(), width),
            deferred=(len(covariance.matrices), covariance.seasonal_degree, width),
            innovations=width,
            covariance=covariance,
        )


@jit_optsize
def propagate_corrections(
    corrections: KalmanCorrections, t: int, is_observed: bool, shock_variance: float
) -> None:
    """Propagate the `innovations` of row `t`, whose shock has `shock_variance`, to later rows.

    An observed row propagates through the Kalman gains, and an imputed row through the AR terms.
    """
    covariance, innovations = corrections.covariance, corrections.innovations
    group, phase = divmod(t % covariance.season, covariance.phases_per_group)
    covariance.matrices[group, SHOCK, SHOCK] = shock_variance
    if is_observed:
        apply_measurement_update(covariance, group, phase)
        _correct_states(corrections, t - phase, group, phase, covariance.gains, innovations)
    else:
        _propagate_imputation(corrections, t)
    fill_zeros(corrections.pending[wrap_index(corrections.pending, t)])
    if apply_time_update(covariance, group, phase):
        group = get_next_group(covariance, group)
        deferred = corrections.deferred[group]
        for k in range(covariance.seasonal_degree):
            _correct_states(corrections, t + 1, group, 0, covariance.loadings[k], deferred[k])
            fill_zeros(deferred[k])
    is_negligible = is_observed and covariance.excess_variance < NEGLIGIBLE_VARIANCE
    corrections.remaining_rows = (
        corrections.remaining_rows - 1 if is_negligible else len(corrections.pending)
    )
    if corrections.remaining_rows <= 0:
        reset_corrections(corrections)


@jit_optsize
def reset_corrections(corrections: KalmanCorrections) -> None:
    corrections.pending[:] = corrections.deferred[:] = corrections.covariance.matrices[:] = 0.0
    corrections.remaining_rows, corrections.covariance.excess_variance = 0, 0.0


@inline
def copy_corrections(source: KalmanCorrections, target: KalmanCorrections) -> None:
    copy_values(flatten_array(source.pending), flatten_array(target.pending))
    copy_values(flatten_array(source.deferred), flatten_array(target.deferred))
    copy_values(
        flatten_array(source.covariance.matrices), flatten_array(target.covariance.matrices)
    )
    target.remaining_rows = source.remaining_rows
    target.covariance.excess_variance = source.covariance.excess_variance


@jit_optsize
def _correct_states(
    corrections: KalmanCorrections,
    start: int,
    group: int,
    phase: int,
    gains: Vector,
    innovations: Vector,
) -> None:
    """Add `gains` times `innovations` to the states of `group`, whose phase 0 was on row `start`.

    The recursion uses the product of the two filters, so a correction to the state of one filter is
    convolved with the other filter.
    """
    covariance = corrections.covariance
    pending = corrections.pending
    deferred = corrections.deferred
    polynomials = covariance.polynomials
    season = covariance.season
    seasonal_degree = covariance.seasonal_degree
    phase_count = count_phases(covariance, group)
    for i in range(0, innovations.size, LANES):
        for k in range(seasonal_degree + 1):
            change = polynomials[SEASONAL_MA, k] * load(innovations, i)
            for h in range(covariance.regular_degree):
                _add_to_ring(
                    pending, start + phase + h + k * season, i, gains[REGULAR + h] * change
                )
        for k in range(seasonal_degree):
            first, row = get_state_offset(covariance, 0) + k, start + k * season
            for lag in range(covariance.regular_degree + 1):
                change = polynomials[AR, lag] * load(innovations, i)
                for other_phase in range(phase_count):
                    gain = gains[np.uint64(first + other_phase * seasonal_degree)]
                    target_row = row + lag + other_phase + (other_phase < phase) * season
                    _add_to_ring(pending, target_row, i, gain * change)
    if len(deferred) == 1:  # a single group has no separator
        return
    for k in range(seasonal_degree):
        last = get_state_offset(covariance, phase_count - 1) + k
        separator = get_state_offset(covariance, SEPARATOR) + k
        add_scaled(deferred[get_next_group(covariance, group), k], innovations, gains[last])
        add_scaled(deferred[group, k], innovations, -gains[separator])


@inline
def _propagate_imputation(corrections: KalmanCorrections, t: int) -> None:
    covariance, innovations = corrections.covariance, corrections.innovations
    for i in range(0, innovations.size, LANES):
        for k in range(covariance.seasonal_degree + 1):
            for lag in range(covariance.regular_degree + 1):
                weight = covariance.polynomials[SEASONAL_AR, k] * covariance.polynomials[AR, lag]
                row = t + lag + k * covariance.season
                _add_to_ring(corrections.pending, row, i, -weight * load(innovations, i))


@inline
def _add_to_ring(ring: Matrix, row: int, first: int, change: Lanes) -> None:
    store(ring, (wrap_index(ring, row), first), load(ring, (wrap_index(ring, row), first)) + change)
