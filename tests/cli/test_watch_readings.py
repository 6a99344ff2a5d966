"""`watch` on simulated values that can be zero or negative."""

import re
from compression import zstd
from pathlib import Path

import numpy as np
import pytest

import streamts as st
from streamts.connectors.replay import replay
from tests.cli.helpers import (
    encode_frames,
    get_column,
    read_until_line,
    serve_in_thread,
    simulate_market,
    start_watch_on_broker,
    write_csv_per_key,
)
from tests.websocket.servers import create_send_script, serve_scripts

FIXTURES = Path(__file__).parents[1] / "fixtures/v1/watch"
NOTICE = "Using differences instead of log returns for x / y"


def simulate_readings(count, offset=0.0):
    """Return x and y, which follow a random walk of unit steps. x leads by 3 rows."""
    rng = np.random.default_rng(0)
    common = rng.normal(size=count + 3)
    return {
        name: offset + np.cumsum(steps + rng.normal(0, 0.5, count))
        for name, steps in {"x": common[3:], "y": common[:-3]}.items()
    }


def simulate_late_crossing(scale=1.0):
    """Return readings that stay positive for over 3,000 of 7,000 rows."""
    offset = np.interp(np.arange(7000), [3000, 5000], [200, -100])
    return {name: values * scale for name, values in simulate_readings(7000, offset).items()}


def watch_ticks(cli, ticks, *options, symbols="xy"):
    with serve_in_thread(replay(encode_frames(ticks))) as server:
        return cli("watch", server.url, *symbols, "--no-reconnect", *options)


def watch_and_stop(cli_process, ticks, *options):
    """Run `watch` until it has processed `ticks`, and stop it with its last bars open."""
    last_closed_bar = ticks["time"][-5].as_py().strftime("%H:%M:%S")
    with serve_in_thread(serve_scripts(create_send_script(*encode_frames(ticks)))) as url:
        process = cli_process("watch", url, "x", "y", *options)
        read_until_line(last_closed_bar, process.stdout)
        process.terminate()
        stderr = process.communicate(timeout=60)[1]
    assert f"Stopped: {len(ticks):,} ticks" in stderr


@pytest.mark.parametrize("source", ["websocket", "files"])
def test_signed_readings_use_differences(cli, source):
    readings = simulate_readings(1000, offset=-5)
    ticks = st.simulate.ticks(readings)
    result = (
        watch_ticks(cli, ticks)
        if source == "websocket"
        else cli("watch", *write_csv_per_key(ticks))
    )
    assert get_column(result.rows, "a_return")[1:] == pytest.approx(np.diff(readings["x"]))
    assert result.stderr.count(NOTICE) == 1
    assert re.search(r"x leads y by 3 s \(correlation 0.(7[5-9]|8[0-5])", result.stderr)


def test_signed_mqtt_readings_use_differences(cli_process, tmp_path):
    ticks = st.simulate.ticks(simulate_readings(300, offset=-5))
    with start_watch_on_broker(cli_process, tmp_path, "--quiet", "--window", 200) as (
        process,
        broker,
    ):
        broker.publish(list(zip(ticks["key"].to_pylist(), encode_frames(ticks), strict=True)))
        assert NOTICE in read_until_line("differences", process.stderr)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_late_zero_crossing_loses_no_reading_and_fires_no_alert(cli, scale):
    readings = simulate_late_crossing(scale)
    crossing = np.argmax(np.minimum(readings["x"], readings["y"]) <= 0)
    result = watch_ticks(cli, st.simulate.ticks(readings))
    rows = result.rows
    assert 3000 < crossing == get_column(rows, "differences").index(True)
    expected = np.diff(readings["y"])[crossing - 1 :]
    assert get_column(rows, "b_return")[crossing:] == pytest.approx(expected, abs=1e-9)
    assert set(get_column(rows, "lead_lag")[crossing:]) == {3}
    assert rows[-1]["corr"] == pytest.approx(0.8, abs=0.03)
    assert NOTICE in result.stderr
    assert "alert" not in result.stderr


def test_files_with_late_zero_crossing_use_differences_throughout(cli):
    paths = write_csv_per_key(st.simulate.ticks(simulate_late_crossing()))
    assert set(get_column(cli("watch", *paths).rows, "differences")) == {True}


