"""A detector of shifts in the lead, from the timing of ticks.

`tick_events` selects the events, `lag_template` learns how they are spaced, and `shift_cusums`
tests for a shift of that. The threshold, log(shifts * events per false alarm interval), is Lorden's
bound for independent events. The changes of the sparser series are the events, whichever leads.
"""

import math
from typing import Self

from streamts.kernels.arrays import Matrix
from streamts.kernels.compiler.prefix_sum import reduce_sum
from streamts.kernels.compiler.simd import LANES, broadcast, load_masked
from streamts.kernels.correlation.lag_cells import LagCells, get_midpoint, update_step
from streamts.kernels.correlation.robust_mean import update_robust_mean
from streamts.kernels.correlation.tick_ring import get_index, get_time
from streamts.kernels.jit import inline, jit_optsize, kernel
from streamts.kernels.record import Record, Saved, Shared
from streamts.operators.leadlag.change_classifier import ChangeType
from streamts.operators.leadlag.lag_template import (
    LagTemplate,
    build_shifted_densities,
    estimate_density,
    find_mode,
    move_template,
)
from streamts.operators.leadlag.shift_cusums import (
    BURST_SHARE,
    CHANGE,
    OUTLIER_LIKELIHOOD,
    START_TIME,
    ShiftCusums,
    estimate_shift,
    update_cusums,
)
from streamts.operators.leadlag.tick_events import (
    SPACING,
    TickEvents,
    add_events,
    compute_shares,
    is_periodic,
    select_roles,
)

SIDE_CELLS = 56
RELATION_THRESHOLD = 9.0  # the log odds for a dependence in direction, and for one in timing
LOST_FACTOR = 12.0  # times the threshold, by which the uniform template must win
MIN_AGE_RANGES = 6.0  # times `max_lag`: a shift that is younger needs more evidence
MAX_PENALTY = 2.0
MIN_THRESHOLD = 12.0
SPACING_MEMORY = 1024
MAX_TOLERANCE_FACTOR = 2.3  # a broad peak raises `min_shift` to its width, by at most this factor
SHIFT_ERROR_SHARE = 0.12  # of an alert's shift: a correction within it raises no second alert
ROLE_EVENTS = 1000  # after these, the series keep their roles while a lead is known
SETTLING_EVENTS = 8000  # for which that applies
MIN_RECENTER_STEPS = 20  # the cells resolve a mode that is nearer to the center than this
MAX_STABLE_EVIDENCE = 0.4  # above this fraction of the threshold, a shift is suspected
UNCONFIRMED_LEAD_TIMEOUT = 4096  # changes for which an alert's new lead is reported unconfirmed


class ShiftDetector(Record):
    """Times and lags are in units of `TickReader.unit`."""

    false_alarm_interval: float
    min_shift: float  # a smaller one moves the lead without an alert
    is_related: Saved[int]
    lead: Saved[float]  # the mode of the template, or NaN
    tolerance: Saved[float]  # the minimum shift for this template, if it is above `min_shift`
    alert_error: Saved[float]  # the possible error of the latest alert's shift
    relation: Saved[float]  # the CUSUM for a dependence between the directions
    coincidence: Saved[float]  # the CUSUM for a dependence between the times
    loss: Saved[float]  # the CUSUM of the uniform template against the learned one
    evidence: Saved[float]  # the largest fraction of the threshold that a shift has reached
    event_count: Saved[int]
    event_time: Saved[float]
    mean_spacing: Saved[float]  # between events
    # The latest change, which `process_event` returns the type of.
    old_lead: float
    start_time: float
    loss_start_time: Saved[float]
    shares: Shared[Matrix]  # [polarity, cell]
    cusums: ShiftCusums
    cells: LagCells
    events: TickEvents
    template: LagTemplate

    @classmethod
    def create(cls, max_lag: int, false_alarm_interval: float, min_shift: float) -> Self:
        cell_count = 2 * SIDE_CELLS + 1
        return cls(
            false_alarm_interval=false_alarm_interval,
            min_shift=min_shift,
            lead=math.nan,
            shares=(2, cell_count),
            cusums=ShiftCusums.create(cell_count),
            cells=LagCells.create(max_lag, SIDE_CELLS),
            events=TickEvents.create(cell_count),
            template=LagTemplate.create(cell_count),
        )


