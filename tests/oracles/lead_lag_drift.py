"""`LeadLagDrift` as docs/lead-lag.md describes it, for prices without long gaps.

It keeps every increment and every score. A window is the index of its first score, and each sum is
computed from the scores when it is needed. The constants are restated here, not imported.
"""

import numpy as np
from scipy.special import logsumexp

import streamts as st
from tests.oracles import register_oracle
from tests.oracles.leadlag import compute_increments, compute_products_by_lag

UNSMOOTHED, SMOOTHED = range(2)  # indices of the two views of the scores
STEP_SIZES = np.array([[0.15], [0.45], [0.9]])
BATCH_STEPS, LEVEL_COUNT = 8, 12
REFERENCE = -1  # the index of the window that has no periodic reset


def update_robust_mean(mean, value, sample_count, memory):
    return mean + (min(value, 6 * mean) - mean) / min(sample_count + 1, memory) if mean else value


def normalize_increments(increments):
    """Return `increments` with the values corrected for bid-ask bounce, scaled and clipped."""
    values, scale, bounce, previous = [], 0.0, 0.0, 0.0
    for index, value in enumerate(increments[2]):
        corrected = value + bounce * previous * scale
        scale = update_robust_mean(scale, abs(corrected), index, 32)
        values.append(np.clip(corrected / scale, -2.5, 2.5))
        bounce = np.clip(bounce - values[-1] * previous / min(index + 32, 2048), 0, 0.9)
        previous = values[-1]
    return np.array([*increments[:2], values])


def generate_steps(x_increments, y_increments, max_lag):
    """Yield the last row of each step, and the sum of the products that it adds at each lag."""
    x_ends, y_ends, previous_row = x_increments[1], y_increments[1], -1
    while min(x_ends[-1], y_ends[-1]) > previous_row:
        row = max(ends[ends > previous_row][0] for ends in (x_ends, y_ends))
        old_x, all_y = x_increments[:, x_ends <= previous_row], y_increments[:, y_ends <= row]
        new_x = x_increments[:, (previous_row < x_ends) & (x_ends <= row)]
        new_y = all_y[:, previous_row < all_y[1]]
        pairs = (new_x, all_y), (old_x, new_y)
        yield int(row), sum(compute_products_by_lag(*pair, max_lag).sum((1, 2)) for pair in pairs)
        previous_row = row


class NaiveScores:
    def __init__(self, max_lag):
        self.max_lag, self.padding = max_lag, max_lag // 2
        self.history = []  # [step][view, column]; the last column is always 0
        self.last_row = None
        self.duration = self.mean_duration = self.bandwidth = 0.0
        self.mean_squares, self.autocovariances = np.zeros(2), np.zeros((2, 2))

    def append_step(self, row, products, update_bandwidth):
        step_count = len(self.history)
        self.duration, self.last_row = row - self.last_row if step_count else 0, row
        self.mean_duration = update_robust_mean(self.mean_duration, self.duration, step_count, 256)
        if update_bandwidth:
            self.bandwidth = min(max(self.mean_duration, 1), self.max_lag / 2)

        indices = np.arange(products.size)
        centers = indices[self.padding : products.size - self.padding].copy()
        unsmoothed = products[centers]
        centers[[0, -1]] += min(int(1.5 * self.bandwidth), self.padding) * np.array([-1, 1])
        smoothed = np.exp(-abs(centers[:, None] - indices) / self.bandwidth) @ products

        scores = np.zeros((2, centers.size + 1))
        previous = self.history[-1] if step_count else scores.copy()
        for view, raw in enumerate([unsmoothed, smoothed]):
            mean = update_robust_mean(self.mean_squares[view], np.mean(raw**2), step_count, 256)
            self.mean_squares[view] = mean
            scores[view, :-1] = np.clip(raw / np.sqrt(mean), -1.5, 1.5) if mean else 0
        moments = np.transpose([(scores * previous).sum(1), (scores * scores).sum(1)])
        self.autocovariances += (moments - self.autocovariances) / min(step_count + 1, 1024)
        self.history.append(scores)

    def compute_inflation(self, view):
        covariance, variance = self.autocovariances[view]
        autocorrelation = np.clip(covariance / variance, 0, 0.95)
        return (1 + autocorrelation) / (1 - autocorrelation)

    def compute_sums(self, start, view):
        """Return the sums, the sums of squares and the count of the scores from step `start`."""
        scores = np.array(self.history[start:])[:, view]
        return scores.sum(0), (scores**2).sum(0), len(scores)