def test_recurring_zeros_switch_to_differences(cli):
    readings = simulate_readings(300, offset=5000)
    readings["x"][100:120] = 0
    result = watch_ticks(cli, st.simulate.ticks(readings))
    # The outlier filter holds back four zeros, and the next two are skipped as not positive.
    assert get_column(result.rows, "differences").index(True) == 106
    assert "6 bad prints" in result.stderr


@pytest.mark.parametrize("source", ["websocket", "files"])
@pytest.mark.parametrize("bad_rows", [[0], [500], [100, 300, 500, 700]])
def test_isolated_zero_prices_are_skipped_and_reported(cli, source, bad_rows):
    x, y = st.simulate.market(1000, 3, 0.8, seed=1)
    x[bad_rows] = 0
    ticks = st.simulate.ticks({"x": x, "y": y})
    result = (
        watch_ticks(cli, ticks)
        if source == "websocket"
        else cli("watch", *write_csv_per_key(ticks), "--max-lag", 20)
    )
    expected = st.pair_monitor("x", "y").run(ticks)["corr"].to_pylist()
    assert get_column(result.rows, "corr") == pytest.approx(expected)
    assert expected[-1] == pytest.approx(0.8, abs=0.05)
    assert re.search(
        r"warning: skipped \d (outlying|zero or negative) value\(s\) of 'x'", result.stderr
    )
    assert f"{len(bad_rows)} bad print" in result.stderr
    assert "differences" not in result.stderr


def test_negative_first_price_in_a_file_is_a_bad_print(cli):
    x, y = st.simulate.market(1000, 3, 0.8, seed=1)
    x[0] *= -1
    result = cli("watch", *write_csv_per_key(st.simulate.ticks({"x": x, "y": y})), "--quiet")
    assert "x leads y by 3 s (correlation 0.8" in result.stderr
    assert "skipped 1 zero or negative value(s) of 'x'" in result.stderr


def test_only_pairs_with_signed_readings_switch(cli):
    readings = simulate_readings(300, offset=500)
    ticks = st.simulate.ticks(readings | {"z": readings["x"] - 1000})
    result = watch_ticks(cli, ticks, symbols="xyz")
    assert {row["key"] for row in result.rows if row["differences"]} == {"x|z", "y|z"}
    assert re.findall(r"[xy] / z|x / y", result.stderr) == ["x / z", "y / z"]


@pytest.mark.parametrize(("stop_row", "options"), [(2000, []), (4500, []), (50, ["--differences"])])
def test_restart_matches_uninterrupted_run(cli, cli_process, stop_row, options):
    ticks = st.simulate.ticks(simulate_late_crossing())[:10_000]
    expected = watch_ticks(cli, ticks, *options).rows
    watch_and_stop(cli_process, ticks[: 2 * stop_row], "--checkpoint", "state", *options)
    result = watch_ticks(cli, ticks[2 * stop_row :], "--checkpoint", "state")
    assert len(result.rows) == 5002 - stop_row
    for name in "corr", "a_return", "differences":
        actual = get_column(result.rows, name)
        assert actual == pytest.approx(get_column(expected, name)[-len(actual) :])
    assert NOTICE in result.stderr


@pytest.mark.parametrize(("name", "symbols"), [("pair", "xy"), ("pairs", "xyz")])
def test_version_1_checkpoint_resumes_with_log_returns(cli, name, symbols):
    """Each fixture is the state of `watch` after the first 400 ticks of `simulate_market()`."""
    Path("state").mkdir()
    Path("state/state").write_bytes(zstd.decompress((FIXTURES / f"{name}.state.zst").read_bytes()))
    values = simulate_market()["value"].to_numpy().copy()
    values[500:520:2] = 0
    ticks = simulate_market().set_column(2, "value", [values])[:600]
    options = "--max-lag", 5, "--window", 100, "--checkpoint", "state"
    result = watch_ticks(cli, ticks[400:], *options, symbols=symbols)
    expected = (
        st.pair_monitor("x", "y", max_lag=5, window=100, log=True).run(ticks)["corr"].to_pylist()
    )
    rows = [row for row in result.rows if row.get("key", "x|y") == "x|y"]
    assert get_column(rows, "corr") == pytest.approx(expected[198:])
    assert re.search(
        r"skipped \d zero or negative .* a new directory for differences", result.stderr
    )
