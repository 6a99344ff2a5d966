"""A bank of grid filters for y = intercept + amplitude * sin(angle + offset) + harmonics + noise.

Each member of the bank assumes one timing scale, and is weighted by its predictive likelihood. It
discretizes the circle of offsets into cells, each with a probability and a Kalman filter for the
coefficients. With u = (1, coefficients), a cell stores probability * E[u u']. These moments are
linear under mixing, so a random-walk transition is one convolution per moment.
"""

import math
from typing import Self

import numpy as np

from streamts.kernels.arrays import Cube, Matrix, Vector
from streamts.kernels.compiler.exponential import exp
from streamts.kernels.compiler.prefix_sum import reduce_sum
from streamts.kernels.compiler.simd import LANES, Lanes, broadcast, load, sqrt, store
from streamts.kernels.jit import inline, jit_optsize, kernel
from streamts.kernels.record import Record, Saved, Shared
from streamts.warp.diffusion import TransitionCache, apply_circular_diffusion, get_taps

# For each member, the coefficient of variation of the cycle length.
CYCLE_LENGTH_CVS = 0.01 * 2 ** (np.arange(11) / 2)
JUMP_PROBABILITY = 1e-6  # per row, of a jump to a uniformly distributed offset
MIN_LIKELIHOOD = 1e-100
MIN_MEMBER_WEIGHT = JUMP_PROBABILITY**2  # lets a member with a negligible weight recover
# These variances assume a series standardized to variance 1 during the warm-up.
PRIOR_VARIANCE, MIN_NOISE_VARIANCE = 0.25, 1e-6
PRIOR_CONCENTRATION = 4.0  # kappa of the von Mises prior on the offset
PRIOR_OBSERVATION_COUNT = 8  # the weight of the initial noise estimate, in observations
# Array indices in u. A sine and a cosine coefficient for each higher harmonic follow.
INTERCEPT, AMPLITUDE = 1, 2


