import io
import json
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import streamts as st
from streamts.connectors.replay import replay
from tests.cli.helpers import (
    encode_frames,
    get_column,
    read_arrow_stream,
    serve_in_thread,
    simulate_market,
    write_csv,
    write_csv_per_key,
)

APP_SOURCE = """
import streamts as st
from streamts.connectors import ArrowSink, File

graph = st.Graph(every="1s")
graph.output(change=graph.input("x").diff())
sources = File("x.csv")
sinks = [ArrowSink("user.arrows")]

if __name__ == "__main__":
    raise SystemExit("only for python app.py")
"""


@pytest.mark.parametrize("source", ["gold", "gold/*.csv"])
def test_ticks_reads_directory_or_glob(cli, source):
    Path("gold").mkdir()
    for day in 1, 2:
        Path(f"gold/2024-01-0{day}.csv").write_text(f"date,close\n2024-01-0{day},{day}.5\n")
    printed = pyarrow.csv.read_csv(io.BytesIO(cli("ticks", source).stdout.encode()))
    assert printed.drop_columns("time").to_pydict() == {"key": ["gold"] * 2, "value": [1.5, 2.5]}


def test_ticks_accepts_several_key_columns(cli):
    Path("lab.csv").write_text("time,site,room,value\n2024-01-01,x,hall,1\n2024-01-01,y,hall,2\n")
    result = cli("ticks", "lab.csv", "--key", "room", "--key", "site")
    printed = pyarrow.csv.read_csv(io.BytesIO(result.stdout.encode()))
    assert printed["key"].to_pylist() == ["hall:x", "hall:y"]


def test_ticks_reads_vendor_csv(cli, data):
    result = cli("ticks", data / "layouts/investing.csv")
    printed = pyarrow.csv.read_csv(io.BytesIO(result.stdout.encode()))
    clean = st.read_ticks(data / "layouts/clean.csv")
    assert printed["time"].equals(clean["time"])
    assert printed["value"].to_pylist() == pytest.approx(clean["value"].to_pylist())
    assert "'Price'" in result.stderr


def test_flag_suggested_by_error_resolves_ambiguity(cli):
    Path("=1+1.csv").write_text("date,close\n01/02/2024,1\n01/03/2024,2\n")
    flag = re.search(r"pass (--\S+ \S+)", cli("ticks", "=1+1.csv").error)[1].split()
    rows = cli("ticks", "=1+1.csv", *flag, "--json").rows
    assert [time[:10] for time in get_column(rows, "time")] == ["2024-02-01", "2024-03-01"]
    assert '"\'=1+1"' in cli("ticks", "=1+1.csv", *flag).stdout


def test_ticks_writes_file_and_terminal_preview(cli, terminal_cli):
    path = write_csv("both.csv", simulate_market())
    assert cli("ticks", path, "-o", "both.arrows").stdout == ""
    assert read_arrow_stream("both.arrows").equals(simulate_market())
    lines = terminal_cli("ticks", path).splitlines()
    assert lines[1].split()[:3] == ["2024-01-01", "00:00:00", "x"]
    assert lines[11].strip() == "2,980 more"
    assert lines[-1].split()[1:3] == ["00:24:59", "y"]


def test_ticks_parquet_output_round_trips(cli):
    Path("tabs.txt").write_text("time\tvalue\n2024-01-01\t1.5\n2024-01-02\t2.5\n")
    for _ in range(2):
        assert cli("ticks", "tabs.txt", "--separator", r"\t", "-o", "out/t.parquet").status == 0
    assert get_column(cli("ticks", "out/t.parquet", "--json").rows, "value") == [1.5, 2.5]
    assert Path("out/t.1.parquet").is_file()


def test_large_file_shows_progress_and_tolerates_broken_pipe(terminal_cli, cli_process):
    path = write_csv("large.csv", simulate_market(rows=60_000))
    assert "100%" in terminal_cli("ticks", path, "-o", "large.arrows", stream="stderr")
    process = cli_process("ticks", path)
    assert process.stdout.readline() == '"time","key","value"\n'
    process.stdout.close()
    assert process.wait(120) == 0
    assert not re.search("error|pipe|%", process.stderr.read(), re.IGNORECASE)


