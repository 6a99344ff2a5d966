"""Oracles of the baseline forecasters, the decompositions, AR and Score."""

import numpy as np
from scipy.stats import norm

import streamts as st
from tests.oracles import register_oracle
from tests.oracles.autoregression import fit_weighted_ar

NAN = float("nan")


def compute_weights(operator, count):
    return 0.5 ** (np.arange(count)[::-1] / (operator.halflife or np.inf))


def get_season(operator):
    return operator.rows_in("season", getattr(operator, "season", 1))


def stack_rows(rows):
    """Convert a list of dicts, which are empty for undefined rows, to an array per field."""
    undefined = {name: NAN * np.asarray(value) for row in rows for name, value in row.items()}
    return {name: np.array([row.get(name, undefined[name]) for row in rows]) for name in undefined}


def compute_intervals(operator, y, means, standard_errors):
    """Return `low` and `high`, given each row's one-step forecast and its standard error."""
    multiplier, multipliers = norm.ppf(0.5 + operator.level / 2), []
    for t in range(len(y)):
        if operator.adaptive and t and standard_errors[t - 1] > 0 and np.isfinite(y[t]):
            is_miss = abs(y[t] - means[t - 1]) > multiplier * standard_errors[t - 1]
            multiplier *= np.exp(0.05 * (is_miss - (1 - operator.level)))
        multipliers.append(multiplier)
    return {
        "low": means - multipliers * standard_errors,
        "high": means + multipliers * standard_errors,
    }


class SeasonalRegression:
    """Weighted least squares on seasonal dummies and optionally on time, up to row `end`."""

    def __init__(self, operator, y, end, has_slope):
        self.season, self.has_slope = get_season(operator), has_slope
        rows = np.flatnonzero(np.isfinite(y[: end + 1]))
        self.phases = np.unique(rows % self.season)
        design, weights = self.build_design(rows), compute_weights(operator, len(rows))
        self.is_defined = len(rows) >= design.shape[1] > 0
        self.has_noise = len(rows) > design.shape[1]
        if self.is_defined:
            roots = np.sqrt(weights)
            self.fitted = np.linalg.lstsq(design * roots[:, None], y[rows] * roots)[0]
            self.sigma = np.average((y[rows] - design @ self.fitted) ** 2, weights=weights) ** 0.5

    def build_design(self, rows):
        dummies = np.equal.outer(np.asarray(rows) % self.season, self.phases)
        return np.column_stack([dummies, rows] if self.has_slope else [dummies]).astype(float)

    def predict(self, row):
        is_known = self.is_defined and row % self.season in self.phases
        return (self.build_design([row]) @ self.fitted).item() if is_known else NAN


def fit_regressions(operator, y, has_slope):
    fits = ((t, SeasonalRegression(operator, y, t, has_slope)) for t in range(len(y)))
    return [(t, fit if fit.is_defined and np.isfinite(y[t]) else None) for t, fit in fits]


@register_oracle(st.Mean, st.SeasonalMean, st.LinearTrend)
def compute_regression_forecasts(operator, y):
    has_slope, rows, previous_fit = isinstance(operator, st.LinearTrend), [], None
    for t, fit in fit_regressions(operator, y, has_slope):
        rows.append({})
        if fit:
            rows[t]["forecast"] = fit.predict(t + 1)
            rows[t]["residual"] = y[t] - previous_fit.predict(t) if previous_fit else NAN
            rows[t]["sigma"] = fit.sigma if fit.has_noise else NAN
            if has_slope:
                rows[t]["intercept"], rows[t]["slope"] = fit.fitted
            previous_fit = fit
    return stack_rows(rows)


@register_oracle(st.Detrend)
def compute_detrended(operator, y):
    return np.array(
        [y[t] - fit.predict(t) if fit else NAN for t, fit in fit_regressions(operator, y, True)]
    )


