import numpy as np
from scipy.linalg import solve_toeplitz
from scipy.stats import norm
from statsmodels.stats.diagnostic import acorr_ljungbox
from statsmodels.tsa import stattools

import streamts as st
from tests.oracles import apply_rolling, is_covered, register_oracle


def correlate_window(x, y, max_lag):
    row_count, is_complete = len(x), np.isfinite(x + y)
    a, b = (
        np.where(is_complete, (v - v[is_complete].mean()) / v[is_complete].std(), 0) for v in (x, y)
    )
    lags = np.arange(-max_lag, max_lag + 1)
    sums = np.correlate(b, a, "full")[row_count - 1 + lags]
    pair_counts = np.correlate(1.0 * is_complete, 1.0 * is_complete, "full")[row_count - 1 + lags]
    max_pair_counts = row_count - abs(lags)
    corr = sums / np.where(pair_counts, pair_counts, np.nan) * max_pair_counts / row_count
    band = norm.ppf(0.975) / np.sqrt(row_count * pair_counts.sum() / max_pair_counts.sum())
    return {"corr": corr.clip(-1, 1), "band": band}


@register_oracle(st.CrossCorr)
def compute_cross_corr(op, x, y):
    max_lag = op.rows_in("max_lag", op.max_lag)

    def compute_window(x, y):
        is_complete = np.isfinite(x + y)
        min_periods = op.min_periods or max(max_lag + 1, min(3, op.lookback))
        if is_complete[-1] and is_complete.sum() >= min_periods and is_covered(op, is_complete):
            return correlate_window(x, y, max_lag)

    return apply_rolling(compute_window, [x, y], op.lookback, op.min_periods)


@register_oracle(st.CorrMatrix)
def compute_corr_matrix(op, *inputs):
    def compute_window(*windows):
        is_complete = np.isfinite(windows).all(axis=0)
        min_periods = op.min_periods or min(3, op.lookback)
        if is_complete[-1] and is_complete.sum() >= min_periods and is_covered(op, is_complete):
            return {"value": np.corrcoef(np.array(windows)[:, is_complete]).ravel()}
        return None

    return apply_rolling(compute_window, inputs, op.lookback, op.min_periods)


def apply_autocorrelation_windows(compute_window, op, x):
    """Apply `compute_window` to each window of `op`, shifted so that its first value is zero."""
    min_rows = op.min_periods or op.window or op.lags + 1
    return apply_rolling(
        lambda window: compute_window(window - window[0]), [x], op.window, min_rows
    )


@register_oracle(st.ACF)
def compute_acf(op, x):
    def compute_window(window):
        values = stattools.acf(window, nlags=op.lags, fft=False)
        return {"acf": values, "band": norm.ppf(0.975) / np.sqrt(len(window))}

    return apply_autocorrelation_windows(compute_window, op, x)


@register_oracle(st.Autocovariance)
def compute_autocovariance(op, x):
    return apply_autocorrelation_windows(
        lambda w: {"value": stattools.acovf(w)[: op.lags + 1]}, op, x
    )


@register_oracle(st.PACF)
def compute_pacf(op, x):
    def compute_window(window):
        """Solve each Yule-Walker system directly, because statsmodels rejects lags above n / 2."""
        gamma = stattools.acovf(window, adjusted=op.adjusted)
        fits = (solve_toeplitz(gamma[:k], gamma[1 : k + 1]) for k in range(1, op.lags + 1))
        return {"pacf": [1, *(f[-1] for f in fits)], "band": norm.ppf(0.975) / len(window) ** 0.5}

    return apply_autocorrelation_windows(compute_window, op, x)


@register_oracle(st.LjungBox)
def compute_ljung_box(op, x):
    def compute_window(window):
        stat, pvalue = acorr_ljungbox(window, [op.lags], model_df=op.model_df).iloc[0]
        return {"stat": stat, "pvalue": pvalue}

    return apply_autocorrelation_windows(compute_window, op, x)


@register_oracle(st.Spectrum)
def compute_spectrum(op, x):
    def compute_window(window):
        """Compute Bartlett's estimate as the mean periodogram of all segments of lags + 1 rows."""
        padded = np.pad(window - window.mean(), op.lags)
        segments = np.lib.stride_tricks.sliding_window_view(padded, op.lags + 1)
        power = abs(np.fft.rfft(segments, 2 * op.lags)) ** 2
        density = 2 * power.sum(axis=0) / (len(window) * (op.lags + 1))
        peak = density.argmax()
        a, b, _ = np.polyfit([-1, 0, 1], np.pad(density, 1, "reflect")[peak : peak + 3], 2)
        return {"density": density, "period": 2 * op.lags / (peak - b / 2 / a) if peak else np.nan}

    return apply_autocorrelation_windows(compute_window, op, x)
