"""`pair_monitor` on a table of ticks, against the same columns from river and statsmodels.

Neither peer has a lead-lag estimator or a drift detector, so only the streamts time includes those.
"""

from collections import deque

import numpy as np
from river import stats, utils
from statsmodels.tsa.ar_model import AutoReg
from statsmodels.tsa.stattools import acf, adfuller, ccf, coint

import streamts as st
from benchmarks.timing import PeerComparison, assert_results_match, measure_best_times
from streamts import simulate
from streamts.monitor.outputs import ACF_LAGS, AR_ORDER, UNIT_ROOT_LAGS
from streamts.monitor.settings import DEFAULT_OBSERVATIONS

MAX_LAG = 20
FIRST_ROW = 20  # the monitor omits or limits a series' first changes, and the peers do not


def run_jobs(options, row_count=100_000, peer_row_count=50):
    pair = simulate.market(row_count, volatility=1e-3, seed=1)
    ticks, log_prices = pair.ticks(), np.log(pair).T[FIRST_ROW:]

    def run_streamts():
        return st.pair_monitor("x", "y", every="1s", max_lag=MAX_LAG).run(ticks)

    def run_peers():
        return list(generate_peer_rows(log_prices[: DEFAULT_OBSERVATIONS + peer_row_count]))

    table = run_streamts().slice(FIRST_ROW + DEFAULT_OBSERVATIONS, peer_row_count)
    expected = run_peers()
    for name in expected[0]:
        column = [row[name] for row in expected]
        assert_results_match(table[name].to_pylist(), column, tolerance=1e-7)
    times = measure_best_times(run_streamts, run_peers)
    streamts_time, peer_time = np.divide(times, (row_count, peer_row_count))
    job = "`pair_monitor`, from a table of ticks"
    yield PeerComparison(job, "row", streamts_time, "river and statsmodels", peer_time, 100)


def generate_peer_rows(log_prices):
    """Yield a dict of column values for each row of `log_prices` that has a full window."""
    corr = utils.Rolling(stats.PearsonCorr, window_size=DEFAULT_OBSERVATIONS)
    window = deque([log_prices[0]], maxlen=DEFAULT_OBSERVATIONS + 1)
    for row in log_prices[1:]:
        corr.update(*(row - window[-1]))
        window.append(row)
        if len(window) > DEFAULT_OBSERVATIONS:
            yield {"rolling_corr": corr.get(), **compute_window_statistics(np.array(window).T)}


def compute_window_statistics(log_prices):
    (a, b), (a_returns, b_returns) = log_prices[:, 1:], np.diff(log_prices)
    negative_lags = ccf(a_returns, b_returns, adjusted=False, nlags=MAX_LAG + 1)
    positive_lags = ccf(b_returns, a_returns, adjusted=False, nlags=MAX_LAG + 1)
    row = {
        "cross_corr": np.r_[negative_lags[:0:-1], positive_lags],
        "adf_pvalue": adfuller(a - b, maxlag=UNIT_ROOT_LAGS, result_object=True).pvalue,
        "coint_pvalue": coint(a, b, maxlag=UNIT_ROOT_LAGS)[1],
    }
    for name, returns in ("a", a_returns), ("b", b_returns):
        row[f"{name}_acf"] = acf(returns, nlags=ACF_LAGS)
        row[f"{name}_abs_acf"] = acf(np.abs(returns), nlags=ACF_LAGS)
        row[f"{name}_ar_coef"] = AutoReg(returns, AR_ORDER).fit().params[1:]
    return row
