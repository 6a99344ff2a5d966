"""Estimation of the lead from the scores z, and a sequential test for a change in it.

Under the null hypothesis of no change, the mean score of an alternative lag k is below that of the
lead by at least its margin m, a lower confidence bound on the deficit. The factor
1 + b (z[k] - z[lead] + m) then has an expectation of at most 1, and so

    R <- (R + rows) (1 + b (z[k] - z[lead] + m))

grows in expectation no faster than the row count: it is a Shiryaev-Roberts e-detector. Averaged
over the alternatives and the step sizes b, its average run length to a threshold A is at least A
rows. One more alternative, whose score is always 0, represents a lost relationship. An alert also
requires a decision from `classify_change`, which can only lower the false alarm rate.
"""

import math
from typing import Self

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.compiler.prefix_sum import reduce_sum
from streamts.kernels.compiler.simd import (
    LANES,
    broadcast,
    load_masked,
    minimum,
    store_masked,
    where,
)
from streamts.kernels.jit import inline, jit_optsize
from streamts.kernels.record import Record, Saved
from streamts.operators.leadlag.multiscale_sums import (
    PENDING,
    REFERENCE,
    MultiscaleSums,
    truncate_windows,
)
from streamts.operators.leadlag.peak import compute_ar1_inflation
from streamts.operators.leadlag.scores import (
    SCORE_LIMIT,
    SCORE_MEMORY,
    SMOOTHED,
    UNSMOOTHED,
    LagScores,
)

STEP_SIZES = 0.15, 0.45, 0.9  # fractions of the largest b that keeps the factor non-negative
BOUND_Z_SCORE = 3.5  # standard errors between a deficit and its lower bound
MARGIN_FRACTION = 0.85  # of that bound; the remainder allows for variation in the strength
# A lag becomes an alternative once its deficit's bound exceeds this fraction of the lead's score.
MIN_DEFICIT_FRACTION = 0.2
SMOOTHED_PENALTY = 0.95  # smoothing blurs a small change, so that view must be clearly better
MIN_STEPS = 32
UNCONFIRMED_LAG_TIMEOUT = 2048  # steps for which an alert's new lag is reported unconfirmed
MAX_EVIDENCE_FACTOR = 1e4  # caps evidence at this multiple of its threshold, so that it can decay


class EDetector(Record):
    false_alarm_interval: float  # the minimum mean number of rows between false alarms
    sign: Saved[float]  # of the relationship; 0 while none is known
    is_confirmed: Saved[int]  # no lag or alert is reported for an unconfirmed relationship
    selected_view: Saved[int]
    lead_column: Saved[int]  # the column that the alternatives are compared with
    lag: Saved[float]  # the reported lead, in rows
    evidence: Saved[float]  # the mean of `e_values`
    change_rows: float  # the estimated age of the change that was last classified
    mean_square_difference: Saved[Vector]  # [column]: of its score from the lead's score
    margins: Saved[Vector]  # [column]: 0 unless it is an alternative
    e_values: Saved[Matrix]  # [step size, column]: R, or 0 unless it is an alternative
    scores: LagScores
    windows: MultiscaleSums

    stored_keys = {
        "selected_view": "chosen_view",
        "lead_column": "lead",
        "mean_square_difference": "contrast",
        "margins": "margin",
        "e_values": "wealth",
        "windows": "stretches",
    }

    @classmethod
    def create(cls, scores: LagScores, false_alarm_interval: float) -> Self:
        column_count = scores.latest.shape[1]
        return cls(
            false_alarm_interval=false_alarm_interval,
            lag=math.nan,
            mean_square_difference=column_count,
            margins=column_count,
            e_values=(len(STEP_SIZES), column_count),
            scores=scores,
            windows=MultiscaleSums.create(column_count),
        )


@inline
def compute_evidence_ratio(detector: EDetector) -> float:
    """Return log(evidence) / log(threshold). Autocorrelated scores raise the threshold."""
    inflation = compute_variance_inflation(detector, get_view(detector))
    log_threshold = math.log(detector.false_alarm_interval) * inflation
    return math.log(max(detector.evidence, 1.0)) / log_threshold


@inline
def update_e_values(detector: EDetector, row_count: float) -> None:
    """Update each alternative's e-values with the latest scores, for a step of `row_count` rows."""
    latest = detector.scores.latest[get_view(detector)]
    margins = detector.margins
    e_values = detector.e_values
    sign = detector.sign
    lead_score = latest[get_lead_column(detector)]
    mean_squares = detector.mean_square_difference
    inflation = compute_variance_inflation(detector, get_view(detector))
    max_e_value = MAX_EVIDENCE_FACTOR * e_values.size * detector.false_alarm_interval**inflation
    totals = broadcast(0.0)
    for i in range(0, latest.size, LANES):
        difference = sign * (load_masked(latest, i, 0.0) - lead_score)
        mean_square, margin = load_masked(mean_squares, i, 0.0), load_masked(margins, i, 0.0)
        mean_square += (difference * difference - mean_square) * (1 / SCORE_MEMORY)
        store_masked(mean_squares, i, mean_square)
        excess, is_alternative = (difference + margin) / (2 * SCORE_LIMIT), abs(margin) > 0.0
        for size_index, step_size in enumerate(STEP_SIZES):
            old = load_masked(e_values, (size_index, i), 0.0)
            new = minimum((old + row_count) * (1 + step_size * excess), max_e_value)
            new = where(is_alternative, new, 0.0)
            store_masked(e_values, (size_index, i), new)
            totals += new
    total = reduce_sum(totals)
    # The first and last smoothed lags also get the weight of the lags beyond them.
    edge_weight = detector.scores.bandwidth if get_view(detector) == SMOOTHED else 0.0
    for size_index in range(len(STEP_SIZES)):
        total += edge_weight * (e_values[size_index, 0] + e_values[size_index, -2])
    detector.evidence = total / (e_values.size + 2 * len(STEP_SIZES) * edge_weight)