@kernel
def add_ticks(detector: ShiftDetector, time: int, x: float, y: float) -> None:
    """Add the valid prices of a new timestamp, with NaN for a series that has none."""
    has_new_step = update_step(detector.cells, time, not math.isnan(x), not math.isnan(y))
    can_swap = detector.event_count < ROLE_EVENTS or math.isnan(detector.lead)
    if (can_swap and select_roles(detector.events)) or has_new_step:
        reset_shift_detector(detector)
    add_events(detector.events, detector.cells, time, x, y)


@inline
def orient_lag(detector: ShiftDetector, lag: float) -> float:
    """Convert a lag of `detector` to one that is positive if the caller's first series leads."""
    return 0.0 - lag if detector.events.is_swapped else lag


@jit_optsize
def reset_shift_detector(detector: ShiftDetector) -> None:
    """Forget the template and the lead."""
    detector.template.mass[:], detector.template.event_count = 0.0, 0
    detector.cells.center, detector.lead = 0, math.nan
    detector.tolerance = detector.alert_error = 0.0
    estimate_density(detector.template, detector.cells)
    _restart_tests(detector)


@inline
def has_complete_event(detector: ShiftDetector, time: int) -> bool:
    """Return whether every tick of x in range of the oldest event of y is before `time`."""
    ring, cells = detector.events.y_events, detector.cells
    reach = cells.max_lag + cells.step // 2 - cells.center
    return ring.head < ring.tail and get_time(ring, ring.head) + reach < time


@kernel
def process_event(detector: ShiftDetector) -> ChangeType:
    """Update the tests with the oldest event of y, and return the type of any alert."""
    events, cells, template = detector.events, detector.cells, detector.template
    ring = events.y_events
    time, spacing = get_time(ring, ring.head), ring.values[SPACING, get_index(ring, ring.head)]
    has_shares = cells.count > 0 and compute_shares(events, cells, detector.shares)
    ring.head += 1
    if is_periodic(events, cells):
        if template.event_count or not math.isnan(detector.lead):
            reset_shift_detector(detector)
        return ChangeType.UNDECIDED
    if not has_shares:
        return ChangeType.UNDECIDED
    if detector.event_count:
        detector.mean_spacing = update_robust_mean(
            detector.mean_spacing, time - detector.event_time, detector.event_count, SPACING_MEMORY
        )
    detector.event_count, detector.event_time = detector.event_count + 1, time
    if not template.is_built:
        build_shifted_densities(template, cells)
    _learn_event(detector, min(spacing / (BURST_SHARE * cells.max_lag), 1.0))
    best, evidence = update_cusums(detector.cusums, template, cells, detector.shares, time, spacing)
    detector.evidence = evidence / _compute_threshold(detector) / _get_penalty(detector, best)
    change = _decide_change(detector, best)
    if template.event_count >= template.next_build:
        estimate_density(template, cells)
        _update_lead(detector)
    return change


@inline
def _learn_event(detector: ShiftDetector, weight: float) -> None:
    """Add the event to the template, and to the tests for a relationship and for its loss."""
    shares, template = detector.shares, detector.template
    density, count = template.density, detector.cells.count
    terms = reversed_terms = broadcast(0.0)
    for i in range(0, count, LANES):
        for polarity in range(2):
            share = load_masked(shares[polarity, :count], i, 0.0)
            terms += share * load_masked(density[polarity, :count], i, 0.0)
            reversed_terms += share * load_masked(density[1 - polarity, :count], i, 0.0)
    likelihood, reversed_likelihood = reduce_sum(terms), reduce_sum(reversed_terms)
    # Learning pauses while a shift is suspected, as the template would absorb it.
    for polarity in range(2 if detector.evidence <= MAX_STABLE_EVIDENCE else 0):
        mass, cell_shares, densities = template.mass[polarity], shares[polarity], density[polarity]
        for cell in range(count):
            mass[cell] += cell_shares[cell] * densities[cell] * (weight / likelihood)
    template.event_count += 1
    # Without a relationship, the event was as likely to have the opposite direction.
    direction_ratio = 2 * likelihood / (likelihood + reversed_likelihood)
    detector.relation = max(detector.relation + weight * math.log(direction_ratio), 0.0)
    # If the ticks don't cluster together, the template is learned too slowly to be of use.
    timing_ratio = (likelihood + reversed_likelihood) / 2
    detector.coincidence = max(detector.coincidence + weight * math.log(timing_ratio), 0.0)
    relation = min(detector.relation, detector.coincidence)
    if not detector.is_related and relation > RELATION_THRESHOLD:
        detector.is_related, template.next_build = True, template.event_count
    if not detector.loss:
        detector.loss_start_time = detector.event_time
    presence = math.log((likelihood + OUTLIER_LIKELIHOOD) / (1 + OUTLIER_LIKELIHOOD))
    detector.loss = max(detector.loss - weight * presence, 0.0) * detector.is_related


