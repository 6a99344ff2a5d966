"""Simulated feeds with millisecond timestamps, and a runner for the operators on ticks."""

import numpy as np

import streamts as st
from benchmarks.studies.lead_lag.markets import Feed, merge_feeds
from streamts.durations import SECOND

MILLISECOND = 10**6


def simulate_sampled_feeds(seconds, lags, rates=(10, 5), corr=0.8, seed=0):
    """Sample a walk and its delayed copy independently. `lags`, in ms, are for the two halves."""
    rng = np.random.default_rng(seed)
    x_times, y_times = (np.unique(rng.integers(0, seconds * 1000, seconds * r)) for r in rates)
    sources = y_times - np.where(y_times < seconds * 500, *lags)
    times, indices = np.unique(np.r_[x_times, sources], return_inverse=True)
    x, common = np.split(simulate_walk(times, rng)[indices], [x_times.size])
    y = corr * common + np.sqrt(1 - corr**2) * simulate_walk(y_times, rng)
    return Feed(x_times * MILLISECOND, np.exp(x)), Feed(y_times * MILLISECOND, np.exp(y))


def simulate_walk(times, rng):
    return 1e-5 * np.cumsum(rng.normal(size=times.size) * np.diff(times, prepend=times[0]) ** 0.5)


def simulate_reacting_feeds(seconds, lags, corr=0.8, seed=0):
    """Return a leader, and a follower that ticks within 3 ms of its lag after half of its ticks."""
    rng = np.random.default_rng(seed)
    times = np.unique(rng.integers(0, seconds * 1000, seconds))
    steps, noise = 1e-4 * rng.normal(size=(2, times.size))
    y_times = times + np.where(times < seconds * 500, *lags) + rng.integers(-3, 4, times.size)
    y = np.cumsum(corr * steps + np.sqrt(1 - corr**2) * noise)
    rows = rng.random(times.size) < 0.5
    follower = Feed(np.sort(y_times[rows]) * MILLISECOND, np.exp(y[rows]))
    return Feed(times * MILLISECOND, np.exp(steps.cumsum())), follower


def build_graph(operator, every="1s"):
    graph = st.Graph(every)
    graph.output(out=operator(graph.input_ticks("a"), graph.input_ticks("b")))
    return graph


def run_operator(operator, a, b, every="1s"):
    """Return the operator's fields, indexed by the row's time in seconds."""
    rows = build_graph(operator, every).run(merge_feeds(a, b)).to_pandas()
    rows.index = rows.pop("time").astype("int64") / SECOND
    return rows.rename(columns=lambda name: name.removeprefix("out_"))