def test_search_finds_inserted_patterns(cli, terminal_cli):
    shape, series = np.sin(np.linspace(0, 9, 40)), st.simulate.random_walk(1000, seed=1)
    series[200:240], series[700:740] = 50 + 3 * shape, shape + np.linspace(0, 0.1, 40)
    np.savetxt("shape.csv", shape, header="level", comments="")
    write_csv("series.csv", st.simulate.ticks({"x": series}))
    matches = cli("search", "shape.csv", "series.csv", "-k", 3).rows
    assert [(match["start"], match["end"]) for match in matches[:2]] == [(200, 239), (700, 739)]
    assert get_column(matches, "cost") == pytest.approx(st.dtw_search(series, shape, 4, 3).cost)
    raw = cli("search", "shape.csv", "series.csv", "--raw", "--max-cost", 0.5).rows
    assert get_column(raw, "start") == [700]
    assert re.search(r"1 +200 +239", terminal_cli("search", "shape.csv", "series.csv"))


def test_search_selects_series_and_reports_match_times(cli, terminal_cli):
    shape, series = np.sin(np.linspace(0, 9, 40)), st.simulate.random_walk(300, seed=1)
    series[200:240], series[:100:2] = shape, np.nan
    np.savetxt("shape.csv", shape)
    write_csv("both.csv", st.simulate.ticks({"x": np.arange(300), "y": series}))
    best = cli("search", "shape.csv", "both.csv", "y").rows[0]
    assert (best["start"], best["start_time"]) == (150, "2024-01-01T00:03:20.000000000Z")
    assert (best["end"], best["end_time"]) == (189, "2024-01-01T00:03:59.000000000Z")
    assert (
        "2024-01-01 00:03:20"
        in terminal_cli("search", "shape.csv", "both.csv", "y").splitlines()[1]
    )
    assert "several series: 'x', 'y'" in cli("search", "shape.csv", "both.csv").error
    assert "no series 'z'" in cli("search", "shape.csv", "both.csv", "z").error
    assert cli("search", "shape.csv", "shape.csv").rows == [
        {"start": 0, "end": 39, "cost": pytest.approx(0)}
    ]


def test_run_executes_user_graph(cli, terminal_cli):
    write_csv_per_key(ticks := simulate_market(rows=50))
    Path("app.py").write_text(APP_SOURCE)
    changes = [None, *np.diff(ticks["value"].to_numpy()[::2])]
    assert get_column(cli("run", "app.py").rows, "change") == changes
    assert read_arrow_stream("user.arrows")["change"].to_pylist() == changes
    assert re.search(f"change +{changes[-1]:.6g}", terminal_cli("run", "app.py"))
    assert "would modify the input" in cli("run", "app.py", "-o", "x.csv").error
    assert "received no ticks for 'x'" in cli("run", "app.py", "y.csv").error
    with serve_in_thread(replay(encode_frames(ticks))) as server:
        assert (
            get_column(cli("run", "app.py", server.url, "--no-reconnect").rows, "change") == changes
        )


def test_run_accepts_in_memory_source(cli):
    frame = 'File({"time": ["2024-01-01", "2024-01-02"], "x": [1.0, 3.0]})'
    Path("app.py").write_text(APP_SOURCE.replace('File("x.csv")', frame).replace("1s", "1d"))
    assert get_column(cli("run", "app.py").rows, "change") == [None, 2]


def test_run_flushes_unclosed_user_file_at_exit(cli_process):
    write_csv_per_key(simulate_market(rows=50))
    sink_source = 'log = open("log.txt", "w")\nasync def sinks(rows): log.write("." * len(rows))'
    Path("app.py").write_text(APP_SOURCE + sink_source)
    assert cli_process("run", "app.py", "--quiet").wait(200) == 0
    assert Path("log.txt").read_text() == "." * 50


