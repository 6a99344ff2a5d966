"""Write snapshots of the pair monitor: `python tests/formats/monitor_cases.py DIRECTORY CASE...`.

Run it with the release that writes the format. The fixtures of a released one are never rewritten.
"""

import sys
from compression import zstd
from pathlib import Path

import streamts as st

SETTINGS = {
    "default": {},
    "extended": {},
    "levels": {"log": None},
    "log": {"log": True},
    "long-lag": {"max_lag": 257},
    "ticks": {"every": "2s"},
}
STOP_TICK = 801  # within a bar


def simulate_ticks():
    return st.simulate.market(700, lag=2, seed=3).ticks()


def build_monitor(name):
    settings = {"max_lag": 5, "window": 300, "observations": 100} | SETTINGS[name]
    if name != "extended":
        return st.pair_monitor("x", "y", **settings)
    graph = st.Graph("1s")
    outputs = st.pair_outputs(graph.input("x"), graph.input("y"), **settings)
    graph.output(**outputs, mean=st.RollingMean(100)(outputs["rolling_corr"]))
    return graph


if __name__ == "__main__":
    directory, *names = sys.argv[1:]
    for name in names:
        graph = build_monitor(name)
        graph.push_many(simulate_ticks()[:STOP_TICK])
        graph.drain()
        Path(directory, f"monitor-{name}.zst").write_bytes(zstd.compress(graph.snapshot()))