class NaiveDetector:
    def __init__(self, max_lag, false_alarm_interval):
        self.scores, self.interval = NaiveScores(max_lag), false_alarm_interval
        self.lags = np.arange(-max_lag, max_lag + 1)
        self.starts = np.zeros(2 * LEVEL_COUNT + 1, int)
        self.margins, self.mean_square_differences = np.zeros((2, self.lags.size + 1))
        self.e_values = np.zeros((len(STEP_SIZES), self.margins.size))
        self.sign, self.is_confirmed, self.view, self.lead, self.lag = 0, False, 0, 0, np.nan

    @property
    def inflation(self):
        return self.scores.compute_inflation(self.view)

    @property
    def evidence_ratio(self):
        weights = np.ones(self.margins.size)
        weights[[0, -2]] += self.scores.bandwidth if self.view == SMOOTHED else 0
        evidence = np.average(self.e_values.mean(0), weights=weights)
        return np.log(max(evidence, 1)) / np.log(self.interval**self.inflation)

    def process_step(self, row, products):
        """Return whether the step that ends on `row` raises an alert."""
        row_weight = min(self.scores.duration, 2 * self.scores.mean_duration)
        self.scores.append_step(row, products, update_bandwidth=not self.sign)
        if self.sign:
            self.update_e_values(row_weight)
        if len(self.scores.history) % BATCH_STEPS:
            return False
        self.reset_next_window()
        if not self.sign:
            self.detect_relationship()
        elif self.evidence_ratio >= 1:
            return self.classify_change()
        if self.sign:
            self.update_margins()
        return False

    def update_e_values(self, row_weight):
        scores = self.scores.history[-1][self.view]
        differences = self.sign * (scores - scores[self.lead])
        self.mean_square_differences += (differences**2 - self.mean_square_differences) / 256
        updated = (self.e_values + row_weight) * (1 + STEP_SIZES * (differences + self.margins) / 3)
        ceiling = 1e4 * updated.size * self.interval**self.inflation
        self.e_values = np.where(self.margins > 0, np.minimum(updated, ceiling), 0)

    def reset_next_window(self):
        """The two windows of level k alternate, on the odd multiples of 2^k batches."""
        step_count = len(self.scores.history)
        batch_count = step_count // BATCH_STEPS
        level = max(k for k in range(LEVEL_COUNT) if batch_count % 2**k == 0)
        period = 2**level if level == LEVEL_COUNT - 1 else 2 ** (level + 1)
        self.starts[2 * level + batch_count // period % 2] = step_count - BATCH_STEPS

    def compute_critical_z_score(self, interval_count):
        return np.sqrt(2 * np.log(max(self.interval, 1e6) * self.lags.size * interval_count))

    def detect_relationship(self):
        step_count, candidates = len(self.scores.history), []
        for start in self.starts[step_count - self.starts >= 32]:
            for view, penalty in (UNSMOOTHED, 1), (SMOOTHED, 0.95):
                sums, squares, _ = self.scores.compute_sums(start, view)
                peak = abs(sums).argmax()
                z_score = sums[peak] / np.sqrt(squares[peak] * self.scores.compute_inflation(view))
                if abs(z_score) > self.compute_critical_z_score(0.1):
                    candidates.append((abs(z_score) * penalty, start, view, peak, np.sign(z_score)))
        if candidates:
            _, start, self.view, self.lead, self.sign = max(candidates)
            self.starts = np.maximum(self.starts, start)
            _, squares, count = self.scores.compute_sums(start, self.view)
            self.mean_square_differences = (squares + squares[self.lead]) / count
        elif step_count - self.starts[REFERENCE] > 2048:
            self.lag = np.nan

    def update_margins(self):
        sums, squares, count = self.scores.compute_sums(self.starts[REFERENCE], self.view)
        sums *= self.sign
        self.lead = np.where(self.margins > 0, -np.inf, sums)[:-1].argmax()
        errors = np.sqrt(count * self.mean_square_differences * self.inflation)
        bounds = sums[self.lead] - sums - 3.5 * errors
        is_alternative = (self.margins > 0) | (bounds > 0.2 * abs(sums[self.lead]))
        self.margins = np.maximum(self.margins, is_alternative * 0.85 * bounds / count)
        z_score = sums[self.lead] / np.sqrt(squares[self.lead] * self.inflation)
        self.is_confirmed |= z_score > self.compute_critical_z_score(100)
        if self.is_confirmed:
            heights = self.compute_heights(self.starts[REFERENCE])
            self.lag = self.lags[np.where(self.margins[:-1] > 0, -np.inf, heights).argmax()]

    def compute_heights(self, start):
        sums = (self.scores.compute_sums(start, view)[0] for view in (UNSMOOTHED, self.view))
        return self.sign * sum(sums)[:-1]

    def compute_excess_z_score(self, start):
        """Return the highest z-score by which an alternative exceeds its margin from `start`."""
        sums, _, count = self.scores.compute_sums(start, self.view)
        excess = self.sign * (sums - sums[self.lead]) + count * self.margins
        is_alternative = self.margins > 0
        variances = count * self.mean_square_differences[is_alternative]
        return (excess[is_alternative] / np.sqrt(variances)).max()

    def classify_change(self):
        start = max(self.starts[:REFERENCE], key=self.compute_excess_z_score)
        if self.compute_excess_z_score(start) <= 0:
            start = self.starts[REFERENCE]
        sums, squares, count = self.scores.compute_sums(start, self.view)
        sums, strength = self.sign * sums[:-1], count * self.margins[-1] / 0.85
        # Gaussian log likelihood ratios of half or all of the former strength, against a mean of 0.
        means, variances = strength * np.array([[0.5], [1]]), squares[:-1].clip(1) * self.inflation
        log_ratios = ((sums**2 - (sums - means) ** 2) / (2 * variances)).max(0) - np.log(2)
        any_lag = logsumexp(log_ratios) - np.log(self.lags.size)
        smoothing = 2 * self.scores.bandwidth if self.view == SMOOTHED else 0
        independent_lags = self.margins.size / (self.scores.mean_duration + smoothing)
        required = np.log(np.clip(independent_lags, 4, 50))
        upper_bound = sums[self.lead] + 2 * np.sqrt(squares[self.lead] * self.inflation)

        if any_lag >= required and not self.margins[sums.argmax()]:  # only the strength has changed
            self.starts, self.e_values = np.maximum(self.starts, start), 0 * self.e_values
            self.margins = np.append(self.margins[:-1].clip(0, 1e-9), 0.3 * self.margins[-1])
        elif any_lag - max(log_ratios[self.lead], 0) >= required:
            return self.end_regime(self.estimate_new_lag(start))
        elif any_lag <= -np.log(50) and upper_bound < 0.3 * strength:
            return self.end_regime(np.nan)
        return False

    def estimate_new_lag(self, start):
        heights = np.where(self.margins[:-1] > 0, self.compute_heights(start), -np.inf)
        if self.view == UNSMOOTHED or self.scores.bandwidth < 2:
            return self.lags[heights.argmax()]
        areas = (heights - heights.max() / 2).clip(0).cumsum()
        return self.lags[(areas > areas[-1] / 2).argmax()]

    def end_regime(self, new_lag):
        """Reset the detector, and return whether the relationship had been confirmed."""
        was_confirmed = self.is_confirmed
        self.starts[:], self.margins[:], self.e_values[:] = len(self.scores.history), 0, 0
        self.sign, self.is_confirmed, self.lag = 0, False, new_lag if was_confirmed else np.nan
        return was_confirmed


@register_oracle(st.LeadLagDrift)
def detect_drift(operator, x, y):
    max_lag, interval = operator.rows_in("max_lag", operator.max_lag), operator.false_alarm_every
    # Rows last a second in the checks, and the default interval is 30 days.
    detector = NaiveDetector(max_lag, operator.rows_in("interval", interval or "30d"))
    increments = (normalize_increments(compute_increments(each, operator.log)) for each in (x, y))
    fired = np.zeros(len(x), bool)
    old_lag, new_lag, lag, evidence = np.full((4, len(x)), np.nan)
    for row, products in generate_steps(*increments, max_lag + detector.scores.padding):
        previous_lag = detector.lag
        if detector.process_step(row, products):
            fired[row], old_lag[row], new_lag[row] = True, previous_lag, detector.lag
        lag[row:] = detector.lag
        evidence[row:] = min(detector.evidence_ratio, 1) if detector.sign else np.nan
    return {
        "fired": fired,
        "old_lag": old_lag,
        "new_lag": new_lag,
        "moved": old_lag * new_lag >= 0,
        "reversed": old_lag * new_lag < 0,
        "lost": fired & np.isnan(new_lag),
        "lag": lag,
        "evidence": evidence,
        "old_seconds": old_lag,
        "new_seconds": new_lag,
    }
