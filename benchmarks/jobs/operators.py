"""The autocorrelation, the autoregression and the tests on arrays, with a window of 500."""

import warnings

import numpy as np
import screamer
import talib
import wickra
from statsmodels.tsa.stattools import acf, adfuller

import streamts as st
from benchmarks.data import WINDOW, shift_series, simulate_returns
from benchmarks.timing import (
    PeerComparison,
    assert_results_match,
    measure_best_times,
    measure_fastest_peer,
)


def run_jobs(options):
    yield compare_autocorrelation()
    yield compare_autoregression()
    yield compare_fixed_lag_adf()
    yield compare_autolag_adf()
    yield from compare_pair_tests()


def compare_autocorrelation(row_count=500_000, lags=40):
    x = simulate_returns(row_count)[0]
    shifted_series = [shift_series(x, lag) for lag in range(1, lags + 1)]

    def run_streamts():
        return st.ACF(lags, WINDOW).update_many(x).acf

    peers = {
        "TA-Lib": lambda: [talib.CORREL(x, y, WINDOW) for y in shifted_series],
        "screamer": lambda: [screamer.RollingCorr(WINDOW)(x, y) for y in shifted_series],
    }
    last_row = run_streamts()[-1]
    assert_results_match(last_row, acf(x[-WINDOW:], nlags=lags))
    # The peers compute Pearson's r of shifted pairs, which differs by about lag / window.
    assert_results_match(last_row[1:], [column[-1] for column in peers["TA-Lib"]()], tolerance=0.05)
    streamts_time, peer, peer_time = measure_fastest_peer(run_streamts, peers)
    job, peer = f"ACF, {lags} lags", f"{lags} calls of {peer}"
    return PeerComparison(job, "row", streamts_time / row_count, peer, peer_time / row_count, 5)


def compare_autoregression(row_count=500_000):
    x = simulate_returns(row_count)[0]
    columns = [shift_series(x, lag) for lag in range(6)]

    def run_streamts():
        return st.AR(5, halflife=100).update_many(x).coef

    def run_screamer():
        return screamer.EwMultiRegression(5, halflife=100)(*columns)

    assert_results_match(run_streamts()[10_000:], run_screamer()[10_000:, -5:])
    times = measure_best_times(run_streamts, run_screamer)
    streamts_time, peer_time = (time / row_count for time in times)
    return PeerComparison("AR(5) with forgetting", "row", streamts_time, "screamer", peer_time, 3)


def compare_fixed_lag_adf(row_count=500_000):
    x = simulate_returns(row_count)[0].cumsum()

    def run_streamts():
        return st.ADF(WINDOW, lags=5).update_many(x).stat

    def run_screamer():
        return screamer.RollingADF(WINDOW - 6, 5)(x)  # its window is the regression's row count

    assert_results_match(run_streamts(), run_screamer())
    times = measure_best_times(run_streamts, run_screamer)
    streamts_time, peer_time = (time / row_count for time in times)
    job = "ADF, 5 lags, with p-value"
    return PeerComparison(job, "row", streamts_time, "screamer, no p-value", peer_time, 3)


def compare_autolag_adf(row_count=100_000, window_count=50):
    x = simulate_returns(row_count)[0].cumsum()
    window_ends = range(row_count - window_count + 1, row_count + 1)

    def run_streamts():
        return st.ADF(WINDOW).update_many(x).stat

    def run_statsmodels():
        return [adfuller(x[end - WINDOW : end])[0] for end in window_ends]

    with warnings.catch_warnings(action="ignore"):
        assert_results_match(run_streamts()[-window_count:], run_statsmodels())
        times = measure_best_times(run_streamts, run_statsmodels)
    streamts_time, peer_time = np.divide(times, (row_count, window_count))
    return PeerComparison("ADF, AIC lags", "row", streamts_time, "statsmodels", peer_time, 2000)


def compare_pair_tests(row_count=20_000):
    returns = simulate_returns(row_count)
    levels = returns.cumsum(axis=1)
    jobs = {
        "`GrangerCausality`, 2 lags": (
            lambda: st.GrangerCausality(WINDOW, 2).update_many(*returns).stat,
            lambda: np.asarray(wickra.GrangerCausality(WINDOW, 2).batch(*returns[::-1])),
        ),
        "`Cointegration`, 1 lag": (
            lambda: st.Cointegration(WINDOW, lags=1).update_many(*levels).stat,
            lambda: wickra.Cointegration(WINDOW, 1).batch(*levels),
        ),
    }
    for job, (run_streamts, run_wickra) in jobs.items():
        expected = np.reshape(run_wickra().tolist(), (row_count, -1))[WINDOW:, -1]
        assert_results_match(run_streamts()[WINDOW:], expected, tolerance=1e-6)
        streamts_time, peer_time = np.divide(
            measure_best_times(run_streamts, run_wickra), row_count
        )
        yield PeerComparison(job, "row", streamts_time, "wickra, no p-value", peer_time, 2)