@register_oracle(st.Decompose)
def compute_decomposition(operator, y):
    def compute_components(t, fit):
        trend = fit.fitted[:-1].mean() + fit.fitted[-1] * t
        return {
            "trend": trend,
            "seasonal": fit.predict(t) - trend,
            "remainder": y[t] - fit.predict(t),
        }

    return stack_rows(
        [compute_components(t, fit) if fit else {} for t, fit in fit_regressions(operator, y, True)]
    )


@register_oracle(st.Naive, st.SeasonalNaive)
def compute_random_walk_forecasts(operator, y):
    season, rows, squares = get_season(operator), [], []

    def find_last_observation(row):
        """Return the last observation in the phase of `row`, and its age in seasons."""
        candidates = [(y[row - k * season], k) for k in range(1, row // season + 1)]
        return next((pair for pair in candidates if np.isfinite(pair[0])), (NAN, NAN))

    for t, value in enumerate(y):
        (expected, age) = find_last_observation(t)
        (forecast, next_age) = find_last_observation(t + 1)
        if np.isfinite(value - expected):
            squares.append((value - expected) ** 2 / age)
        sigma = (
            np.average(squares, weights=compute_weights(operator, len(squares))) ** 0.5
            if squares
            else NAN
        )
        row = {"forecast": forecast, "residual": value - expected, "sigma": sigma}
        rows.append({**row, "standard_error": sigma * next_age**0.5} if np.isfinite(value) else {})
    result = stack_rows(rows)
    standard_errors = result.pop("standard_error")
    return result | compute_intervals(operator, y, result["forecast"], standard_errors)


def select_ar_fit(operator, window):
    """Fit every order from 0 to the same rows, and return the best fit by the criterion."""
    max_order = operator.width("coef")
    weights = compute_weights(operator, len(window) - max_order)
    rows = weights.sum() ** 2 / (weights**2).sum()
    penalty = 2 if operator.order == "aic" else np.log(rows)
    fits = []
    for order in range(max_order + 1):
        fixed = type("Fixed", (), {**vars(operator), "order": order})
        fit = fit_weighted_ar(fixed, window[max_order - order :])
        fits.append({**fit, "order": order, "coef": np.pad(fit["coef"], (0, max_order - order))})
    return min(fits, key=lambda fit: rows * np.log(fit["sigma"] ** 2) + penalty * fit["order"])


@register_oracle(st.AR)
def compute_ar(operator, x):
    min_periods = (
        operator.min_periods
        or operator.window
        or 2 * operator.width("coef") + operator.intercept + 1
    )
    fit = select_ar_fit if isinstance(operator.order, str) else fit_weighted_ar
    windows = (x[:end][-(operator.window or end) :] for end in range(1, len(x) + 1))
    result = stack_rows(
        [fit(operator, window) if len(window) >= min_periods else {} for window in windows]
    )
    result["residual"] = x - np.r_[NAN, result["forecast"][:-1]]
    return result | compute_intervals(operator, x, result["forecast"], result["sigma"])


@register_oracle(st.Score)
def compute_scores(operator, actual, forecast, low, high, baseline):
    def compute_mean(values):
        return (
            np.average(values, weights=compute_weights(operator, len(values)))
            if len(values)
            else NAN
        )

    errors, baseline_errors, covered, rows = [], [], [], [{}]
    for t in range(1, len(actual)):
        if np.isfinite(actual[t] + forecast[t - 1] + baseline[t - 1]):
            errors.append(abs(actual[t] - forecast[t - 1]))
            baseline_errors.append(abs(actual[t] - baseline[t - 1]))
            if np.isfinite(low[t - 1] + high[t - 1]):
                covered.append(low[t - 1] <= actual[t] <= high[t - 1])
        scores = {
            "mae": compute_mean(errors),
            "rmse": compute_mean(np.square(errors)) ** 0.5,
            "mase": compute_mean(errors) / compute_mean(baseline_errors),
            "coverage": compute_mean(covered),
            "baseline_mae": compute_mean(baseline_errors),
            "baseline_rmse": compute_mean(np.square(baseline_errors)) ** 0.5,
            "scored": len(errors),
        }
        rows.append(scores if errors and np.isfinite(actual[t]) else {})
    return stack_rows(rows)
