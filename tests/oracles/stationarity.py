import warnings

import numpy as np
from statsmodels.tsa import stattools

import streamts as st
from tests.oracles import apply_rolling, register_oracle


def run_adfuller(op, window):
    is_automatic = isinstance(op.lags, str)
    with warnings.catch_warnings(action="ignore"):
        stat, pvalue, lags, _, critical, *_ = stattools.adfuller(
            window if op.trend == "n" else window - window[0],
            maxlag=op.max_lag if is_automatic else op.lags,
            regression=op.trend,
            autolag=op.lags if is_automatic else None,
        )
    levels = {f"critical_{level}": critical[f"{level}%"] for level in (1, 5, 10)}
    return {"stat": stat, "pvalue": pvalue, "lags": lags, **levels}


@register_oracle(st.ADF)
def compute_adf(op, x):
    return apply_rolling(lambda window: run_adfuller(op, window), [x], op.window)


@register_oracle(st.KPSS)
def compute_kpss(op, x):
    def compute_window(window):
        with warnings.catch_warnings(action="ignore"):
            stat, pvalue, lags, _ = stattools.kpss(window - window[0], op.trend, op.lags)
        return {"stat": stat, "pvalue": pvalue, "lags": lags}

    return apply_rolling(compute_window, [x], op.window)


def run_engle_granger(op, y, x):
    criterion = op.lags if isinstance(op.lags, str) else None
    max_lag = op.max_lag if criterion else op.lags
    with warnings.catch_warnings(action="ignore"):
        stat, pvalue, critical = stattools.coint(
            y - y[0], x - x[0], maxlag=max_lag, autolag=criterion
        )
    hedge_ratio, intercept = np.polyfit(x, y, 1)
    spread = y - hedge_ratio * x - intercept
    phi = spread[1:] @ spread[:-1] / (spread[:-1] @ spread[:-1])
    return {
        "stat": stat,
        "pvalue": pvalue,
        "hedge_ratio": hedge_ratio,
        "intercept": intercept,
        "zscore": spread[-1] / spread.std(ddof=1),
        "half_life": 0 if phi <= 0 else np.log(0.5) / np.log(phi) if phi < 1 else np.nan,
        **{f"critical_{level}": value for level, value in zip((1, 5, 10), critical, strict=True)},
    }


@register_oracle(st.Cointegration)
def compute_cointegration(op, y, x):
    return apply_rolling(lambda y, x: run_engle_granger(op, y, x), [y, x], op.window)
