import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import typer

from streamts.app.cli.commands import app
from tests.cli.helpers import read_arrow_stream, read_until_line, simulate_market, write_csv


def test_demo_detects_lead_change_and_preserves_existing_file(cli):
    Path("streamts-demo.arrows").write_text("something else")
    result = cli("demo", "--speed", 100)
    assert result.status == 0
    assert "simulated" in result.stderr
    alerts = [line for line in result.stdout.splitlines() if "ALERT" in line]
    assert len(alerts) == 2  # SIM-B falls behind both other venues
    assert any("SIM-B by 80 ms, was 30 ms" in alert for alert in alerts)
    assert "SIM-A leads SIM-B by 80 ms" in result.stdout.splitlines()[-1]
    assert "\x1b" not in result.stdout
    rows = read_arrow_stream("streamts-demo.arrows").to_pandas()
    assert len(rows) == 3 * 3000
    shifts = rows[rows.drift_fired.eq(True)].set_index("key").drift_shift_seconds.to_dict()
    assert shifts == pytest.approx({"SIM-A|SIM-B": 0.05, "SIM-B|SIM-C": -0.05}, abs=0.003)
    assert rows[rows.key == "SIM-A|SIM-C"].b_age_seconds.max() == pytest.approx(3.45, abs=0.02)
    assert Path("streamts-demo.1.arrows").read_text() == "something else"
    assert "streamts-demo.1.arrows" in result.stderr


def test_demo_renders_on_terminal(terminal_cli):
    output = terminal_cli("demo", "--speed", 100, "--seconds", 10)
    assert "SIM-A → SIM-B" in output
    assert "6,000 rows, 2 alerts" in output


def test_demo_dashboard_stays_until_signal(cli_process):
    process = cli_process("demo", "--speed", 100, "--seconds", 10, "--dashboard", "--port", 0)
    url = re.search(r"http://\S+", read_until_line("stays at", process.stderr))[0]
    document = httpx.get(f"{url}ranking.json", trust_env=False, timeout=60).json()
    assert document["ended"]
    assert [rank["symbol"] for rank in document["ranking"]] == ["SIM-A", "SIM-C", "SIM-B"]
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0


def test_compilation_notice_appears_only_on_cache_miss(cli):
    graph = "import streamts as st\ngraph = st.Graph()\ngraph.output(x=graph.input('x').diff())"
    Path("warm.py").write_text(graph)
    Path("cold.py").write_text(f"import numba\nnumba.njit(lambda: 1)()\n{graph}")
    ticks = write_csv("ticks.csv", simulate_market(rows=10))
    assert cli("run", "cold.py", ticks).stderr.count("Compiling") == 1
    assert "Compiling" not in cli("run", "warm.py", ticks).stderr


def test_help_does_not_import_heavy_modules():
    command = [sys.executable, "-X", "importtime", "-m", "streamts", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in process.stdout for name in ("demo", "watch", "report", "replay", "ticks"))
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "pyarrow", "asyncio", "websockets", "duckdb", "rich"}


def test_every_option_has_help_for_the_reference():
    for name, command in typer.main.get_command(app).commands.items():
        for parameter in command.params:
            assert parameter.help, (name, parameter.name)
