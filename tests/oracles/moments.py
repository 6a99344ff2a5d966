import numpy as np
import pandas as pd

import streamts as st
from streamts.durations import SECOND, is_duration, parse_duration
from tests.oracles import apply_rolling, is_covered, register_oracle
from tests.oracles.transforms import parse_rows

EW_STATISTICS = {
    st.EWMean: lambda ewm, x: ewm.mean(),
    st.EWVar: lambda ewm, x: ewm.var(),
    st.EWStd: lambda ewm, x: ewm.std(),
    st.EWZScore: lambda ewm, x: (x - ewm.mean()) / ewm.std(),
    st.EWCov: lambda ewm, x, y: ewm.cov(y),
    st.EWCorr: lambda ewm, x, y: ewm.corr(y),
}


def parse_halflife(op):
    is_time = is_duration(op.halflife)
    return parse_duration("halflife", op.halflife) / SECOND if is_time else op.halflife


@register_oracle(*EW_STATISTICS)
def compute_ew(op, *inputs):
    """pandas repeats the previous result on a missing row, where ours is undefined."""
    series = [pd.Series(values) for values in inputs]
    ewm = series[0].ewm(halflife=parse_halflife(op), min_periods=op.min_periods or 0)
    return EW_STATISTICS[type(op)](ewm, *series).where(np.isfinite(inputs).all(axis=0))


def compute_window_sums(op, terms, lag):
    """Sum `terms`, whose NaNs are in the window only if it is a duration."""
    window = parse_rows(op.window)
    sums = [np.nansum(terms[max(end - window, 0) : end]) for end in range(1, len(terms) + 1)]
    counts = pd.Series(terms).rolling(window, min_periods=0).count()
    is_ready = counts >= op.min_periods if op.min_periods else counts.index >= window + lag - 1
    return np.where(is_ready & np.isfinite(terms), sums, np.nan)


@register_oracle(st.RollingSum)
def compute_rolling_sum(op, x):
    return compute_window_sums(op, x, lag=0)


@register_oracle(st.RealizedVolatility)
def compute_realized_volatility(op, prices):
    returns = np.log(prices / pd.Series(prices).ffill().shift()).to_numpy()
    return np.sqrt(compute_window_sums(op, returns**2, lag=1))


def fit_line(y, x, weights):
    beta, alpha = np.polyfit(x, y, 1, w=np.sqrt(weights))
    residuals, deviations = y - alpha - beta * x, y - np.average(y, weights=weights)
    r_squared = 1 - (weights @ residuals**2) / (weights @ deviations**2)
    return {"beta": beta, "alpha": alpha, "residual": residuals[-1], "r_squared": r_squared}


@register_oracle(st.RollingRegression)
def compute_rolling_regression(op, y, x):
    def fit_window(y, x):
        is_complete = np.isfinite(x + y)
        if not is_complete[-1] or is_complete.sum() < (op.min_periods or (3 if op.window else 2)):
            return None
        if op.window and not is_covered(op, is_complete):
            return None
        weights = 0.5 ** (np.arange(len(x))[::-1] / (np.inf if op.window else parse_halflife(op)))
        return fit_line(y[is_complete], x[is_complete], weights[is_complete])

    min_rows = op.min_periods if op.window else 1
    return apply_rolling(fit_window, [y, x], parse_rows(op.window), min_rows)


@register_oracle(st.KalmanHedge)
def compute_kalman_hedge(op, y, x):
    """The textbook's covariance form, in extended precision."""
    state, identity = np.zeros(2, np.longdouble), np.eye(2, dtype=np.longdouble)
    covariance, rows = op.initial_variance * identity, []
    for observation, regressor in zip(y, x, strict=True):
        design = np.array([regressor, 1], np.longdouble)
        covariance = covariance + op.delta / (1 - op.delta) * identity
        residual = observation - design @ state
        variance = design @ covariance @ design + op.observation_variance
        gain = covariance @ design / variance
        state, covariance = state + gain * residual, covariance - np.outer(gain, gain) * variance
        rows.append([*state, residual, residual / np.sqrt(variance)])
    rows[0][2:] = np.nan, np.nan
    return dict(zip(("beta", "alpha", "residual", "zscore"), np.array(rows, float).T, strict=True))
