import json
import re
import signal
import urllib.request
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from websockets.sync.client import connect

import streamts as st
from streamts.connectors.replay import replay
from tests.cli.helpers import (
    encode_frames,
    get_column,
    read_arrow_stream,
    read_until_line,
    serve_in_thread,
    simulate_lead_chain,
    simulate_market,
    start_watch_on_broker,
    start_webhook_receiver,
    write_csv,
    write_csv_per_key,
)
from tests.websocket.servers import create_send_script, serve_scripts


def compute_expected(name, ticks=None):
    rows = st.pair_monitor("x", "y").run(simulate_market() if ticks is None else ticks)
    return pytest.approx(rows[name].to_pylist())


def test_file_input_matches_library_in_every_output_format(cli):
    outputs = [f"-orows.{suffix}" for suffix in ("arrows", "csv", "jsonl", "parquet")]
    result = cli("watch", *write_csv_per_key(simulate_market()), "--max-lag", 20, *outputs)
    corr = get_column(result.rows, "corr")
    assert corr == compute_expected("corr")
    for table in read_arrow_stream("rows.arrows"), pq.read_table("rows.parquet"):
        assert table["corr"].to_pylist() == corr
    assert pyarrow.csv.read_csv("rows.csv")["corr"].to_pylist() == corr
    assert Path("rows.jsonl").read_text() == result.stdout
    assert "a = x and b = y, with --every 1s --max-lag 20s" in result.stderr
    assert re.search(r"alert: .*x now leads y by 7 s, was 3 s", result.stderr)
    assert result.stderr.count("x.csv: ") == 1


def test_parquet_output_preserves_null_vectors(cli):
    """Empty bars produce null vectors between non-null ones."""
    ticks = st.simulate.market(2000, activity=(0.7, 0.7), seed=1).ticks()
    outputs = "-orows.arrows", "-orows.parquet"
    assert cli("watch", *write_csv_per_key(ticks), "--quiet", *outputs).status == 0
    vectors = read_arrow_stream("rows.arrows")["a_acf"].to_pylist()
    assert 100 < vectors[-1000:].count(None) < 900
    assert pq.read_table("rows.parquet")["a_acf"].to_pylist() == vectors


def test_printed_settings_reproduce_rows(cli):
    path = write_csv("both.csv", st.simulate.market(600, seed=2).ticks("5min"))
    first = cli("watch", path, "y", "x")
    flags = re.search(r"a = y and b = x, with (.*)", first.stderr)[1].split()
    assert flags[:2] == ["--every", "5min"]
    assert first.rows[-1]["lead_seconds"] == -900
    assert cli("watch", path, "y", "x", *flags).rows == first.rows


def test_infers_settings_for_recorded_ticks(cli, data):
    result = cli("watch", data / "ticks/bitflyer.csv", data / "ticks/btcbox.csv", "--quiet")
    assert (result.status, result.stdout) == (0, "")
    assert 12 <= float(re.search(r"bitflyer leads btcbox by (\d+) s", result.stderr)[1]) <= 20
    assert "alert" not in result.stderr


def test_last_finding_names_its_period(cli, terminal_cli):
    paths = write_csv_per_key(simulate_market(rows=1500))
    end = simulate_market()["time"][-1].as_py().strftime("%Y-%m-%d %H:%M:%S UTC")
    result = cli("watch", *paths, "--window", "5min", "--quiet")
    assert f"At the end, over the 5 min up to {end}: x leads y by 7 s" in result.stderr
    assert f"over the 25 min up to {end}" in cli("watch", *paths, "--quiet").stderr
    assert f"x / y · the 5 min up to {end}" in terminal_cli("watch", *paths, "--window", "5min")


def test_sparse_input_warning_suggests_flag(cli):
    ticks = st.simulate.market(6000, activity=(0.02, 0.02), seed=1).ticks()
    result = cli("watch", *write_csv_per_key(ticks), "--every", "1s", "--window", 200, "--quiet")
    [warning] = [line for line in result.stderr.splitlines() if "a longer --every" in line]
    assert warning.startswith("warning: ")
    assert "'x'" in warning
    assert "streamts.returns" not in result.stderr


def test_files_with_same_stem_are_named_by_path(cli):
    for path in map(Path, write_csv_per_key(simulate_market(rows=300))):
        Path(path.stem).mkdir()
        path.rename(f"{path.stem}/prices.csv")
    assert "x/prices.csv leads y/prices.csv" in cli("watch", "x/prices.csv", "y/prices.csv").stderr


def test_recording_reproduces_live_exchange_rows(cli, data):
    symbols = "BTCUSDT", "ETHUSDT"
    with serve_in_thread(replay(data / "frames/binance.ndjson")) as server:
        feed = "--url", server.url, "--no-reconnect"
        live = cli("watch", "binance", *symbols, *feed, "--record", "raw").rows
    assert len(live) > 40
    assert 60_000 < live[0]["a_price"] < 70_000
    assert cli("watch", "raw", *symbols).rows == live


def test_websocket_field_paths_and_webhook_url_redaction(cli, monkeypatch):
    renamed = [
        frame.replace('"key"', '"s"').replace('"value"', '"p"')
        for frame in encode_frames(simulate_market())
    ]
    with start_webhook_receiver() as (url, posts), serve_in_thread(replay(renamed)) as server:
        monkeypatch.setenv("STREAMTS_WEBHOOK", f"{url}/secret")
        fields = "--key", "s", "--value", "p", "--no-reconnect"
        result = cli("watch", f"{server.url}/secret", "x", "y", *fields)
    assert get_column(result.rows, "corr") == compute_expected("corr")
    assert [(post["name"], post["values"]["drift_new_lag"]) for post in posts] == [("drift", 7)]
    assert "secret" not in result.stderr + cli("watch", "--help").stdout


