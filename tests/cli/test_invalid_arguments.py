import gzip
import re
import socket
from pathlib import Path

import pytest

from streamts.connectors.replay import replay
from tests.cli.helpers import (
    serve_in_thread,
    simulate_lead_chain,
    simulate_market,
    write_csv,
    write_csv_per_key,
)
from tests.websocket.servers import create_send_script, serve_scripts

# URL is replaced with the address of a loopback server, and PORT with a port that is in use.
ERRORS_BY_COMMAND = {
    "wach": "No such command",
    "watch": "Missing argument",
    "watch x.csv y.csv --evry 1s": "--every",
    "watch binanse A B": "no such exchange (binance,",
    "watch x.csv z.csv": "'z.csv' is neither a file nor one of the series 'x'",
    "watch x.csv": "at least two symbols or files",
    "watch x.csv ./x.csv": "more than once",
    "watch x.csv later.csv": "don't overlap in time",
    "watch x.csv both.csv": "'x' is in both",
    "watch . A B": "there is no column",
    "watch x.csv y.csv --every 5": "--every must be a duration",
    "watch x.csv y.csv --max-lag 0": "--max-lag must be",
    "watch x.csv y.csv --tz Mars": "pass --tz Asia/Tokyo",
    "watch x.csv y.csv --url URL": "--url doesn't apply to files",
    "watch x.csv y.csv -o y.csv": "would modify the input y.csv",
    "watch x.csv y.csv -o link.csv": "would modify the input x.csv",
    "watch x.csv y.csv -o rows.xlsx": "must end in one of .arrows",
    "watch x.csv y.csv -o rows.csv -o rows.csv": "two outputs",
    "watch x.csv y.csv --checkpoint both.csv": "is a file",
    "watch x.csv y.csv --metrics PORT -o both.csv": "is in use; pass --metrics",
    "watch x.csv y.csv --webhook nowhere": "url",
    "watch binance BTCUSDT --url URL": "only 'BTCUSDT'",
    "watch binance A A --url URL": "'A' is specified more than once",
    "watch binance A B --url URL --market bonds": "--market must be one of",
    "watch kraken A B --url URL --market spot": "--market doesn't apply to kraken",
    "watch URL A B --history x.csv": "--history A=PATH",
    "watch URL x y --history x.csv -o x.csv": "would modify the input",
    "watch http://127.0.0.1:PORT/secret A B": "must be ws, wss, mqtt or mqtts, got http://127.0.0.1:PORT",
    "watch mqtt://127.0.0.1:PORT A B --key id": "--topic",
    "watch 127.0.0.1:PORT/secret?token=secret A B": "must start with ws://",
    "watch URL URL/secret B": "accepts one URL",
    "watch x.csv y.csv URL/secret": "neither a file nor",
    "watch URL A B --history A=URL/?token=secret": "no file matches",
    "watch binance A B --url 127.0.0.1:PORT/?token=secret": "url",
    "watch x.csv y.csv --webhook 127.0.0.1:PORT/secret": "url",
    "watch URL A B --every=URL/secret": "--every must be",
    "watch URL A B --idle-after 0s": "--idle-after must be",
    "watch URL A B --lateness soon": "--lateness must be",
    "watch URL A B --tz Mars": "--tz must be",
    "watch URL A B --checkpoint state --record state": "two outputs",
    "URL/secret": "No such command",
    "report me:secret@localhost/secret": "no such file",
    "report localhost/secret": "no such file",
    "ticks x.csv URL/secret": "unexpected extra argument",
    "replay URL/secret": "no such file",
    "watch URL A B --key a --key b": "--key must be passed once",
    "ticks z.csv": "z.csv: no such file",
    "ticks ambiguous.csv": "--date-order dmy or --date-order mdy",
    "ticks x.csv --value close": "--value",
    "ticks x.csv -o x.csv": "would modify the input",
    "search x.csv short.csv": "pass the query first",
    "search short.csv x.csv -k 0": "--top",
    "replay z.ndjson": "z.ndjson: no such file",
    "replay x.csv --port PORT": "is in use; pass --port",
    "run z.py": "z.py: no such file",
    "run x.csv --url URL": "--url doesn't apply to the sources in",
    "replay truncated.gz": "truncated",
    "report both.csv x x": "'x' is specified more than once",
    "report x.csv y.csv --max-lag 90": "--max-lag must be at most 50 bars",
    "report x.csv later.csv": "overlap",
    "report x.csv y.csv -o x.csv": "would modify the input",
    "report x.csv y.csv -o both.csv": "ends in .html",
    "demo -o demo.txt": "must end in",
}


