"""A checkpointed run of a websocket source survives SIGKILL."""

import contextlib
import os
import signal
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
import pytest

from tests.websocket import crash_loop


def run_crash_loop(directory, resent_count):
    command = [sys.executable, "-m", crash_loop.__name__, directory, str(resent_count)]
    with subprocess.Popen(command, process_group=0) as process:
        try:
            assert process.wait(timeout=240) == 0
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # the server or a run, after a failure
    return pyarrow.csv.read_csv(directory / "rows.csv"), pyarrow.json.read_json(
        directory / "rows.jsonl"
    )


def test_resent_trades_give_output_of_uninterrupted_run(tmp_path):
    tables = run_crash_loop(tmp_path / "run", crash_loop.RESENT_COUNT)
    trades = [*map(crash_loop.build_trade, range(crash_loop.TRADE_COUNT))]
    ticks = {
        "time": [trade["T"] * 10**6 for trade in trades],
        "key": [trade["s"] for trade in trades],
        "value": [float(trade["p"]) for trade in trades],
    }
    expected = crash_loop.build_graph().run(ticks)
    assert len(expected) == crash_loop.TRADE_COUNT // 2
    for rows in tables:
        assert rows["time"].cast(expected["time"].type).equals(expected["time"])
        for name in "a", "b", "mean":
            assert rows[name].to_pylist() == pytest.approx(expected[name].to_pylist(), abs=1e-8)


def test_every_logged_tick_is_in_exactly_one_row(tmp_path):
    tables = run_crash_loop(tmp_path / "run", resent_count=0)
    logged_values = pq.read_table(tmp_path / "run" / "ticks")["value"].to_pylist()
    assert len(set(logged_values)) == len(logged_values)
    assert min(logged_values) <= 3 * crash_loop.TRADES_PER_CONNECTION
    assert max(logged_values) == crash_loop.TRADE_COUNT
    for rows in tables:
        times = rows["time"].cast(pa.timestamp("ns", "UTC")).to_numpy()
        assert np.all(times[1:] > times[:-1])
        values = rows["a"].drop_null().to_pylist() + rows["b"].drop_null().to_pylist()
        assert sorted(values) == logged_values