def test_history_warms_up_monitor(cli):
    first, second = write_csv_per_key(simulate_market()[:2000])
    Path(first).rename("past.csv")
    with serve_in_thread(replay(encode_frames(simulate_market()[2000:]))) as server:
        history = "--history", "x=past.csv", "--history", second
        rows = cli("watch", server.url, "x", "y", "--no-reconnect", *history).rows
    assert get_column(rows, "corr") == pytest.approx(compute_expected("corr").expected[1000:])


def test_ranks_symbols_and_divides_false_alarm_rate(cli):
    ticks = simulate_lead_chain()
    result = cli("watch", write_csv("all.csv", ticks), "--max-lag", 20, "--false-alarm-every", "1d")
    ranking = re.search(r"Ranking at the end, over the 25 min up to .* UTC: (.*)", result.stderr)[1]
    assert re.findall(r"(\w+) \(leads (\d), follows (\d)\)", ranking) == [
        ("fast", "2", "0"),
        ("middle", "1", "1"),
        ("noise", "0", "0"),
        ("slow", "0", "2"),
    ]
    assert "fast leads slow by 5 s" in result.stderr
    rows = [row for row in result.rows if row["key"] == "slow|fast"]
    single_pair = st.pair_monitor("slow", "fast", false_alarm_every="6d").run(ticks)
    assert get_column(rows, "drift_evidence") == pytest.approx(
        single_pair["drift_evidence"].to_pylist()
    )


@pytest.mark.parametrize("columns", [80, 140])
def test_tables_fit_terminal_and_escape_symbols(terminal_cli, columns):
    keys = "[red]x[/]", "\x1b[2J:smile:"
    output = terminal_cli(
        "watch", write_csv("two.csv", simulate_market(keys)), "--window", 400, columns=columns
    )
    assert "[red]x[/] leads \\x1b[2J:smile: by 7 s" in output
    ranked = terminal_cli("watch", write_csv("all.csv", simulate_lead_chain()), columns=columns)
    assert re.search(r"fast → slow +5 s", ranked)
    for table in output, ranked:
        assert "\x1b" not in table
        assert len(table.splitlines()) < 24
        assert {len(line) for line in table.splitlines()} == {min(columns, 122)}


def test_reports_symbol_without_ticks(cli):
    with serve_in_thread(
        serve_scripts(create_send_script(*encode_frames(simulate_market()[:40])))
    ) as url:
        result = cli("watch", url, "x", "why", "--wait", "2s")
    assert "warning: no ticks for" in result.stderr
    assert "received no ticks for" in result.error
    assert "'why'" in result.error
    with serve_in_thread(replay(encode_frames(simulate_market()[:40]))) as server:
        result = cli("watch", server.url, "x", "y", "zed", "--no-reconnect")
    assert result.status == 0
    assert "warning: received no ticks for 'zed'" in result.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
def test_signal_saves_checkpoint_and_restart_resumes(cli_process, cli, stop):
    sent, options = (
        encode_frames(simulate_market()[:600]),
        ["--checkpoint", "state", "-o", "rows.arrows"],
    )
    with serve_in_thread(serve_scripts(create_send_script(*sent[:301]))) as url:
        process = cli_process("watch", url, "x", "y", *options, "--metrics", 0, "--wait", 0)
        metrics_url = read_until_line("Metrics: ", process.stderr).split()[-1]
        read_until_line("00:02:28", process.stdout)  # the bar closed by the last tick
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(metrics_url) as metrics:
            assert b"streamts_ticks_total 301" in metrics.read()
        process.send_signal(stop)
        assert process.wait(60) == 0
    assert "Stopped: 301 ticks" in process.stderr.read()
    with serve_in_thread(replay(sent[301:])) as server:
        assert cli("watch", server.url, "x", "y", *options, "--no-reconnect").status == 0
    assert read_arrow_stream("rows.arrows")["corr"].to_pylist() == compute_expected(
        "corr", simulate_market()[:600]
    )


def test_dashboard_serves_after_finite_input_ends(cli_process):
    process = cli_process(
        "watch", *write_csv_per_key(simulate_market()), "--dashboard", "--port", 0, "--quiet"
    )
    url = re.search(r"http://(\S+)", read_until_line("stays at", process.stderr))[1]
    with connect(f"ws://{url}rows", proxy=None, max_size=None) as page:
        message = json.loads(page.recv())
    assert message["layout"]["title"] == "x / y"
    assert message["health"]
    process.terminate()
    assert process.wait(60) == 0


def test_mqtt_run_stops_on_broken_pipe(cli_process, tmp_path):
    with start_watch_on_broker(cli_process, tmp_path, "-o", "rows.arrows") as (process, broker):
        messages = list(
            zip(simulate_market()["key"].to_pylist(), encode_frames(simulate_market()), strict=True)
        )
        broker.publish(messages[:20])
        assert (
            json.loads(process.stdout.readline())["b_price"]
            == simulate_market()["value"][1].as_py()
        )
        process.stdout.close()
        broker.publish(messages[20:60])
        assert process.wait(60) == 0
    assert not re.search("error|pipe|Traceback", process.stderr.read(), re.IGNORECASE)
    assert len(read_arrow_stream("rows.arrows")) > 0