@pytest.mark.parametrize(("command", "message"), ERRORS_BY_COMMAND.items())
def test_invalid_command_prints_one_line_and_modifies_no_file(cli, command, message):
    ticks = simulate_market(rows=200)
    write_csv("both.csv", ticks)
    write_csv_per_key(ticks[:200])
    write_csv("later.csv", ticks[300::2].drop_columns("key"))
    write_csv("short.csv", ticks[:20:2].drop_columns("key"))
    Path("ambiguous.csv").write_text("date,close\n01/02/2024,1\n01/03/2024,2\n")
    Path("truncated.gz").write_bytes(gzip.compress(b"{}")[:12])
    Path("link.csv").hardlink_to("x.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with serve_in_thread(replay([])) as server, socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
        result = cli(*command.replace("URL", server.url).replace("PORT", port).split())
    assert message.replace("PORT", port) in result.error
    assert result.stdout == ""
    assert "secret" not in result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_rejects_dashboard_port_in_use(cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = "--dashboard", "--port", listener.getsockname()[1], "-o", "rows.csv"
        result = cli("watch", *write_csv_per_key(simulate_market(rows=200)), *options)
    assert "is in use; pass --port" in result.error
    assert not Path("rows.csv").exists()


def test_reports_rejected_subscription_once(cli):
    rejection = '{"type": "error", "message": "Failed to subscribe", "reason": "X-Y is unknown"}'
    with serve_in_thread(serve_scripts(create_send_script(rejection))) as url:
        result = cli("watch", "coinbase", "BTC-USD", "X-Y", "--url", url)
    assert "X-Y is unknown" in result.error
    assert result.stderr.count("X-Y is unknown") == 1


def test_rejects_checkpoint_with_different_settings(cli):
    command = (
        "watch",
        *write_csv_per_key(simulate_market(rows=200)),
        "--checkpoint",
        "state",
        "--quiet",
    )
    assert cli(*command).status == 0
    assert re.search("can't be used.*or another --checkpoint", cli(*command, "--every", "2s").error)
    changed = cli(*command, "--differences")
    assert (changed.status, "start cold: ['Levels(differences" in changed.stderr) == (0, True)


def test_rejects_pairs_that_exceed_memory(cli, monkeypatch):
    monkeypatch.setattr("streamts.graph.memory_limit.get_physical_memory", lambda: 16 << 30)
    symbols = [f"S{index}" for index in range(64)]
    with serve_in_thread(replay([])) as server:
        result = cli("watch", server.url, *symbols, "--max-lag", 2000)
    assert re.search(r"2,016 .*pairs need \d+\.\d GiB .* limit of 16.0 GiB", result.error)
    assert result.stderr.splitlines() == [result.error]  # before any compilation or connection


def test_redacts_token_in_close_reason(cli):
    async def reject_token(connection):
        await connection.close(1008, f"invalid token in {connection.request.path}")

    with serve_in_thread(serve_scripts(reject_token)) as url:
        result = cli("watch", f"{url}/feed?token=secret", "A", "B", "--wait", "1s")
    assert "invalid token in" in result.stderr
    assert "secret" not in result.stdout + result.stderr


@pytest.mark.parametrize("count", [2, 3])
def test_rejects_checkpoint_with_different_symbols(cli, count):
    command = (
        "watch",
        write_csv("all.csv", simulate_lead_chain()),
        "--checkpoint",
        "state",
        "--quiet",
    )
    assert cli(*command, *["fast", "slow", "middle"][:count]).status == 0
    assert "can't be used" in cli(*command, *["noise", "slow", "fast"][:count]).error


def test_escapes_control_characters_in_errors(cli):
    assert r"\x1b[2J\n.csv" in cli("ticks", "\x1b[2J\n.csv").error


def test_debug_variable_reraises_exception(cli, monkeypatch):
    monkeypatch.setenv("STREAMTS_DEBUG", "1")
    with pytest.raises(FileNotFoundError):
        cli("ticks", "absent.csv")
