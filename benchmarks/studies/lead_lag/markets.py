"""Experiments with the default pair monitor on recorded feeds."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

import streamts as st
from streamts.durations import DAY, SECOND
from streamts.monitor import pair_outputs

TRIAL_SPAN = 3 * 3600 * SECOND  # before and after the instant of a shift
TRIAL_COUNT = 10

TRIAL_PAIRS = {
    "Coinbase, Kraken": ("btc_venues/coinbase", "btc_venues/kraken"),
    "Coinbase, Bitstamp": ("btc_venues/coinbase", "btc_venues/bitstamp"),
    "EURUSD at FXCM, OANDA": ("fx/fxcm_eurusd", "fx/oanda_eurusd"),
    "SPY, AIG": ("equities/spy", "equities/aig"),
    "Deribit BTC, ETH": ("deribit/btc", "deribit/eth"),
}
# No constant was chosen for its effect on a trial of these.
HELD_OUT_PAIRS = {
    "Kraken, Bitstamp": ("btc_venues/kraken", "btc_venues/bitstamp"),
    "SPY, BAC": ("equities/spy", "equities/bac"),
    "AIG, BAC": ("equities/aig", "equities/bac"),
}
LONG_PAIR = {
    "Coinbase, Kraken, 20 days of 1 s mids": ("btc_20_days/coinbase", "btc_20_days/kraken")
}
RIVER_DELAYS = {"s2": 3600, "s3": 8100, "s4": 12_600}  # from s1, in seconds, by their publisher


class Feed(NamedTuple):
    times: np.ndarray  # ascending, in nanoseconds
    values: np.ndarray

    def select(self, rows: Any) -> Feed:
        return Feed(self.times[rows], self.values[rows])

    def select_period(self, start: int, stop: int) -> Feed:
        return self.select(slice(*np.searchsorted(self.times, [start, stop])))

    def delay(self, nanoseconds: int, start: int = 0) -> Feed:
        """Return the feed with its ticks from `start` on later by `nanoseconds`."""
        return Feed(self.times + nanoseconds * (self.times >= start), self.values)

    def to_series(self) -> pd.Series:
        return pd.Series(self.values, self.times.view("datetime64[ns]"))


class Trial(NamedTuple):
    minutes: float  # until the first alert after the shift, or infinity
    error: float  # of the reported shift, as a fraction of the true one
    other_alerts: int


def load_feed(data_directory: Path, name: str) -> Feed:
    """Read a file of `markets/`, or of `ticks/` if `name` ends in .csv."""
    if name.endswith(".csv"):
        table = st.read_ticks(data_directory / "ticks" / name, time="date", value="last")
        table = table.select(["time", "value"])
    else:
        table = pyarrow.parquet.read_table(data_directory / "markets" / f"{name}.parquet")
    times = table["time"].to_numpy().astype("datetime64[ns]").view(np.int64)
    return Feed(times, table.column(1).to_numpy()).select(np.argsort(times, kind="stable"))


def merge_feeds(a: Feed, b: Feed) -> pa.Table:
    times = np.concatenate([a.times, b.times])
    order = np.argsort(times, kind="stable")
    keys = pa.array(["a", "b"]).take((order >= a.times.size).astype(np.int8))
    values = np.concatenate([a.values, b.values])
    return pa.table([times[order], keys, values[order]], schema=st.TICK_SCHEMA)


def run_monitor(a: Feed, b: Feed, every: str = "1s", **settings: Any) -> pd.DataFrame:
    """Return the monitor's `lead_*` and `drift_*` columns. Its other outputs are not computed."""
    graph = st.Graph(every)
    outputs = pair_outputs(graph.input("a"), graph.input("b"), **settings)
    graph.output(lead=outputs["lead"], drift=outputs["drift"])
    return graph.run(merge_feeds(a, b)).to_pandas().set_index("time")


def run_trials(a: Feed, b: Feed, shift: float, seed: int) -> Iterator[Trial]:
    """Delay `b` by `shift` seconds from random instants. The monitor starts `TRIAL_SPAN` before."""
    start, stop = max(a.times[0], b.times[0]), min(a.times[-1], b.times[-1])
    candidates = b.select_period(start + TRIAL_SPAN, stop - TRIAL_SPAN).times
    for instant in np.random.default_rng(seed).choice(candidates, TRIAL_COUNT):
        period = instant - TRIAL_SPAN, instant + TRIAL_SPAN
        delayed = b.select_period(*period).delay(round(shift * SECOND), instant)
        alerts = run_monitor(a.select_period(*period), delayed).query("drift_fired")
        seconds = (alerts.index.as_unit("ns").asi8 - instant) / SECOND
        # An alert counts only if it reports a shift in the right direction.
        rows = np.flatnonzero((seconds > -1) & (alerts["drift_shift_seconds"] > 0))
        if rows.size:
            error = abs(alerts["drift_shift_seconds"].iloc[rows[0]] / shift - 1)
            yield Trial(seconds[rows[0]] / 60, error, len(alerts) - 1)
        else:
            yield Trial(np.inf, np.nan, len(alerts))


def compute_leader_shares(rows: pd.DataFrame) -> tuple[float, float]:
    """Return the shares of the rows with a result that name the first and the second feed."""
    leaders = rows["lead_leader"].dropna()
    return float((leaders > 0).mean()), float((leaders < 0).mean())


def make_unrelated(feed: Feed) -> Feed:
    """Move `feed` by a day or, if it only covers one, rotate it by half of that."""
    if feed.times[-1] - feed.times[0] > DAY:
        return feed.delay(DAY)
    times = feed.times[0] + (feed.times - feed.times[0] + DAY // 2) % DAY
    return Feed(times, feed.values).select(np.argsort(times, kind="stable"))


def thin_feed(feed: Feed, share: float, seed: int) -> Feed:
    return feed.select(np.random.default_rng(seed).random(feed.times.size) < share)
