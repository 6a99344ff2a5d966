"""Rolling extrema, quantiles and drawdowns on arrays, each against the fastest peer that has it.

numbagg has none of them. TA-Lib's `PERCENTILE` does not interpolate, and wickra's `ROLLINGMINMAX`
rescales its input, so those are other statistics.
polars' rolling functions run on one thread for a single column.
"""

import functools

import bottleneck
import numpy as np
import polars as pl
import screamer
import talib
import wickra

import streamts as st
from benchmarks.data import simulate_prices
from benchmarks.timing import (
    PeerComparison,
    assert_results_match,
    measure_best_times,
    measure_fastest_peer,
)

WINDOWS = 20, 500, 10_000
QUANTILE = 0.9
MAX_LINEAR_WINDOW = 500  # peers whose cost per row is linear in the window are omitted above it


def run_jobs(options):
    prices = simulate_prices(1_000_000)[0]
    for window in WINDOWS:
        yield from compare_extrema(prices, window)
    yield compare_lower_bound(prices)
    yield from compare_drawdowns(prices)
    for window in WINDOWS:
        yield from compare_quantiles(prices[:200_000], window)


def compare_operator(operator, x, peers, target=2):
    """Check that each of `peers` equals `operator` once its window is full, and time them."""

    def run_streamts():
        return operator.copy_for_graph(None).update_many(x)

    first_row = (operator.window or 1) - 1
    for run_peer in peers.values():
        assert_results_match(run_streamts()[first_row:], np.asarray(run_peer())[first_row:], 1e-12)
    streamts_time, peer, peer_time = measure_fastest_peer(run_streamts, peers)
    job = f"`{operator!r}`"
    return PeerComparison(job, "row", streamts_time / x.size, peer, peer_time / x.size, target)


def compare_extrema(x, window):
    for name in "Min", "Max":
        peers = {
            "screamer": lambda name=name: getattr(screamer, f"Rolling{name}")(window)(x),
            "bottleneck": functools.partial(getattr(bottleneck, f"move_{name.lower()}"), x, window),
            "polars": functools.partial(getattr(pl.Series(x), f"rolling_{name.lower()}"), window),
            "TA-Lib": functools.partial(getattr(talib, name.upper()), x, window),
        }
        yield compare_operator(getattr(st, f"Rolling{name}")(window), x, peers)


def compare_lower_bound(x):
    """Time a copy of `x`, which no implementation can beat, against the fastest rolling maximum."""
    times = measure_best_times(x.copy, lambda: talib.MAX(x, WINDOWS[0]))
    copy_time, peer_time = (time / x.size for time in times)
    job = "Lower bound: `numpy.copy` in place of `RollingMax`"
    return PeerComparison(job, "row", copy_time, "TA-Lib", peer_time, None)


def compare_drawdowns(x):
    series = pl.Series(x)
    peers = {
        "screamer": lambda: screamer.Drawdown()(x),
        "polars": lambda: series / series.cum_max() - 1,
    }
    yield compare_operator(st.Drawdown(), x, peers)
    for window in WINDOWS:  # no peer has it as one function
        peers = {"TA-Lib and numpy": lambda window=window: x / talib.MAX(x, window) - 1}
        yield compare_operator(st.Drawdown(window), x, peers, target=None)


def compare_quantiles(x, window):
    series = pl.Series(x)
    median_peers = {
        "screamer": lambda: screamer.RollingMedian(window)(x),
        "bottleneck": lambda: bottleneck.move_median(x, window),
        "polars": lambda: series.rolling_median(window),
    }
    quantile_peers = {
        "screamer": lambda: screamer.RollingQuantile(window, QUANTILE)(x),
        "polars": lambda: series.rolling_quantile(QUANTILE, "linear", window),
    }
    if window <= MAX_LINEAR_WINDOW:
        median_peers["TA-Lib"] = lambda: talib.MEDIAN(x, window)
        median_peers["wickra"] = lambda: wickra.MedianMA(window).batch_fast(x)
        quantile_peers["wickra"] = lambda: wickra.RollingQuantile(window, QUANTILE).batch_fast(x)
    yield compare_operator(st.RollingMedian(window), x, median_peers)
    yield compare_operator(st.RollingQuantile(window, QUANTILE), x, quantile_peers)
