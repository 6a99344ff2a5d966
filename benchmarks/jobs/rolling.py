"""The rolling moments and correlations on arrays, each against the fastest peer that has it."""

import functools

import bottleneck
import numbagg
import numpy as np
import polars as pl
import screamer
import talib
import wickra

import streamts as st
from benchmarks.data import WINDOW, simulate_returns
from benchmarks.timing import PeerComparison, assert_results_match, measure_fastest_peer

ROW_COUNT = 1_000_000
TARGETS = {st.RollingMean: 1, st.RollingStd: 1.5}  # the others have 2
# These peers divide by n, and the others by n - 1.
POPULATION_PEERS = "TA-Lib", "wickra"
# The other cases show how the ratio depends on the window and on the cost of construction.
OTHER_CASES = (20, ROW_COUNT), (10_000, ROW_COUNT), (WINDOW, 10_000)


def run_jobs(options):
    for operator_class, peers in define_peers(WINDOW, ROW_COUNT).items():
        target = TARGETS.get(operator_class, 2)
        yield compare_operator(operator_class, WINDOW, ROW_COUNT, peers, target)
    for window, row_count in OTHER_CASES:
        peers = define_peers(window, row_count)
        for operator_class in st.RollingMean, st.RollingStd, st.RollingCorr:
            yield compare_operator(operator_class, window, row_count, peers[operator_class], None)
    yield compare_correlation_matrix()


def compare_operator(operator_class, window, row_count, peers, target):
    inputs = simulate_returns(row_count)[: operator_class(window).arity]

    def run_streamts(**arguments):
        return operator_class(window, **arguments).update_many(*inputs)

    for peer, run_peer in peers.items():
        is_population = peer in POPULATION_PEERS and hasattr(operator_class, "ddof")
        actual = run_streamts(ddof=0) if is_population else run_streamts()
        assert_results_match(actual[window:], np.asarray(run_peer())[window:], 1e-6)
    own_time, peer, peer_time = measure_fastest_peer(run_streamts, peers)
    job = f"`{operator_class.__name__}({window})`"
    job += "" if row_count == ROW_COUNT else f", {row_count:,} rows"
    return PeerComparison(job, "row", own_time / row_count, peer, peer_time / row_count, target)


def define_peers(window, row_count):
    x, y = simulate_returns(row_count)
    frame = pl.DataFrame({"x": x, "y": y})

    def define_univariate(name, talib_function, wickra_class):
        options = {} if name == "mean" else {"ddof": 1}
        return {
            "bottleneck": lambda: getattr(bottleneck, f"move_{name}")(x, window, **options),
            "numbagg": lambda: getattr(numbagg, f"move_{name}")(x, window=window),
            "polars": functools.partial(getattr(frame["x"], f"rolling_{name}"), window),
            "screamer": lambda: getattr(screamer, f"Rolling{name.title()}")(window)(x),
            "TA-Lib": lambda: talib_function(x, window),
            "wickra": lambda: wickra_class(window).batch_fast(x),
        }

    def define_bivariate(name):
        expression = getattr(pl, f"rolling_{name}")("x", "y", window_size=window)
        return {
            "numbagg": lambda: getattr(numbagg, f"move_{name}")(x, y, window=window),
            "polars": lambda: frame.select(expression).to_series(),
            "screamer": lambda: getattr(screamer, f"Rolling{name.title()}")(window)(x, y),
        }

    return {
        st.RollingMean: define_univariate("mean", talib.SMA, wickra.SMA),
        st.RollingVar: define_univariate("var", talib.VAR, wickra.Variance),
        st.RollingStd: define_univariate("std", talib.STDDEV, wickra.StdDev),
        st.RollingZScore: {
            "screamer": lambda: screamer.RollingZscore(window)(x),
            "wickra": lambda: wickra.ZScore(window).batch_fast(x),
        },
        st.RollingCov: define_bivariate("cov"),  # wickra's is of the differences
        st.RollingCorr: define_bivariate("corr")
        | {
            "TA-Lib": lambda: talib.CORREL(x, y, window),
            "wickra": lambda: wickra.PearsonCorrelation(window).batch_fast(x, y),
        },
    }


def compare_correlation_matrix(row_count=100_000, series_count=10):
    series = simulate_returns(row_count, series_count)
    rows = np.ascontiguousarray(series.T)

    def run_streamts():
        return st.CorrMatrix(series_count, WINDOW).update_many(*series)

    peers = {"numbagg": lambda: numbagg.move_corrmatrix(rows, window=WINDOW)}
    expected = peers["numbagg"]().reshape(row_count, -1)
    assert_results_match(run_streamts()[WINDOW:], expected[WINDOW:])
    own_time, peer, peer_time = measure_fastest_peer(run_streamts, peers)
    job = f"`CorrMatrix`, {series_count} series"
    return PeerComparison(job, "row", own_time / row_count, peer, peer_time / row_count, 2)
