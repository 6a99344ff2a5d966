"""Classification of a detected change: a new lead, a new strength, or a lost relationship."""

import enum
import math

from streamts.kernels.jit import inline, jit_optsize
from streamts.operators.leadlag.e_detector import (
    MARGIN_FRACTION,
    EDetector,
    compute_peak_height,
    compute_standard_error,
    compute_variance_inflation,
    find_peak_lag,
    get_lead_column,
    get_view,
)
from streamts.operators.leadlag.multiscale_sums import PENDING, REFERENCE, truncate_windows
from streamts.operators.leadlag.scores import SMOOTHED, UNSMOOTHED

# A relationship is lost once it is significantly below this fraction of its former strength.
LOST_STRENGTH_FRACTION = 0.3
MIN_ODDS, MAX_ODDS = 4.0, 50.0  # the range of the likelihood ratio that a decision requires
MIN_MEDIAN_BANDWIDTH = 2.0  # in rows; with less smoothing than this, a peak has a distinct maximum
MIN_MARGIN = 1e-9  # the smallest margin that still marks a lag as an alternative


class ChangeType(enum.IntEnum):
    UNDECIDED = 0  # no alert
    MOVED = 1  # the lead is at another lag
    LOST = 2  # no lag is related as before


@jit_optsize
def classify_change(detector: EDetector) -> tuple[ChangeType, float]:
    """Classify the change from the steps since its estimated start. Return it and the new lag."""
    window = _select_change_window(detector)
    view = get_view(detector)
    lead = get_lead_column(detector)
    sums, step_count = detector.windows.sums[window, view], detector.windows.step_counts[window]
    detector.change_rows = step_count * detector.scores.mean_step_duration
    sign, margins = detector.sign, detector.margins
    peak = lead
    for i in range(margins.size - 1):
        if sign * sums[i] > sign * sums[peak]:
            peak = i
    strength = step_count * margins[-1] / MARGIN_FRACTION
    # Log likelihood ratios, against the hypothesis of no relationship at any lag.
    peak_log_ratio, total = _compute_log_likelihood_ratio(detector, window, peak, strength), 0.0
    for i in range(margins.size - 1):
        total += math.exp(
            _compute_log_likelihood_ratio(detector, window, i, strength) - peak_log_ratio
        )
    any_lag_log_ratio = peak_log_ratio + math.log(total / (margins.size - 1))
    same_lag_log_ratio = max(_compute_log_likelihood_ratio(detector, window, lead, strength), 0.0)
    error = compute_standard_error(detector, view, detector.windows.squares[window, view, lead])
    required_log_odds = math.log(_compute_required_odds(detector))
    if any_lag_log_ratio >= required_log_odds and not margins[peak]:
        _reset_detector(detector, window, MIN_MARGIN)  # only the strength has changed
    elif any_lag_log_ratio - same_lag_log_ratio >= required_log_odds:
        return end_regime(detector, ChangeType.MOVED, _estimate_new_lag(detector, window))
    elif (
        any_lag_log_ratio <= -math.log(MAX_ODDS)
        and sign * sums[lead] + 2 * error < LOST_STRENGTH_FRACTION * strength
    ):
        return end_regime(detector, ChangeType.LOST, math.nan)
    return ChangeType.UNDECIDED, math.nan


@jit_optsize
def _estimate_new_lag(detector: EDetector, window: int) -> float:
    """Return the lag of the new peak in `window`.

    The maximum of a broad peak is noisy in a small sample, so for such a peak this returns the
    median of the area above half its height.
    """
    peak_lag, max_lag = find_peak_lag(detector, window, True), detector.scores.max_lag
    if get_view(detector) == UNSMOOTHED or detector.scores.bandwidth < MIN_MEDIAN_BANDWIDTH:
        return peak_lag
    half_height = compute_peak_height(detector, window, int(peak_lag) + max_lag) / 2
    margins = detector.margins
    balance = 0.0  # the area above `half_height` to the right of a lag, minus that up to it
    for i in range(margins.size - 1):
        if margins[i]:
            balance += max(compute_peak_height(detector, window, i) - half_height, 0.0)
    for i in range(margins.size - 1):
        if margins[i]:
            balance -= 2 * max(compute_peak_height(detector, window, i) - half_height, 0.0)
        if balance < 0:
            return float(i - max_lag)
    return peak_lag


@inline
def _compute_required_odds(detector: EDetector) -> float:
    """Return the likelihood ratio that a new peak requires.

    The window was selected for its best alternative, and that selection bias grows with the number
    of independent lags.
    """
    scores = detector.scores
    correlation_length = scores.mean_step_duration + (
        2 * scores.bandwidth if get_view(detector) == SMOOTHED else 0.0
    )
    return min(max(detector.margins.size / correlation_length, MIN_ODDS), MAX_ODDS)


@jit_optsize
def _compute_log_likelihood_ratio(
    detector: EDetector, window: int, column: int, strength: float
) -> float:
    """Return the log likelihood ratio of half or all of `strength` at `column`, against 0."""
    view = get_view(detector)
    total = detector.sign * detector.windows.sums[window, view, column]
    squares = max(detector.windows.squares[window, view, column], 1.0)
    variance = squares * compute_variance_inflation(detector, view)
    half_strength_log_ratio = strength / 2 * (total - strength / 4) / variance
    return max(half_strength_log_ratio, strength * (total - strength / 2) / variance) - math.log(2)


@inline
def _select_change_window(detector: EDetector) -> int:
    """Return the window in which some alternative exceeds its margin by the highest z-score."""
    windows = detector.windows
    margins = detector.margins
    view = get_view(detector)
    lead = get_lead_column(detector)
    best_window, best_z_score = REFERENCE, 0.0
    for window in range(REFERENCE):
        sums, step_count = windows.sums[window, view], windows.step_counts[window]
        for i in range(margins.size):
            if margins[i] and step_count:
                excess = detector.sign * (sums[i] - sums[lead]) + step_count * margins[i]
                z_score = excess / math.sqrt(step_count * detector.mean_square_difference[i])
                if z_score > best_z_score:
                    best_window, best_z_score = window, z_score
    return best_window


@inline
def end_regime(detector: EDetector, change: ChangeType, new_lag: float) -> tuple[ChangeType, float]:
    _reset_detector(detector, PENDING, 0.0)  # the PENDING window is empty, so this clears all
    if not detector.is_confirmed:
        change, new_lag = ChangeType.UNDECIDED, math.nan
    detector.sign, detector.is_confirmed, detector.lag = 0.0, False, new_lag
    return change, new_lag


@jit_optsize
def _reset_detector(detector: EDetector, window: int, max_margin: float) -> None:
    truncate_windows(detector.windows, window)
    detector.e_values[:] = detector.evidence = 0.0
    margins = detector.margins
    lost_margin = LOST_STRENGTH_FRACTION * margins[-1]
    for i in range(margins.size):
        margins[i] = min(margins[i], max_margin)
    if max_margin:  # a relationship that weakens in stages must still be reported as lost
        margins[-1] = lost_margin
