"""The moving sums, moments and regressions on arrays, each against its fastest peer.

The cheapest operators are also compared with a copy of their input, which bounds their speed.
"""

import bottleneck
import numbagg
import numpy as np
import polars as pl
import screamer
import talib
import wickra

import streamts as st
from benchmarks.data import WINDOW, simulate_prices
from benchmarks.timing import PeerComparison, assert_results_match, measure_fastest_peer

ROW_COUNT = 1_000_000
SPAN = 299  # TA-Lib and wickra take an integer span
ALPHA = 2 / (SPAN + 1)
HALFLIFE = np.log(0.5) / np.log1p(-ALPHA)
# Before these rows, the peers that seed a mean differently from pandas converge to its result.
CHECKED_ROWS = ROW_COUNT - 5_000
TOLERANCE = 1e-5  # some peers subtract raw sums of squares, and are no more accurate on prices


def run_jobs(options):
    x, y = simulate_prices(ROW_COUNT)
    jobs = define_ew_jobs(x, y) | define_window_jobs(x) | define_regression_jobs(x, y)
    for job, (run_streamts, peers) in jobs.items():
        for run_peer in peers.values():
            assert_first_field_matches(run_streamts(), run_peer())
        yield compare(job, run_streamts, peers, target=None if "slope" in job else 2)
        if job in ("EWMean", "RollingSum"):
            yield compare(job, run_streamts, {"a copy of the input": x.copy}, target=None)


def compare(job, run_streamts, peers, target):
    own_time, peer, peer_time = measure_fastest_peer(run_streamts, peers)
    return PeerComparison(job, "row", own_time / ROW_COUNT, peer, peer_time / ROW_COUNT, target)


def assert_first_field_matches(actual, expected):
    """Compare the last `CHECKED_ROWS` rows, relative to their mean magnitude."""
    actual = (actual.beta if isinstance(actual, tuple) else actual)[-CHECKED_ROWS:]
    expected = np.array(expected.tolist() if hasattr(expected, "tolist") else expected)
    expected = expected.reshape(len(expected), -1)[-CHECKED_ROWS:, 0]
    scale = np.abs(actual).mean()
    assert_results_match(actual / scale, expected / scale, TOLERANCE)


def define_ew_jobs(x, y):
    series = pl.Series(x)

    def define_job(operator, screamer_class, numbagg_function, inputs, **peers):
        peers["screamer"] = lambda: screamer_class(alpha=ALPHA)(*inputs)
        if numbagg_function:
            peers["numbagg"] = lambda: numbagg_function(*inputs, alpha=ALPHA)
        return {operator.__name__: (lambda: operator(HALFLIFE).update_many(*inputs), peers)}

    mean_peers = {
        "polars": lambda: series.ewm_mean(alpha=ALPHA),
        "TA-Lib": lambda: talib.EMA(x, SPAN),
        "wickra": lambda: wickra.EMA(SPAN).batch_fast(x),
    }
    var_peers = {"polars": lambda: series.ewm_var(alpha=ALPHA)}
    std_peers = {"polars": lambda: series.ewm_std(alpha=ALPHA)}
    return (
        define_job(st.EWMean, screamer.EwMean, numbagg.move_exp_nanmean, [x], **mean_peers)
        | define_job(st.EWVar, screamer.EwVar, numbagg.move_exp_nanvar, [x], **var_peers)
        | define_job(st.EWStd, screamer.EwStd, numbagg.move_exp_nanstd, [x], **std_peers)
        | define_job(st.EWZScore, screamer.EwZscore, None, [x])
        | define_job(st.EWCov, screamer.EwCov, numbagg.move_exp_nancov, [x, y])
        | define_job(st.EWCorr, screamer.EwCorr, numbagg.move_exp_nancorr, [x, y])
    )


def define_window_jobs(x):
    series = pl.Series(x)
    sum_peers = {
        "screamer": lambda: screamer.RollingSum(WINDOW)(x),
        "bottleneck": lambda: bottleneck.move_sum(x, WINDOW),
        "numbagg": lambda: numbagg.move_sum(x, window=WINDOW),
        "polars": lambda: series.rolling_sum(WINDOW),
        "TA-Lib": lambda: talib.SUM(x, WINDOW),
    }
    return {
        "RollingSum": (lambda: st.RollingSum(WINDOW).update_many(x), sum_peers),
        "RealizedVolatility": (
            lambda: st.RealizedVolatility(WINDOW).update_many(x),
            {"wickra": lambda: wickra.RealizedVolatility(WINDOW).batch_fast(x)},
        ),
    }


def define_regression_jobs(x, y):
    """The peers that return only the slope write a quarter of the output, and have no target."""

    def run_sliding():
        return st.RollingRegression(WINDOW).update_many(y, x)

    def run_decaying():
        return st.RollingRegression(halflife=HALFLIFE).update_many(y, x)

    def run_kalman():  # wickra starts with no variance, and does not update on the first row
        return st.KalmanHedge(delta=1e-4, initial_variance=0).update_many(y[1:], x[1:])

    slope_peers = {
        "screamer": lambda: screamer.RollingBeta(WINDOW)(y, x),
        "wickra": lambda: wickra.Beta(WINDOW).batch(y, x),
    }
    kalman_peers = {
        "screamer": lambda: screamer.KalmanRegression(1e-4, prior_var=1e-300)(y[1:], x[1:]),
        "wickra": lambda: wickra.KalmanHedgeRatio(1e-4).batch(y, x),
    }
    return {
        "RollingRegression(window)": (
            run_sliding,
            {"screamer": lambda: screamer.RollingLinearRegression(WINDOW)(y, x)},
        ),
        "RollingRegression(window), against the slope alone": (run_sliding, slope_peers),
        "RollingRegression(halflife)": (
            run_decaying,
            {"screamer": lambda: screamer.EwMultiRegression(1, alpha=ALPHA)(y, x)[:, -1]},
        ),
        "RollingRegression(halflife), against the slope alone": (
            run_decaying,
            {"screamer": lambda: screamer.EwBeta(alpha=ALPHA)(y, x)},
        ),
        "KalmanHedge": (run_kalman, kalman_peers),
    }