def test_run_renders_keyed_graph(terminal_cli):
    graph = 'st.KeyedGraph(lambda x: {"price": x, "change": x.diff()}, every="1s")'
    Path("app.py").write_text(f"import streamts as st\nkeyed_graph = {graph}")
    output = terminal_cli("run", "app.py", write_csv("both.csv", ticks := simulate_market(rows=50)))
    assert re.search(f"y +{ticks['value'][-1].as_py():.6g}", output)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1", "must define `graph`"),
        ("\nx = (", "app.py, line 2: SyntaxError"),
        ("import streamts as st\n\nst.ACF(-1)", "app.py, line 3: ArgumentError: lags"),
        (APP_SOURCE.replace("sources =", "other ="), "defines no `sources`"),
    ],
)
def test_run_reports_errors_in_user_file(cli, code, message):
    write_csv_per_key(simulate_market(rows=50))
    Path("app.py").write_text(code)
    assert message in cli("run", "app.py").error


def test_replay_serves_recording_and_exits(cli, cli_process):
    with serve_in_thread(replay(encode_frames(simulate_market(rows=300)))) as server:
        live = cli("watch", server.url, "x", "y", "--no-reconnect", "--record", "raw").rows
    process = cli_process("replay", "raw", "--port", 0, "--speed", 1000)
    url = process.stdout.readline().strip()
    replayed = cli("watch", url, "x", "y", "--no-reconnect").rows
    for name in "a_delay_seconds", "b_delay_seconds":  # receipt times are sent as float seconds
        expected = [row.pop(name) for row in live]
        assert [row.pop(name) for row in replayed] == pytest.approx(expected, rel=0, abs=1e-5)
    assert replayed == live
    assert process.wait(60) == 0
    assert "600 frames" in process.stderr.read()


def test_report_json_matches_reference_values(cli, data):
    files = data / "daily/BTC-USD.csv", data / "daily/ETH-USD.csv"
    statistics = json.loads(cli("report", *files, "--last", 365, "--json").stdout)
    assert statistics["corr"] == pytest.approx(0.864015, abs=1e-6)
    assert statistics["dtw_mean_lead"] == pytest.approx(0.6303, abs=1e-4)
    assert not any(Path().iterdir())


def test_report_uses_differences(cli, data):
    files = data / "daily/BTC-USD.csv", data / "daily/ETH-USD.csv"
    statistics = json.loads(cli("report", *files, "--last", 365, "--json", "--differences").stdout)
    steps = [np.diff(np.loadtxt(f, delimiter=",", skiprows=1, usecols=1)[-365:]) for f in files]
    assert statistics["corr"] == pytest.approx(np.corrcoef(steps)[0, 1], abs=1e-8)


def test_report_does_not_overwrite_default_output(cli):
    Path("report.html").write_text("existing")
    result = cli("report", write_csv("both.csv", simulate_market(rows=300)), "y")
    assert result.status == 0
    assert result.stdout
    assert "report.1.html" in result.stderr
    assert "<html" in Path("report.1.html").read_text()
    assert Path("report.html").read_text() == "existing"


def test_report_aligns_days_to_time_zone(cli):
    """Local midnight in London on both 31 March and 1 April falls on 31 March in UTC."""
    days = np.arange("2024-03-01", "2024-05-01", dtype="M8[D]")
    prices = st.simulate.random_walk(days.size, start=100, seed=1)
    write_csv("ftse.csv", pa.table({"date": days, "close": prices}))
    statistics = json.loads(cli("report", "ftse.csv", "--tz", "Europe/London", "--json").stdout)
    assert statistics["series"][0]["rows"] == days.size
    assert statistics["end"] == "2024-04-30T00:00:00Z"


def test_commands_select_series_from_wide_file(cli):
    prices = {f"s{n}": st.simulate.random_walk(40, start=100, seed=n) for n in range(70)}
    path = write_csv("many.csv", st.simulate.ticks(prices))
    statistics = json.loads(cli("report", path, "s69", "s3", "--json", "--max-lag", 7).stdout)
    assert statistics["max_lag"] == "7s"
    assert get_column(statistics["series"], "last") == [prices["s69"][-1], prices["s3"][-1]]
    assert get_column(cli("watch", path, "s69", "s3").rows, "a_price") == prices["s69"].tolist()
    assert "over 50 series" in cli("report", path).error
    assert "over 64 series" in cli("watch", path).error
