"""Time every operator in every call mode: `python -m benchmarks.sweep [NAME ...]`.

Figures are nanoseconds per row, on simulated prices, with a window or half-life of 500. A number in
a heading is the rows per call. Each of the last three columns repeats the array, graph and keyed
modes with one change, and shows the largest ratio to the baseline time, with its mode. A dash means
that the operator has no window, rejects that window or mode, or would exceed the limits on set-up.

A table is the first input of a new graph, so its time includes any rebuild of a copied window.
"""

import argparse
import functools
import math
import time

import numpy as np

from benchmarks.data import WINDOW, simulate_prices
from benchmarks.sweep.budget import measure_row_time
from benchmarks.sweep.call_modes import ENGINE_MODES, MAX_ROWS, RUNTIME_MODES
from benchmarks.sweep.operators import add_names_argument, print_table, replace_window
from benchmarks.timing import measure_time
from streamts.durations import SECOND

SMALL_WINDOW, LARGE_WINDOW, MISSING_FRACTION = 20, 100_000, 0.3
VARIANTS = f"{MISSING_FRACTION:.0%} missing", f"Window {SMALL_WINDOW}", f"Window {LARGE_WINDOW:,}"
# The limits on set-up. Each run copies the operator for each key, and a copy replays its window.
MAX_STATE_BYTES = 64 << 20
MAX_WARM_UP_SECONDS, MAX_COPY_SECONDS = 0.25, 0.1
WARM_UP_CHUNK_ROWS = 256


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.sweep", description=__doc__)
    add_names_argument(parser)
    columns = *ENGINE_MODES, *RUNTIME_MODES, *VARIANTS
    print_table(parser.parse_args().names, columns, generate_cells)


def generate_cells(example):
    """Yield the table cells of the operator `example`: its times, then a ratio per variant."""
    operator = replace_window(example, WINDOW) or example
    modes = ENGINE_MODES | RUNTIME_MODES
    baseline = time_modes(operator, modes)
    for name in modes:
        seconds = baseline.get(name)
        yield f"{seconds * 1e9:,.{int(seconds < 1e-8)}f}" if seconds else "-"
    for variant, missing_fraction in (
        (operator, MISSING_FRACTION),
        (replace_window(example, SMALL_WINDOW), 0.0),
        (replace_window(example, LARGE_WINDOW), 0.0),
    ):
        times = time_modes(variant, ENGINE_MODES, missing_fraction) if variant else {}
        ratios = [(times[name] / baseline[name], name) for name in times.keys() & baseline]
        yield "{:.1f}x ({})".format(*max(ratios)) if ratios else "-"


def time_modes(example, modes, missing_fraction=0.0):
    """Return the seconds per row of `example` by mode, for those of `modes` that are feasible."""
    operator = example.copy_for_graph(SECOND)
    warm_up_count = math.ceil((operator.lookback or WINDOW) / (1 - missing_fraction) * 1.1)
    prices = simulate_inputs(operator.arity, missing_fraction)[:, : warm_up_count + MAX_ROWS]
    warm_up_inputs, inputs = np.hsplit(operator.example_inputs(prices), [warm_up_count])
    state_bytes = operator.state.words.nbytes
    if state_bytes > MAX_STATE_BYTES or not fill_window(operator, warm_up_inputs):
        return {}
    copy_time = measure_time(functools.partial(operator.copy_for_graph, SECOND))
    max_keys = min(MAX_STATE_BYTES / state_bytes, MAX_COPY_SECONDS / copy_time)
    if operator.arity > 2:  # a keyed graph supports only keys and pairs
        max_keys = min(max_keys, 1)
    return {
        name: time_mode(mode, operator, inputs)
        for name, mode in modes.items()
        if mode.key_count <= max_keys
    }


@functools.cache
def simulate_inputs(series_count, missing_fraction):
    prices = simulate_prices(2 * LARGE_WINDOW + MAX_ROWS, series_count)
    prices[:, np.random.default_rng(2).random(prices.shape[1]) < missing_fraction] = np.nan
    return prices


def fill_window(operator, inputs):
    """Pass `inputs` to `operator`. Return False if that exceeds `MAX_WARM_UP_SECONDS`."""
    operator.update_many(*inputs[:, :0])  # loads or compiles the kernel
    deadline = time.process_time() + MAX_WARM_UP_SECONDS
    for start in range(0, inputs.shape[1], WARM_UP_CHUNK_ROWS):
        if time.process_time() > deadline:
            return False
        operator.update_many(*inputs[:, start : start + WARM_UP_CHUNK_ROWS])
    return True


def time_mode(mode, operator, inputs):
    def prepare_call(rows_per_key):
        return mode.prepare_call(operator, inputs[:, : rows_per_key * mode.key_count])

    return measure_row_time(prepare_call, mode.max_rows, mode.time_budget) / mode.key_count


if __name__ == "__main__":
    main()