@jit_optsize
def detect_relationship(detector: EDetector) -> None:
    """Provisionally accept the peak with the highest z-score in any window, if significant."""
    windows, lag_count = detector.windows, detector.margins.size - 1
    critical_z_score = _compute_critical_z_score(detector, 0.1)
    best_window, best_z_score = -1, 0.0
    for window in range(PENDING):
        if windows.step_counts[window] < MIN_STEPS:
            continue
        for view in range(2):
            sums = windows.sums[window, view]
            peak, max_height = 0, 0.0
            for i in range(lag_count):
                if abs(sums[i]) > max_height:
                    peak, max_height = i, abs(sums[i])
            error = compute_standard_error(detector, view, windows.squares[window, view, peak])
            z_score = abs(sums[peak]) / error
            penalized_z_score = z_score * (SMOOTHED_PENALTY if view == SMOOTHED else 1.0)
            if z_score > critical_z_score and penalized_z_score > best_z_score:
                best_z_score, best_window = penalized_z_score, window
                detector.selected_view, detector.lead_column = view, peak
                detector.sign = math.copysign(1.0, sums[peak])
    if best_window >= 0:
        truncate_windows(windows, best_window)
        squares = windows.squares[best_window, get_view(detector)]
        for i in range(squares.size):
            detector.mean_square_difference[i] = (
                squares[i] + squares[get_lead_column(detector)]
            ) / windows.step_counts[best_window]
    elif windows.step_counts[REFERENCE] > UNCONFIRMED_LAG_TIMEOUT:
        detector.lag = math.nan


@jit_optsize
def update_reference(detector: EDetector) -> None:
    """Select the best non-alternative lag as the lead, and raise the alternatives' margins."""
    view, sign, margins = get_view(detector), detector.sign, detector.margins
    sums = detector.windows.sums[REFERENCE, view]
    step_count = detector.windows.step_counts[REFERENCE]
    lead = get_lead_column(detector)
    for i in range(margins.size - 1):
        if not margins[i] and sign * sums[i] > sign * sums[lead]:
            lead = i
    detector.lead_column = lead
    error = BOUND_Z_SCORE * compute_standard_error(detector, view, step_count)
    for i in range(margins.size):
        deficit = sign * (sums[lead] - sums[i])
        bound = deficit - error * math.sqrt(detector.mean_square_difference[i])
        if i != lead and (margins[i] or bound > MIN_DEFICIT_FRACTION * abs(sums[lead])):
            margins[i] = max(margins[i], MARGIN_FRACTION * bound / step_count)
    lead_error = compute_standard_error(
        detector, view, detector.windows.squares[REFERENCE, view, lead]
    )
    detector.is_confirmed |= (
        sign * sums[lead] > _compute_critical_z_score(detector, 100.0) * lead_error
    )
    if detector.is_confirmed:
        detector.lag = find_peak_lag(detector, REFERENCE, False)


@inline
def _compute_critical_z_score(detector: EDetector, interval_count: float) -> float:
    """Return a z-score that noise rarely reaches within `interval_count` false alarm intervals."""
    tests_per_interval = max(detector.false_alarm_interval, 1e6) * (detector.margins.size - 1)
    return math.sqrt(2 * math.log(tests_per_interval * interval_count))


@jit_optsize
def find_peak_lag(detector: EDetector, window: int, is_alternative: bool) -> float:
    """Return the lag of the peak in `window`, among the alternatives or else the other lags."""
    peak, max_height, margins = get_lead_column(detector), -math.inf, detector.margins
    for i in range(margins.size - 1):
        height = compute_peak_height(detector, window, i)
        if (margins[i] > 0) == is_alternative and height > max_height:
            peak, max_height = i, height
    return float(peak - detector.scores.max_lag)


@inline
def compute_peak_height(detector: EDetector, window: int, column: int) -> float:
    """Return the height of `column` in `window`.

    The unsmoothed sum is always included, because smoothing biases a skewed peak toward its tail.
    """
    sums = detector.windows.sums[window]
    return float(detector.sign * (sums[UNSMOOTHED, column] + sums[get_view(detector), column]))


@inline
def compute_standard_error(detector: EDetector, view: int, squares: float) -> float:
    """Return the standard error of a sum of `view`'s scores whose sum of squares is `squares`."""
    return math.sqrt(squares * compute_variance_inflation(detector, view))


@inline
def compute_variance_inflation(detector: EDetector, view: int) -> float:
    moments = detector.scores.autocovariance
    return compute_ar1_inflation(moments[view, 0] / moments[view, 1]) if moments[view, 1] else 1.0


# These fields are loaded from snapshots and used as array indices, so their getters bound them.


@inline
def get_view(detector: EDetector) -> int:
    return detector.selected_view & 1


@inline
def get_lead_column(detector: EDetector) -> int:
    return min(max(detector.lead_column, 0), detector.margins.size - 2)
