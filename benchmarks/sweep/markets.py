"""Time every operator on recorded ticks: `python -m benchmarks.sweep.markets [NAME ...]`.

Figures are nanoseconds per tick on up to 256,000 ticks, with bars of 1 s and a window or half-life
of 500. The columns in ms are whole runs on 1,000 ticks. The command is called in-process, and the
time of a new process is printed once. A dash means that the operator rejects that input.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import streamts as st
from benchmarks.data import WINDOW, add_data_argument
from benchmarks.sweep.budget import measure_call_time, measure_row_time
from benchmarks.sweep.market_modes import (
    GRAPH_MODES,
    KEYS,
    build_graph,
    define_bar_outputs,
    define_tick_outputs,
    prepare_arrays,
    supports_outputs,
)
from benchmarks.sweep.operators import add_names_argument, print_table, replace_window
from benchmarks.sweep.runners import write_command_inputs
from benchmarks.timing import format_duration, measure_best_times

FILES_BY_MARKET = {  # the busier series first
    "fx": ("fx/fxcm_eurusd", "fx/oanda_eurusd"),
    "bitcoin": ("btc_venues/coinbase", "btc_venues/bitstamp"),
    "deribit": ("deribit/eth", "deribit/btc"),
    "equities": ("equities/bac", "equities/aig"),
}
SMALL_TICK_COUNT, LARGE_TICK_COUNT = 1_000, 256_000
TIME_BUDGET, COMMAND_TIME_BUDGET = 0.04, 0.3  # seconds per run
OUTPUTS_BY_RATE = {"Bars": define_bar_outputs, "Ticks": define_tick_outputs}
SMALL_MODES = "graph", "command"
COLUMNS = (
    "Arrays",
    "Arrays, ms",
    *(
        f"{rate}, {mode}"
        for rate in OUTPUTS_BY_RATE
        for mode in (*GRAPH_MODES, *(f"{mode}, ms" for mode in SMALL_MODES))
    ),
    "Ticks, 5 min window",
)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.sweep.markets", description=__doc__)
    add_names_argument(parser)
    parser.add_argument("--market", choices=FILES_BY_MARKET, default="fx", help="(default: fx)")
    add_data_argument(parser)
    options = parser.parse_args()
    names = FILES_BY_MARKET[options.market]
    ticks = read_ticks([options.data / f"markets/{name}.parquet" for name in names])
    process_time = format_duration(time_process(ticks[:SMALL_TICK_COUNT]))
    print(f"{' and '.join(names)}. A new process on the small file takes {process_time}.\n")
    print_table(options.names, COLUMNS, partial(generate_cells, ticks))


def read_ticks(paths):
    """Return the first `LARGE_TICK_COUNT` ticks from the time at which both files have begun."""
    tables = []
    for key, path in zip(KEYS, paths, strict=True):
        table = pq.read_table(path, columns=["time", "price"])
        columns = table["time"], pa.repeat(key, len(table)), table["price"]
        tables.append(pa.table(columns, names=["time", "key", "value"]))
    start_time = max(table["time"][0].as_py() for table in tables)
    ticks = pa.concat_tables(tables).filter(pc.field("time") >= start_time)
    return ticks.sort_by("time")[:LARGE_TICK_COUNT].combine_chunks()


def time_process(ticks):
    """Return the seconds of `streamts run` in a new process, with a `RollingMean` of `ticks`."""
    create_graph = partial(build_graph, define_bar_outputs, st.RollingMean(WINDOW))

    def run_process():
        with tempfile.TemporaryDirectory() as directory:
            arguments = write_command_inputs(Path(directory), create_graph, ticks)
            command = sys.executable, "-m", "streamts", *arguments
            subprocess.run(command, check=True, capture_output=True)

    return measure_best_times(run_process)[0]


def generate_cells(ticks, example):
    operator = replace_window(example, WINDOW) or example
    yield time_large_input(partial(prepare_arrays, operator), ticks)
    yield time_small_input(partial(prepare_arrays, operator), ticks)
    for define_outputs in OUTPUTS_BY_RATE.values():
        if not supports_outputs(define_outputs, operator):
            yield from "-" * (len(GRAPH_MODES) + len(SMALL_MODES))
            continue
        for mode, prepare_call in GRAPH_MODES.items():
            budget = COMMAND_TIME_BUDGET if mode == "command" else TIME_BUDGET
            yield time_large_input(partial(prepare_call, define_outputs, operator), ticks, budget)
        for mode in SMALL_MODES:
            yield time_small_input(partial(GRAPH_MODES[mode], define_outputs, operator), ticks)
    operator = replace_window(example, "5min")
    if operator and supports_outputs(define_tick_outputs, operator):
        yield time_large_input(partial(GRAPH_MODES["graph"], define_tick_outputs, operator), ticks)
    else:
        yield "-"


def time_large_input(prepare_call, ticks, time_budget=TIME_BUDGET):
    seconds = measure_row_time(lambda count: prepare_call(ticks[:count]), len(ticks), time_budget)
    return f"{seconds * 1e9:,.{int(seconds < 1e-8)}f}"


def time_small_input(prepare_call, ticks):
    seconds = measure_call_time(lambda count: prepare_call(ticks[:count]), SMALL_TICK_COUNT)
    return f"{seconds * 1e3:.2f}"


if __name__ == "__main__":
    main()
