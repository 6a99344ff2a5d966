import itertools

import numpy as np
from scipy import linalg, stats

import streamts as st
from tests.oracles import apply_rolling, register_oracle


def select_complete_rows(matrix):
    """Return the rows without a NaN, or None if they are too few or span under half of `matrix`."""
    is_complete = np.isfinite(matrix).all(axis=1)
    is_covered = len(matrix) - np.argmax(is_complete) >= len(matrix) / 2
    if is_complete[-1] and is_covered and is_complete.sum() >= matrix.shape[1]:
        return matrix[is_complete]
    return None


def stack_lags(values, lags):
    """Return the columns values[t - 1], ..., values[t - lags] for each t from `lags` on."""
    return [values[lags - lag : len(values) - lag] for lag in range(1, lags + 1)]


def fit_least_squares(regressors, responses):
    coefficients = np.linalg.lstsq(regressors, responses)[0]
    return coefficients, responses - regressors @ coefficients


@register_oracle(st.GrangerCausality)
def compute_granger_causality(op, x, y):
    lags = op.lags

    def test_window(x, y):
        constant = np.where(np.isnan(x[lags:]), np.nan, 1)  # a missing x also omits its own row
        columns = [constant, *stack_lags(y, lags), *stack_lags(x, lags), y[lags:]]
        rows = select_complete_rows(np.column_stack(columns))
        if rows is None:
            return None
        restricted, full = (
            np.sum(fit_least_squares(rows[:, :end], rows[:, -1])[1] ** 2) for end in (lags + 1, -1)
        )
        residual_df = len(rows) - 2 * lags - 1
        stat = (restricted - full) / lags / (full / residual_df)
        return {"stat": stat, "pvalue": stats.f.sf(stat, lags, residual_df)}

    return apply_rolling(test_window, [x, y], op.lookback)


def compute_shares(alpha, covariance):
    """Return the fields of `InformationShare`, with a Cholesky factor for every ordering."""
    psi = linalg.null_space(alpha.T)[:, 0]
    psi /= psi.sum()
    orders = np.array(list(itertools.permutations(range(len(psi)))))
    factors = np.linalg.cholesky(covariance[orders[:, :, None], orders[:, None, :]])
    ordered = np.einsum("oi,oij->oj", psi[orders], factors) ** 2 / (psi @ covariance @ psi)
    shares = np.take_along_axis(ordered, np.argsort(orders), axis=1)
    return {
        "share": shares.mean(axis=0),
        "share_low": shares.min(axis=0),
        "share_high": shares.max(axis=0),
        "component_share": psi,
    }


def fit_information_shares(prices, lags):
    """Fit the error-correction model to all of `prices`, as [row, input]."""
    count, changes = prices.shape[1], np.diff(prices, axis=0)
    spreads = (prices[:, :1] - prices[:, 1:])[lags:-1]
    columns = [np.ones(len(spreads)), spreads, *stack_lags(changes, lags), changes[lags:]]
    rows = select_complete_rows(np.column_stack(columns))
    if rows is None:
        return None
    coefficients, residuals = fit_least_squares(rows[:, :-count], rows[:, -count:])
    return compute_shares(coefficients[1:count].T, residuals.T @ residuals)


@register_oracle(st.InformationShare)
def compute_information_share(op, *prices):
    return apply_rolling(
        lambda *window: fit_information_shares(np.column_stack(window), op.lags),
        prices,
        op.lookback,
    )
