"""The subprocess that runs and times csp for `csp_client`.

It runs under csp's interpreter, so it must not import streamts or use Python 3.15 syntax.
"""

import gc
import pickle
import sys
from datetime import timedelta
from typing import Any

import csp
import csp.stats
import numpy as np
import pyarrow as pa

from benchmarks.peers.inputs import SeriesByKey, split_by_key
from benchmarks.timing import measure_time


def run_csp(series: SeriesByKey, pairs: list[tuple[str, str]], window: int) -> list[np.ndarray]:
    """Return the rolling correlation of the log returns of each of `pairs`."""

    def build_graph():
        returns = {
            key: csp.diff(csp.ln(csp.curve(float, (times.view("datetime64[ns]"), values))), 1)
            for key, (values, times) in series.items()
        }
        for i, (a, b) in enumerate(pairs):
            csp.add_graph_output(str(i), csp.stats.corr(returns[a], returns[b], window))

    times = next(iter(series.values()))[1]
    start, end = (np.datetime64(int(time) // 1000, "us").item() for time in times[[0, -1]])
    results = csp.run(build_graph, starttime=start, endtime=end + timedelta(1), output_numpy=True)
    return [results[str(i)][1] for i in range(len(pairs))]


def send_response(response: Any) -> None:
    pickle.dump(response, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def main() -> None:
    """Receive the input, then serve requests until stdin closes."""
    serialized_ticks, pairs, window = pickle.load(sys.stdin.buffer)
    ticks = pa.ipc.open_stream(serialized_ticks).read_all()
    send_response("ready")

    def compute_correlations():
        return run_csp(split_by_key(ticks), pairs, window)

    def measure_correlations():
        gc.collect()  # keeps the previous run's garbage out of the measurement
        return measure_time(compute_correlations)

    handlers = {"compute": compute_correlations, "measure": measure_correlations}
    while sys.stdin.buffer.peek():
        send_response(handlers[pickle.load(sys.stdin.buffer)]())


if __name__ == "__main__":
    main()
