"""Cross-correlation, partial autocorrelation and the Ljung-Box test."""

import screamer
from statsmodels.stats.diagnostic import acorr_ljungbox
from statsmodels.tsa.stattools import ccf, pacf

import streamts as st
from benchmarks.data import WINDOW, shift_series, simulate_returns
from benchmarks.peers.statsmodels_windows import compare_with_statsmodels
from benchmarks.timing import PeerComparison, assert_results_match, measure_best_times


def run_jobs(options):
    yield compare_cross_correlation()
    yield from compare_serial_dependence()


def compare_cross_correlation(row_count=200_000, max_lag=20):
    x, y = simulate_returns(row_count)
    shifted_pairs = [
        (shift_series(x, max(lag, 0)), shift_series(y, max(-lag, 0)))
        for lag in range(-max_lag, max_lag + 1)
    ]

    def run_streamts():
        return st.CrossCorr(max_lag, WINDOW).update_many(x, y).corr

    def run_screamer():
        return [screamer.RollingCorr(WINDOW)(*pair) for pair in shifted_pairs]

    last_row = run_streamts()[-1]
    expected = ccf(y[-WINDOW:], x[-WINDOW:], adjusted=False, nlags=max_lag + 1)
    assert_results_match(last_row[max_lag:], expected)
    # screamer computes Pearson's r of shifted pairs, which differs by about lag / window.
    assert_results_match(last_row, [column[-1] for column in run_screamer()], tolerance=0.05)
    times = measure_best_times(run_streamts, run_screamer)
    streamts_time, peer_time = (time / row_count for time in times)
    job = "`CrossCorr`, ±20 lags"
    return PeerComparison(job, "row", streamts_time, "41 calls of screamer", peer_time, 5)


def compare_serial_dependence(row_count=50_000):
    inputs = simulate_returns(row_count)[:1]
    yield compare_with_statsmodels(st.PACF(10, WINDOW), inputs, lambda x: pacf(x, 10, "ywm"))
    yield compare_with_statsmodels(
        st.LjungBox(10, WINDOW), inputs, lambda x: acorr_ljungbox(x, [10]).iloc[0, 0]
    )
