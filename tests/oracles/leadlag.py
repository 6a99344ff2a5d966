"""The Hayashi-Yoshida estimator by its definition: every pair of increments, at every lag."""

import numpy as np
from scipy import stats

import streamts as st
from tests.oracles import register_oracle


def compute_increments(prices, log=True, max_gap=np.inf):
    """Return the start rows, end rows and values of the increments of `prices`."""
    rows = np.flatnonzero(np.isfinite(prices))
    rows = rows[np.diff(prices[rows], prepend=np.nan) != 0]
    old, new = prices[rows[:-1]], prices[rows[1:]]
    values = np.log1p((new - old) / old) if log else new - old
    return np.array([rows[:-1], rows[1:], values])[:, np.diff(rows) <= max_gap]


def compute_products_by_lag(x_increments, y_increments, max_lag):
    """Return the products as [lag + max_lag, x increment, y increment], with 0 for no overlap."""
    (a, b, dx), (c, d, dy) = x_increments[:, :, None], y_increments[:, None, :]
    lags = np.arange(-max_lag, max_lag + 1)[:, None, None]
    return (np.maximum(a + lags, c) < np.minimum(b + lags, d)) * dx * dy


def compute_correlations(x_increments, y_increments, max_lag):
    sums = compute_products_by_lag(x_increments, y_increments, max_lag).sum(axis=(1, 2))
    return sums / np.linalg.norm(x_increments[2]) / np.linalg.norm(y_increments[2])


def compute_peak_fields(x_increments, y_increments, max_lag):
    corr = compute_correlations(x_increments, y_increments, max_lag)
    tied = np.flatnonzero(np.abs(corr) > np.abs(corr).max() - 1e-11)
    middles = tied[(tied.size - 1) // 2], tied[tied.size // 2]
    peak_index = min(middles, key=lambda i: abs(i - max_lag))
    products = compute_products_by_lag(x_increments, y_increments, max_lag)[peak_index]
    roots = np.sign(corr[peak_index]) * compute_signed_root(products)
    z_score = roots.sum() / np.sqrt(
        (roots**2).sum() * compute_variance_inflation(x_increments, y_increments)
    )
    pvalue = min(2 * stats.norm.sf(z_score) * corr.size, 1)
    return {
        "lag": peak_index - max_lag,
        "corr": corr[peak_index].clip(-1, 1),
        "instant_corr": corr[max_lag].clip(-1, 1),
        "ratio": (corr[max_lag + 1 :] ** 2).sum() / (corr[:max_lag] ** 2).sum(),
        "pvalue": pvalue,
        "significant": pvalue <= 0.05,
        "at_edge": peak_index in (0, 2 * max_lag),
    }


def compute_signed_root(values):
    return np.sign(values) * np.sqrt(np.abs(values))


def compute_variance_inflation(*increments):
    roots = [compute_signed_root(values) for _, _, values in increments]
    rho_x, rho_y = (root[1:] @ root[:-1] / (root @ root) for root in roots)
    rate_x, rate_y = (1 / (end - start).mean() for start, end, _ in increments)
    weights = rate_x * (1 - rate_y), rate_y * (1 - rate_x), rate_x * rate_y
    autocorrelation = np.average([rho_x, rho_y, rho_x * rho_y], weights=weights).clip(0, 0.95)
    return (1 + autocorrelation) / (1 - autocorrelation)


@register_oracle(st.LeadLag)
def compute_lead_lag(operator, x, y):
    window, max_lag = (
        operator.rows_in("window", operator.window),
        operator.rows_in("max_lag", operator.max_lag),
    )
    increments = [
        compute_increments(prices, operator.log, operator.max_gap or np.inf) for prices in (x, y)
    ]
    results = {}
    for row in range((operator.min_periods or window) - 1, len(x)):
        in_window = [each[:, (each[0] > row - window) & (each[1] <= row)] for each in increments]
        span = min(row + 1 - each[0, 0] for each in in_window)
        if operator.min_periods is None and span < window / 2:
            continue
        for name, value in compute_peak_fields(*in_window, max_lag).items():
            undefined = 0.0 if name in ("significant", "at_edge") else np.nan
            results.setdefault(name, np.full(len(x), undefined))[row] = value
    return results
