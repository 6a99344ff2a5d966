"""Lags, returns, filling and thresholds on arrays, each against the fastest peer that has it."""

import bottleneck
import numbagg
import numpy as np
import polars as pl
import screamer
import talib
import wickra

import streamts as st
from benchmarks.data import simulate_prices
from benchmarks.timing import PeerComparison, assert_results_match, measure_fastest_peer

ROW_COUNT = 1_000_000


def run_jobs(options):
    for job, (run_streamts, peers) in define_jobs().items():
        for run_peer in peers.values():
            assert_results_match(run_streamts()[1:], np.asarray(run_peer())[1:])
        own_time, peer, peer_time = measure_fastest_peer(run_streamts, peers)
        yield PeerComparison(
            f"`{job}`", "row", own_time / ROW_COUNT, peer, peer_time / ROW_COUNT, 2
        )


def define_jobs():
    x = simulate_prices(ROW_COUNT)[0]
    sparse = np.where(np.random.default_rng(0).random(ROW_COUNT) < 0.3, np.nan, x)
    sparse[0] = x[0]
    series, sparse_series = pl.Series(x), pl.Series(sparse, nan_to_null=True)
    low, high = np.quantile(x, [0.5, 0.6])
    return {
        # polars' `shift` is a view of its input, so it computes nothing.
        "Lag": (lambda: st.Lag().update_many(x), {"screamer": lambda: screamer.Lag()(x)}),
        "Diff": (
            lambda: st.Diff().update_many(x),
            {
                "polars": series.diff,
                "screamer": lambda: screamer.Diff()(x),
                "TA-Lib": lambda: talib.MOM(x, 1),
                "wickra": lambda: wickra.MOM(1).batch_fast(x),
            },
        ),
        "LogReturn": (
            lambda: st.LogReturn().update_many(x),
            {
                "polars": lambda: series.log().diff(),
                "screamer": lambda: screamer.LogReturn()(x),
                "wickra": lambda: wickra.LogReturn().batch_fast(x),
            },
        ),
        "Hold": (
            lambda: st.Hold().update_many(sparse),
            {
                "bottleneck": lambda: bottleneck.push(sparse),
                "numbagg": lambda: numbagg.ffill(sparse),
                "polars": sparse_series.forward_fill,
                "screamer": lambda: screamer.Ffill()(sparse),
            },
        ),
        "Threshold": (
            lambda: st.Threshold(above=high, clear=low).update_many(x).active,
            {"screamer": lambda: screamer.SchmittTrigger(low, high)(x)},
        ),
    }
