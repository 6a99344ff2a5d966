"""`lead_lag` on a recorded day of Coinbase and Bitstamp trades, against the `lead-lag` package.

Times are floored to 10 ms, as the peer allocates arrays over every unit of the day. Its cost is
proportional to the number of lags, so it is timed on a few, and without its preparation.
"""

import importlib.util
import math

import numpy as np

import streamts as st
from benchmarks.studies.lead_lag.markets import Feed, load_feed
from benchmarks.timing import PeerComparison, assert_results_match, measure_best_times
from streamts.durations import SECOND
from streamts.operators.leadlag.tick_sample import estimate_tick_lead

RESOLUTION = 10**7  # in nanoseconds
MAX_LAG_SECONDS = 20
PEER_LAGS = [-10, 0, 10]  # in units of RESOLUTION; each is a cell of its own


def run_jobs(options):
    if not options.data.is_dir() or importlib.util.find_spec("lead_lag") is None:
        print("Skipping lead_lag: it needs --data, and the lead-lag package.")
        return
    import lead_lag

    a, b = (load_changes(options.data, name) for name in ("coinbase", "bitstamp"))
    series = a.to_series(), b.to_series()
    peer = lead_lag.LeadLag(*map(np.log, series), MAX_LAG_SECONDS, specific_lags=PEER_LAGS)
    peer.run_inference()
    sample = estimate_tick_lead(*a, *b, MAX_LAG_SECONDS * SECOND, SECOND, max_gap=math.inf)
    cells = sample.lag_seconds.size // 2 + np.array(PEER_LAGS)
    assert_results_match(sample.correlations[cells], peer.contrasts, tolerance=1e-3)

    def run_streamts():
        return st.lead_lag(*series, f"{MAX_LAG_SECONDS}s")

    times = measure_best_times(run_streamts, peer.run_inference)
    streamts_time, peer_time = np.divide(times, (sample.lag_seconds.size, len(PEER_LAGS)))
    job = "`lead_lag`, a day of ticks"
    yield PeerComparison(job, "lag", streamts_time, "lead-lag", peer_time, 10)


def load_changes(data_directory, venue):
    """Return the venue's last price in each unit of `RESOLUTION`, where it has changed."""
    times, prices = load_feed(data_directory, f"btc_venues/{venue}")
    feed = Feed(times // RESOLUTION * RESOLUTION, prices)
    feed = feed.select(np.diff(feed.times, append=0) != 0)
    return feed.select(np.diff(feed.values, prepend=0) != 0)