class FilterBank(Record):
    stored_keys = {
        "observation_count": "observed",
        "member_weights": "shares",
        "noise_variances": "noise",
    }

    forgetting_rate: float  # the exponential weight of each new observation
    observation_count: Saved[int]
    moments: Saved[Cube]  # [member, packed index in u u', cell]
    member_weights: Saved[Vector]  # [member]
    noise_variances: Saved[Vector]  # [member]
    step_variances: Shared[Vector]  # [member], in squared cells
    basis: Shared[Cube]  # [harmonic, sine or cosine, cell]
    regressors: Shared[Matrix]  # [index in u, cell], at the current angle
    means: Shared[Matrix]  # [index in u, lane]
    gains: Shared[Matrix]  # [index in u, lane]: covariances with the prediction
    transitions: TransitionCache  # a slot per member for one row, then one for the latest gap

    @classmethod
    def create(cls, period: float, harmonic_count: int, cell_count: int, halflife: float) -> Self:
        state_size, member_count = 2 * harmonic_count + 1, CYCLE_LENGTH_CVS.size
        angles = np.outer(
            np.arange(1, harmonic_count + 1), np.arange(cell_count) * math.tau / cell_count
        )
        return cls(
            forgetting_rate=-math.expm1(-math.log(2) / halflife),
            moments=(member_count, state_size * (state_size + 1) // 2, cell_count),
            member_weights=member_count,
            noise_variances=member_count,
            step_variances=(CYCLE_LENGTH_CVS * cell_count) ** 2 / period,
            basis=np.stack([np.sin(angles), np.cos(angles)], axis=1),
            regressors=np.ones((state_size, cell_count)),
            means=(state_size, LANES),
            gains=(state_size, LANES),
            transitions=TransitionCache.create(cell_count, slot_count=2 * member_count),
        )


@inline
def get_packed_index(a: int, b: int) -> int:
    """Return the index of element (`a`, `b`) of a symmetric matrix in packed triangular storage."""
    high = max(a, b)
    return high * (high + 1) // 2 + min(a, b)


@jit_optsize
def reset_bank(bank: FilterBank, amplitude: float, phase: float, noise_variance: float) -> None:
    """Reset `bank` to a weak prior centered on a sine with `amplitude` and `phase`."""
    state_size, cell_count = bank.regressors.shape
    moments = bank.moments
    for member in range(len(moments)):
        bank.member_weights[member], bank.noise_variances[member] = 1 / len(moments), noise_variance
        for cell in range(cell_count):
            weight = math.exp(PRIOR_CONCENTRATION * math.cos(math.tau * cell / cell_count - phase))
            for moment_index in range(moments.shape[1]):
                moments[member, moment_index, cell] = 0.0
            for index in range(INTERCEPT, state_size):
                moments[member, get_packed_index(index, index), cell] = weight * PRIOR_VARIANCE
            moments[member, 0, cell] = weight
            moments[member, get_packed_index(AMPLITUDE, 0), cell] = weight * amplitude
            moments[member, get_packed_index(AMPLITUDE, AMPLITUDE), cell] += weight * amplitude**2
    bank.observation_count = 0


@kernel
def apply_transition(bank: FilterBank, row_count: int) -> None:
    """Apply `row_count` random-walk transitions, and normalize each member's probabilities."""
    moments, transitions = bank.moments, bank.transitions
    for member in range(len(moments)):
        slot = member if row_count == 1 else member + len(moments)
        taps = get_taps(transitions, slot, row_count * bank.step_variances[member])
        scale = 1 / sum_cells(moments[member, 0])
        no_jump_scale = (1 - JUMP_PROBABILITY) * scale
        for moment_index in range(moments.shape[1]):
            values = moments[member, moment_index]
            jump_mass = JUMP_PROBABILITY * scale / values.size * sum_cells(values)
            apply_circular_diffusion(taps, values, transitions.padded)
            for cell in range(0, values.size, LANES):
                store(values, cell, load(values, cell) * no_jump_scale + jump_mass)


@kernel
def set_angle(bank: FilterBank, angle: float) -> None:
    """Set the regressors of `predict_observation` and `update_bank` for the unwarped `angle`."""
    basis, regressors = bank.basis, bank.regressors
    for harmonic in range(len(basis)):
        sine, cosine = math.sin((harmonic + 1) * angle), math.cos((harmonic + 1) * angle)
        for cell in range(0, regressors.shape[1], LANES):
            sines, cosines = load(basis, (harmonic, 0, cell)), load(basis, (harmonic, 1, cell))
            # The fundamental has no cosine term, because the offset is its phase.
            store(regressors, (2 * harmonic + 2, cell), cosine * cosines - sine * sines)
            sine_index = max(2 * harmonic + 1, AMPLITUDE)
            store(regressors, (sine_index, cell), sine * cosines + cosine * sines)


@kernel
def predict_observation(bank: FilterBank) -> tuple[float, float]:
    """Return the mean and the sd of the predictive distribution at the current angle."""
    first_moment, second_moment = broadcast(0.0), broadcast(0.0)
    for member in range(len(bank.member_weights)):
        for cell in range(0, bank.regressors.shape[1], LANES):
            weight, mean, variance = _predict_cells(bank, member, cell)
            weight *= bank.member_weights[member]
            first_moment += weight * mean
            second_moment += weight * (mean * mean + variance + bank.noise_variances[member])
    mixture_mean = reduce_sum(first_moment)
    return mixture_mean, math.sqrt(reduce_sum(second_moment) - mixture_mean**2)


@kernel
def update_bank(bank: FilterBank, y: float) -> None:
    """Update the cells, noise variances and member weights with the observation `y`."""
    bank.observation_count += 1
    # Twice the rate of a running mean, to discount early estimates from an inaccurate model.
    rate = max(2 / (bank.observation_count + PRIOR_OBSERVATION_COUNT), bank.forgetting_rate)
    member_weights = bank.member_weights
    for member in range(len(member_weights)):
        likelihood, squares = broadcast(0.0), broadcast(0.0)
        for cell in range(0, bank.regressors.shape[1], LANES):
            weight, square = _update_cells(bank, member, cell, y)
            likelihood += weight
            squares += weight * square
        noise_variance = bank.noise_variances[member]
        noise_variance += rate * (reduce_sum(squares) / reduce_sum(likelihood) - noise_variance)
        bank.noise_variances[member] = max(noise_variance, MIN_NOISE_VARIANCE)
        prior_weight = member_weights[member] ** (1 - bank.forgetting_rate)
        member_weights[member] = prior_weight * reduce_sum(likelihood)
    total = member_weights.sum()
    for member in range(len(member_weights)):
        member_weights[member] = member_weights[member] / total + MIN_MEMBER_WEIGHT


@inline
def _predict_cells(bank: FilterBank, member: int, cell: int) -> tuple[Lanes, Lanes, Lanes]:
    """Return the probabilities and noise-free predictive means and variances of eight cells.

    Also set `bank.means` and `bank.gains` for those cells, which start at `cell`.
    """
    moments, regressors, means = bank.moments[member], bank.regressors, bank.means
    weight = load(moments, (0, cell))
    inverse, mean, variance = 1.0 / weight, broadcast(0.0), broadcast(0.0)
    for a in range(INTERCEPT, len(regressors)):
        store(means, (a, 0), load(moments, (get_packed_index(a, 0), cell)) * inverse)
        mean += load(means, (a, 0)) * load(regressors, (a, cell))
    for a in range(INTERCEPT, len(regressors)):
        product = broadcast(0.0)
        for b in range(INTERCEPT, len(regressors)):
            product += load(moments, (get_packed_index(a, b), cell)) * load(regressors, (b, cell))
        gain = product * inverse - load(means, (a, 0)) * mean
        store(bank.gains, (a, 0), gain)
        variance += gain * load(regressors, (a, cell))
    return weight, mean, variance


@inline
def _update_cells(bank: FilterBank, member: int, cell: int, y: float) -> tuple[Lanes, Lanes]:
    """Apply the Kalman update for `y` to the eight cells that start at `cell`.

    Return their unnormalized posterior probabilities and expected squared residuals.
    """
    moments = bank.moments[member]
    means = bank.means
    gains = bank.gains
    noise_variance = bank.noise_variances[member]
    weight, mean, variance = _predict_cells(bank, member, cell)
    precision = 1.0 / (variance + noise_variance)
    scaled_innovation = (y - mean) * precision
    likelihood = exp(-0.5 * (y - mean) * scaled_innovation) * sqrt(precision) + MIN_LIKELIHOOD
    weight *= likelihood
    store(moments, (0, cell), weight)
    for a in range(INTERCEPT, len(means)):
        mean_a, gain_a = load(means, (a, 0)), load(gains, (a, 0))
        store(
            moments, (get_packed_index(a, 0), cell), weight * (mean_a + gain_a * scaled_innovation)
        )
        for b in range(INTERCEPT, a + 1):
            mean_b, gain_b = load(means, (b, 0)), load(gains, (b, 0))
            change = (mean_a * gain_b + gain_a * mean_b) * scaled_innovation
            change += gain_a * gain_b * (scaled_innovation * scaled_innovation - precision)
            if a == b:
                # Add the process noise whose steady-state Kalman gain is the forgetting rate.
                # The factor of 2 compensates for the mean of sin², which is 1/2.
                change += noise_variance * bank.forgetting_rate**2 * (1 if a == INTERCEPT else 2)
            moment = load(moments, (get_packed_index(a, b), cell))
            store(moments, (get_packed_index(a, b), cell), moment * likelihood + weight * change)
    residual = noise_variance * scaled_innovation
    return weight, residual * residual + noise_variance * variance * precision


@kernel
def compute_mean_phase(bank: FilterBank) -> float:
    """Return the circular mean of the offset, in radians."""
    sines, cosines = broadcast(0.0), broadcast(0.0)
    for member in range(len(bank.member_weights)):
        for cell in range(0, bank.regressors.shape[1], LANES):
            weight = bank.member_weights[member] * load(bank.moments, (member, 0, cell))
            sines += weight * load(bank.basis, (0, 0, cell))
            cosines += weight * load(bank.basis, (0, 1, cell))
    return math.atan2(reduce_sum(sines), reduce_sum(cosines))


@kernel
def estimate_coefficient(bank: FilterBank, index: int) -> float:
    """Return the posterior mean of the coefficient at `index` in u."""
    mean = 0.0
    for member in range(len(bank.member_weights)):
        moments = bank.moments[member, get_packed_index(index, 0)]
        mean += bank.member_weights[member] * sum_cells(moments)
    return mean


@jit_optsize
def find_peak_angle(bank: FilterBank) -> float:
    """Return the angle at which the mean waveform is highest, by parabolic interpolation."""
    state_size, cell_count = bank.regressors.shape
    heights = bank.regressors[0]  # scratch space: no coefficient uses row 0
    heights[:] = 0.0
    for index in range(AMPLITUDE, state_size):
        harmonic, is_cosine = (index - 1) // 2, index > AMPLITUDE and index % 2 == 0
        wave = bank.basis[harmonic, int(is_cosine)]
        coefficient_mean = estimate_coefficient(bank, index)
        for cell in range(cell_count):
            heights[cell] += coefficient_mean * wave[cell]
    peak_cell = 0
    for cell in range(cell_count):
        peak_cell = cell if heights[cell] > heights[peak_cell] else peak_cell
    rise = heights[peak_cell] - heights[peak_cell - 1]
    fall = heights[peak_cell] - heights[(peak_cell + 1) % cell_count]
    vertex_offset = 0.5 * (rise - fall) / (rise + fall) if rise + fall else 0.0
    return math.tau / cell_count * (peak_cell + vertex_offset)


@kernel
def estimate_scales(bank: FilterBank) -> tuple[float, float]:
    """Return the sd of the noise, and the sd of one step of the offset in cells."""
    noise_variance = log_variance = 0.0
    for member in range(len(bank.member_weights)):
        noise_variance += bank.member_weights[member] * bank.noise_variances[member]
        log_variance += bank.member_weights[member] * math.log(bank.step_variances[member])
    return math.sqrt(noise_variance), math.exp(log_variance / 2)


@inline
def sum_cells(values: Vector) -> float:
    totals = broadcast(0.0)
    for cell in range(0, values.size, LANES):
        totals += load(values, cell)
    return reduce_sum(totals)