@inline
def _compute_threshold(detector: ShiftDetector) -> float:
    event_count = detector.false_alarm_interval / max(detector.mean_spacing, 1.0)
    return max(math.log(detector.cells.count * event_count), MIN_THRESHOLD)


@inline
def _get_penalty(detector: ShiftDetector, shift: int) -> float:
    """Return the factor on the threshold for a shift that may be brief, or within the peak."""
    cells, age = detector.cells, detector.event_time - detector.cusums.sums[START_TIME, shift]
    if age < MIN_AGE_RANGES * cells.max_lag:
        return MAX_PENALTY
    return min(1 + detector.tolerance / (abs(get_midpoint(cells, shift)) + 1), MAX_PENALTY)


@jit_optsize
def _decide_change(detector: ShiftDetector, best: int) -> ChangeType:
    cells, detector.old_lead = detector.cells, detector.lead
    if detector.evidence >= 1:
        shift = estimate_shift(detector.cusums, cells, best)
        detector.lead += shift
        detector.start_time = detector.cusums.sums[START_TIME, best]
        is_alert = detector.is_related and not math.isnan(detector.lead)
        is_settling = detector.template.event_count < SETTLING_EVENTS
        min_shift = max(detector.min_shift, detector.tolerance, detector.alert_error * is_settling)
        if abs(shift) < min_shift:
            _move_center(detector, shift)
            detector.cusums.sums[CHANGE] = detector.evidence = 0.0
            return ChangeType.UNDECIDED
        move_template(detector.template, cells, _move_center(detector, shift) - shift)
        _restart_tests(detector)
        detector.alert_error = SHIFT_ERROR_SHARE * abs(shift)
        return ChangeType.MOVED if is_alert else ChangeType.UNDECIDED
    if detector.loss > LOST_FACTOR * _compute_threshold(detector):
        detector.start_time = detector.loss_start_time
        reset_shift_detector(detector)
        return ChangeType.UNDECIDED if math.isnan(detector.old_lead) else ChangeType.LOST
    return ChangeType.UNDECIDED


@jit_optsize
def _update_lead(detector: ShiftDetector) -> None:
    """Read the lead from the template, and center the cells on a mode that they don't resolve."""
    cells, template = detector.cells, detector.template
    if not detector.is_related:
        if template.event_count > UNCONFIRMED_LEAD_TIMEOUT:
            detector.lead = math.nan
        return
    if detector.evidence > MAX_STABLE_EVIDENCE and not math.isnan(detector.lead):
        return  # the template may already contain a shift that is about to be reported
    mode, width = find_mode(template, cells)
    if math.isnan(mode):
        return
    detector.lead = cells.center + math.floor(mode / cells.step + 0.5) * cells.step
    detector.tolerance = min(width, MAX_TOLERANCE_FACTOR * detector.min_shift)
    is_resolved = abs(mode) < 2 * width + MIN_RECENTER_STEPS * cells.step
    if not is_resolved and abs(detector.lead) < cells.max_lag:
        move_template(template, cells, _move_center(detector, detector.lead - cells.center))
        detector.cusums.sums[:] = detector.evidence = detector.loss = 0.0


@inline
def _move_center(detector: ShiftDetector, shift: float) -> float:
    """Move the center by `shift`, but not beyond `max_lag`. Return the distance that it moved."""
    cells, old_center = detector.cells, detector.cells.center
    limit = cells.max_lag // cells.step * cells.step
    cells.center = min(max(old_center + int(shift), -limit), limit)
    detector.events.cursors[:] = 0
    return float(cells.center - old_center)


@inline
def _restart_tests(detector: ShiftDetector) -> None:
    detector.cusums.sums[:] = detector.evidence = detector.loss = 0.0
    detector.relation = detector.coincidence = 0.0
    detector.is_related, detector.events.cursors[:] = False, 0
